"""MATLAB files, with the variables of an .npz cube. Version 5 is written; 7.3 is read too."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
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
_HEADER_BYTES, _COMPRESSED = 128, 15  # of version 5: the file's header, and the element type miCOMPRESSED
_START_BYTES = 640  # of a compressed variable; its name and shape lie well within them

Source = Path | BytesIO


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        io.savemat(file, named_arrays(cube))


def read(path: Path, wanted: Wanted) -> Stored:
    if not h5py.is_hdf5(path):
        return from_named_arrays(declared_variables(path), wanted)
    with h5py.File(path, "r", locking=False) as file:
        return from_named_arrays(variables_of_version_7_3(file), wanted)


def declared_variables(path: Path) -> dict[str, Variable]:
    """Return the variables of a file before version 7.3. Cells and structures count as records."""
    variables = {}
    for start, whole in _parts(path):
        for name, shape, kind in io.whosmat(start, chars_as_strings=False):
            dtype = np.dtype(_TYPES.get(kind, "V1"))
            variables[name] = Variable(shape, dtype, partial(_loaded, whole, name, dtype.name))
    return variables


def _parts(path: Path) -> Iterator[tuple[Source, Callable[[], Source]]]:
    """Yield each compressed variable as a file of its own: its start, and a function for all of it.

    To learn a variable's name, SciPy unpacks 128 kB of it, which can be 130 MB of zeros. After its header, a
    version 5 file is a series of elements, each behind its type and its length.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
        offset = _HEADER_BYTES
        elements: list[tuple[int, int]] = []
        while header.endswith((b"IM", b"MI")) and offset + tag.size <= size:
            file.seek(offset)
            kind, length = tag.unpack(file.read(tag.size))
            if kind != _COMPRESSED:
                elements = []
                break
            elements.append((offset + tag.size, length))
            offset += tag.size + length

    def alone(offset: int, length: int) -> Source:
        with path.open("rb") as file:
            file.seek(offset)
            return BytesIO(header + tag.pack(_COMPRESSED, length) + file.read(min(length, size)))

    if not elements:
        yield path, lambda: path
    for offset, length in elements:
        yield alone(offset, min(length, _START_BYTES)), partial(alone, offset, length)


def _loaded(source: Callable[[], Source], name: str, declared_type: str) -> Array:
    array: Array = io.loadmat(source(), variable_names=[name])[name]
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
