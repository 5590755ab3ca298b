"""NumPy archives of `cube` and `wavelengths_nm`, and optionally `noise`, `flags`, `attrs` and `error_*`."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hscube.atomic import replacing
from hscube.cube import Cube
from hscube.formats.stored_numbers import (
    Stored,
    find_cube,
    find_error_parts,
    find_wavelengths,
    full_scale,
    plain_attrs,
)

_ERROR_PREFIX = "error_"


def named_arrays(cube: Cube) -> dict[str, Any]:
    """Return a cube as the variables of an archive, its attributes as JSON text."""
    arrays = {"cube": cube.values, "wavelengths_nm": cube.wavelengths_nm, "noise": cube.noise}
    arrays |= {"flags": cube.flags, "attrs": np.array(json.dumps(plain_attrs(cube.attrs)))}
    if cube.error:
        arrays |= {_ERROR_PREFIX + name: array for name, array in cube.error.as_arrays().items()}
    return {name: array for name, array in arrays.items() if array is not None}


def from_named_arrays(arrays: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Stored:
    """Undo `named_arrays`, also finding a cube and wavelengths that were saved under other names."""
    name, wavelengths = find_cube(shapes), find_wavelengths(shapes)
    noise, flags = (
        arrays[layer] if shapes.get(layer) == shapes[name] else None for layer in ("noise", "flags")
    )
    attrs = plain_attrs(json.loads(arrays["attrs"].item())) if "attrs" in shapes else {}
    wavelengths_nm = np.ravel(arrays[wavelengths]) if wavelengths else None
    error = find_error_parts(arrays, shapes, _ERROR_PREFIX)
    return Stored(arrays[name], wavelengths_nm, noise, flags, attrs, error=error)


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **named_arrays(cube))


def read(path: Path) -> Stored:
    shapes = _declared_shapes(path)
    with np.load(path, allow_pickle=False) as archive:
        stored = from_named_arrays(archive, shapes)
    unsigned = stored.numbers.dtype.kind == "u"
    return replace(stored, scale=full_scale(stored.numbers.dtype)) if unsigned else stored


def _declared_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                first_version = np.lib.format.read_magic(member) == (1, 0)
                header = (
                    np.lib.format.read_array_header_1_0
                    if first_version
                    else np.lib.format.read_array_header_2_0
                )
                shapes[name.removesuffix(".npy")] = header(member)[0]
    return shapes
