"""A scan's cube, mapped instead of read: a band or a spectrum then costs only its own values."""

from pathlib import Path

import h5py
import numpy as np

from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats.stored import plain_attrs
from scanner.processing.results import Source, source_file


def mapped_cube(folder: Path, source: Source) -> Cube:
    """The file stays open only while the cube lives, so nothing is cached that could go stale."""
    path = source_file(folder, source)
    try:
        with path.open("rb") as stream, h5py.File(stream) as file:
            content = np.memmap(stream, mode="r").view(np.ndarray)
            values, noise, flags = (_layer(file[name], content) for name in ("reflectance", "noise", "flags"))
            return Cube(values, file["wavelength"][()], noise, flags, plain_attrs(file.attrs))
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path.name} is damaged ({error}). Process the scan again.") from error


def _layer(dataset: h5py.Dataset, content: Array) -> Array:
    offset = dataset.id.get_offset()  # none in a file that someone has compressed since
    return dataset[()] if offset is None else np.ndarray(dataset.shape, dataset.dtype, content, offset)
