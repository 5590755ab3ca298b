"""A cube's picture as PNG, one image pixel per cube pixel."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from hscube.atomic import replacing
from hscube.colour import false_colour, grey, true_colour
from hscube.cube import Array, Cube
from hscube.errors import InputError


def picture(cube: Cube) -> Array:
    """Return the most natural sRGB view that the cube's wavelengths allow, brightened to fit the scene."""
    for view in (true_colour, false_colour):
        with suppress(InputError):
            return view(cube.values, cube.bands_nm, white=None)
    return grey(cube.values)


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary:
        Image.fromarray(picture(cube)).save(temporary, format="PNG")
