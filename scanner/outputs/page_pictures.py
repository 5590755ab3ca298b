"""The page's pictures, as PNG with one picture pixel for each of the scan's."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from hscube.colour import false_colour, true_colour
from hscube.cube import Array
from scanner.analysis import View, ViewOptions, layer_of, valid_pixels
from scanner.outputs.pictures import SCORE_LIMITS, colour_scale, fitted_limits, image_png
from scanner.store import ScanFolder, cached_cube

# The reflectance shown as white. Fixed, so that scans compare and the live picture does not flicker.
_TRUE_WHITE, _FALSE_WHITE = 0.35, 0.7


class PictureOptions(ViewOptions):
    brightness: float = Field(1, ge=0.01, le=100, description="Of true and false colour.")


def picture_png(
    folder: ScanFolder, view: View, look: PictureOptions
) -> tuple[bytes, tuple[float, float] | None]:
    """Return the picture and the ends of its colour scale, which the measured and restored cubes share."""
    cube = cached_cube(folder, look.source)
    if view.kind == "colour":
        paint, white = (true_colour, _TRUE_WHITE) if view.name == "true" else (false_colour, _FALSE_WHITE)
        return image_png(paint(cube.values, cube.bands_nm, white / look.brightness)), None
    values = layer_of(cube, view, look).values
    if view.kind == "mask":
        return image_png(colour_scale(values, (0, 1))[0]), None
    if view.kind == "score":
        return image_png(colour_scale(values, SCORE_LIMITS, valid_pixels(cube))[0]), SCORE_LIMITS
    best = values if cube.is_restored else layer_of(cached_cube(folder, "best"), view, look).values
    limits = fitted_limits(best)
    return image_png(colour_scale(values, limits)[0]), limits


def colour_bar_png() -> bytes:
    return image_png(colour_scale(np.linspace(1, 0, 256)[:, None], (0, 1))[0])


def live_png(folder: ScanFolder, rows: int, cols: int) -> bytes:
    """Paint what is on disk so far. Pixels still to come are transparent."""
    from scanner.processing import live_cube  # loads SciPy

    picture = _painted_so_far(folder, rows, cols)
    if folder.has_raw:
        raw = folder.raw(verify=False)
        new = raw.done & (picture[..., 3] == 0)
        changed = np.flatnonzero(new.any(axis=1))
        if changed.size and (cube := live_cube(raw, changed)):
            picture[new, :3] = true_colour(cube.values, cube.bands_nm, _TRUE_WHITE)[new[changed]]
            picture[new, 3] = 255
    return image_png(picture)


@lru_cache(maxsize=4)
def _painted_so_far(folder: ScanFolder, rows: int, cols: int) -> Array:
    """Kept between looks, since a pixel that is done never changes: a look then costs only the new ones."""
    return np.zeros((rows, cols, 4), np.uint8)
