"""NumPy archives of `cube` and `wavelengths_nm`, and optionally `noise`, `flags`, `attrs` and `error_*`."""

import json
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array, Cube
from hscube.formats.stored_numbers import Stored, Wanted, plain_attrs
from hscube.formats.variables import Variable, Variables, json_attrs, stored_cube
from hscube.scale import ASSUMED_SCALE, full_scale

_ERROR_PREFIX = "error_"
_DIMMEST_FULL_SCALE = 0.25  # uint16 that stays below this may as well be reflectance x 10,000, or counts


def named_arrays(cube: Cube) -> dict[str, Any]:
    """Return a cube as the variables of an archive, its attributes as JSON text."""
    arrays = {"cube": cube.values, "wavelengths_nm": cube.wavelengths_nm, "noise": cube.noise}
    arrays |= {"flags": cube.flags, "attrs": np.array(json.dumps(plain_attrs(cube.attrs)))}
    if cube.error:
        arrays |= {_ERROR_PREFIX + name: array for name, array in cube.error.as_arrays().items()}
    return {name: array for name, array in arrays.items() if array is not None}


def from_named_arrays(variables: Variables, wanted: Wanted) -> Stored:
    """Undo `named_arrays`, also finding a cube and wavelengths that were saved under other names."""
    attrs = json_attrs(variables)
    return replace(stored_cube(variables, wanted, _ERROR_PREFIX), attrs=attrs)


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **named_arrays(cube))


def read(path: Path, wanted: Wanted) -> Stored:
    """The format's own scale for unsigned integers is their full one, where the numbers bear that out."""
    stored = from_named_arrays(declared_variables(path), wanted)
    if stored.numbers.dtype.kind != "u":
        return stored
    scale = full_scale(stored.numbers.dtype)
    doubt = {} if stored.numbers.max(initial=0) > _DIMMEST_FULL_SCALE * scale else {ASSUMED_SCALE: scale}
    return replace(stored, scale=scale, attrs=stored.attrs | doubt)


def declared_variables(path: Path) -> dict[str, Variable]:
    variables = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                first_version = np.lib.format.read_magic(member) == (1, 0)
                header = (
                    np.lib.format.read_array_header_1_0
                    if first_version
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = header(member)
            variables[name.removesuffix(".npy")] = Variable(shape, dtype, partial(_loaded, path, name))
    return variables


def _loaded(path: Path, name: str) -> Array:
    with np.load(path, allow_pickle=False) as archive:
        return np.asarray(archive[name])
