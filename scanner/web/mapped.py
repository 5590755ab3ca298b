"""A scan's cube, mapped instead of read: a band or a spectrum then costs only its own values."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats import read_cube
from hscube.formats.stored import plain_attrs
from scanner.processing.results import Source, source_file


class _Layout(NamedTuple):
    layers: list[dict[str, Any]]  # the shape, dtype and offset of the values, the noise and the flags
    wavelengths_nm: Array
    attrs: dict[str, Any]


def mapped_cube(folder: Path, source: Source) -> Cube:
    """The file stays open only while the cube lives, since Windows cannot replace or move an open file."""
    path = source_file(folder, source)
    try:
        status = path.stat()
        layers, wavelengths_nm, attrs = _layout(path, (status.st_ino, status.st_mtime_ns, status.st_size))
        if any(layer["offset"] is None for layer in layers):  # someone has compressed it since
            return read_cube(path)
        content = np.memmap(path, mode="r")
        values, noise, flags = (np.ndarray(buffer=content, **layer) for layer in layers)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path.name} is damaged ({error}). Process the scan again.") from error
    return Cube(values, wavelengths_nm, noise, flags, attrs)


@lru_cache(maxsize=8)
def _layout(path: Path, version: tuple[int, int, int]) -> _Layout:
    with h5py.File(path, "r", locking=False) as file:
        datasets = [file[name] for name in ("reflectance", "noise", "flags")]
        layers = [
            {"shape": each.shape, "dtype": each.dtype, "offset": each.id.get_offset()} for each in datasets
        ]
        return _Layout(layers, file["wavelength"][()], plain_attrs(file.attrs))
