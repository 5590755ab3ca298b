"""MATLAB files, with the variables of an .npz cube. Version 5 is written; 7.3 is read too."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy import io

from hscube.atomic import replacing
from hscube.cube import Array, Cube
from hscube.formats.hdf5 import variables_of
from hscube.formats.npz import from_named_arrays, named_arrays
from hscube.formats.stored_numbers import Stored, Wanted
from hscube.formats.variables import Variable

_TYPES = {name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}
_TYPES |= {"single": "float32", "double": "float64", "logical": "bool", "char": "U1"}


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        io.savemat(file, named_arrays(cube))


def read(path: Path, wanted: Wanted) -> Stored:
    if not h5py.is_hdf5(path):
        return from_named_arrays(declared_variables(path), wanted)
    with h5py.File(path, "r", locking=False) as file:
        return from_named_arrays(variables_of_version_7_3(file), wanted)


def declared_variables(path: Path) -> dict[str, Variable]:
    """Return the variables of a version 5 file. Cells and structures count as records."""
    types = {
        name: (shape, np.dtype(_TYPES.get(kind, "V1")))
        for name, shape, kind in io.whosmat(path, chars_as_strings=False)
    }
    return {
        name: Variable(shape, dtype, partial(_loaded, path, name, dtype.name))
        for name, (shape, dtype) in types.items()
    }


def _loaded(path: Path, name: str, declared_type: str) -> Array:
    array: Array = io.loadmat(path, variable_names=[name])[name]
    # MATLAB stores doubles that are whole as a smaller integer type, which must not set their scale.
    return (
        array.astype(np.float32) if declared_type.startswith("float") and array.dtype.kind in "iu" else array
    )


def variables_of_version_7_3(file: h5py.File) -> dict[str, Variable]:
    """MATLAB stores columns first, so HDF5 shows every array with its axes reversed."""
    return {
        name: replace(each, shape=each.shape[::-1], fetch=partial(_transposed, each))
        for name, each in variables_of(file).items()
        if not name.startswith("#")  # the contents of cells
    }


def _transposed(variable: Variable) -> Array:
    return variable.fetch().T
