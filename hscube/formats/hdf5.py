"""HDF5 that opens in xarray and in NeXus viewers."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import AXES, ErrorParts
from hscube.errors import InputError
from hscube.formats.compression import round_sigma, rounding_of, write_compressed
from hscube.formats.stored_numbers import Stored, Wanted, plain_attrs
from hscube.formats.variables import Variable, stored_cube

_LAYOUT_ATTRS = ("default", "_NCProperties")
_EMPTY_AXIS = "netCDF dimension but not a netCDF variable"
_BAND_AXIS = re.compile(r"(band|wavelength)s?$", re.IGNORECASE)
_MAX_SPARE_CHUNK_BYTES = 100_000_000
_CHUNK = (15, 30, 128)  # neighbouring pixels have nearly the same noise, which compresses well


def name_axes(file: h5py.File, dataset_name: str, axis_names: Sequence[str]) -> None:
    """Attach the root datasets `axis_names` to a root dataset's axes, so that xarray names them."""
    for axis, name in zip(file[dataset_name].dims, axis_names, strict=True):
        if not file[name].is_scale:
            file[name].make_scale(name)
        axis.attach_scale(file[name])


def add_nexus_plot(file: h5py.File, dataset_name: str, axis_names: Sequence[str]) -> None:
    """Link a root dataset and its axes where a NeXus viewer looks for the default plot."""
    file.attrs["default"] = "entry"
    file.create_group("entry").attrs.update(NX_class="NXentry", default="data")
    plot = file.create_group("entry/data")
    plot.attrs.update(NX_class="NXdata", signal=dataset_name, axes=list(axis_names))
    plot.attrs.update({f"{name}_indices": index for index, name in enumerate(axis_names)})
    for name in (dataset_name, *axis_names):
        plot[name] = h5py.SoftLink(f"/{name}")


def write(path: Path, cube: Cube) -> None:
    if h5py.is_hdf5(path):
        with suppress(OSError), h5py.File(path, "r", locking=False) as file:
            _refuse_raw_counts(file, f"{path} holds a scan's raw counts, and is never replaced.")
    with replacing(path) as temporary:
        create(temporary, cube)


def create(path: Path, cube: Cube, compact: bool = False) -> None:
    """Write a new file. Values with `units` are named `signal`, and all others `reflectance`.

    A `compact` file is compressed, and holds the values only as finely as their noise deserves.
    """
    signal = "signal" if "units" in cube.attrs else "reflectance"
    axes = ("row", "col", "band" if cube.wavelengths_nm is None else "wavelength")
    with h5py.File(path, "w") as file:
        file.attrs.update(cube.attrs)
        for name, length in zip(axes, cube.values.shape, strict=True):
            file[name] = cube.wavelengths_nm if name == "wavelength" else np.arange(length)
            file[name].attrs["units"] = "nm" if name == "wavelength" else "1"
        for name, layer in {signal: cube.values, "noise": cube.noise, "flags": cube.flags}.items():
            if layer is None:
                continue
            if not compact:
                file[name] = layer
            elif cube.noise is None or name == "flags":
                write_compressed(file, name, layer, _CHUNK)
            elif name == "noise":
                write_compressed(file, name, layer, _CHUNK, lambda sigma, _: round_sigma(sigma))
            else:
                write_compressed(file, name, layer, _CHUNK, rounding_of(cube.noise, cube.error))
            name_axes(file, name, axes)
        if cube.error:
            _write_error_parts(file, cube.error, axes[2], compact)
        file[signal].attrs["units"] = cube.attrs.get("units", "1")
        if cube.flags is not None:
            file["flags"].attrs["flag_masks"] = np.array(list(Flag), FlagBits)
            file["flags"].attrs["flag_meanings"] = " ".join(Flag.__members__).lower()
        add_nexus_plot(file, signal, axes)


def _write_error_parts(file: h5py.File, error: ErrorParts, band_axis: str, compact: bool) -> None:
    group = file.create_group("error")
    scales = {"row": file["row"], "col": file["col"], "band": file[band_axis]}
    for name, array in error.as_arrays().items():
        if array.ndim == 3:
            write_compressed(group, name, round_sigma(array) if compact else array, _CHUNK)
        else:
            group[name] = array
        for axis, axis_name, length in zip(group[name].dims, AXES[name], array.shape, strict=True):
            if axis_name not in scales:
                scales[axis_name] = group.create_dataset(axis_name, data=np.arange(length))
                scales[axis_name].make_scale(axis_name)
            axis.attach_scale(scales[axis_name])


def read(path: Path, wanted: Wanted) -> Stored:
    """Read our own layout, or another program's HDF5 or netCDF-4."""
    with path.open("rb") as start:
        if start.read(3) == b"CDF":
            raise InputError("It is classic netCDF. Make it netCDF-4 with `nccopy -k nc4`.")
    with h5py.File(path, "r", locking=False) as file:
        _refuse_raw_counts(file, "It holds a scan's raw counts. Give the scan's folder instead.")
        stored = stored_cube(variables_of(file), wanted, "error/")
        attrs = {name: value for name, value in plain_attrs(file.attrs).items() if name not in _LAYOUT_ATTRS}
        return replace(stored, attrs=attrs)


def _refuse_raw_counts(file: h5py.File, reason: str) -> None:
    if "counts" in file and "done" in file:
        raise InputError(reason)


def variables_of(file: h5py.File) -> dict[str, Variable]:
    """Return every dataset whose numbers lie in this file, by path."""
    variables = {}

    def note(name: str, item: object) -> None:
        if (
            isinstance(item, h5py.Dataset)
            and item.shape is not None
            and not (item.external or item.is_virtual)
        ):
            variables[name] = Variable(
                item.shape,
                item.dtype,
                partial(_loaded, item),
                partial(_attrs, item),
                partial(_band_axis, item),
            )

    file.visititems(note)
    # netCDF keeps a dataset of zeros for each axis that has no coordinates.
    return {
        name: each
        for name, each in variables.items()
        if len(each.shape) != 1 or _EMPTY_AXIS not in str(file[name].attrs.get("NAME"))
    }


def _loaded(dataset: h5py.Dataset) -> Array:
    # HDF5 unpacks a whole chunk, which may be far larger than its dataset.
    chunk_bytes = math.prod(dataset.chunks or ()) * dataset.dtype.itemsize
    if chunk_bytes > max(2 * dataset.nbytes, _MAX_SPARE_CHUNK_BYTES):
        raise InputError(f"`{dataset.name}` has {dataset.nbytes:,} bytes in chunks of {chunk_bytes:,}.")
    return np.asarray(dataset[()])


def _attrs(dataset: h5py.Dataset) -> dict[str, Any]:
    return {
        name: dataset.attrs[name] for name in dataset.attrs if not name.endswith("_LIST")
    }  # links to axes


def _band_axis(dataset: h5py.Dataset) -> int | None:
    for index, axis in enumerate(dataset.dims):
        names = [axis.label, *(scale.name for scale in axis.values())]
        if any(_BAND_AXIS.search(name) for name in names):
            return index
    return None
