"""HDF5 that opens in xarray and in NeXus viewers."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import AXES, ErrorParts
from hscube.errors import InputError
from hscube.formats.compression import round_sigma, rounding_of, write_compressed
from hscube.formats.stored_numbers import Stored, find_cube, find_error_parts, find_wavelengths, plain_attrs

_LAYOUT_ATTRS = ("default", "_NCProperties")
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


def read(path: Path) -> Stored:
    """Read our own layout, or any file with one three-dimensional dataset."""
    with h5py.File(path, "r", locking=False) as file:
        _refuse_raw_counts(file, "It holds a scan's raw counts. Give the scan's folder instead.")
        shapes = dataset_shapes(file)
        dataset = file[find_cube(shapes)]
        wavelengths = find_wavelengths(shapes)
        wavelengths_nm = None if wavelengths is None else np.ravel(file[wavelengths][()])
        if dataset.attrs.get("add_offset", 0):
            raise InputError("Its values are packed with an `add_offset`. Save them as floats first.")
        band_axis = _band_axis(dataset, wavelengths_nm)
        noise, flags = (
            np.moveaxis(file[name][()], band_axis, 2) if name in shapes else None
            for name in ("noise", "flags")
        )
        packing = {
            name: np.ravel(value)[0] for name, value in plain_attrs(dataset.attrs).items() if value != []
        }
        no_data = packing.get("_FillValue", packing.get("Data_Ignore_Value"))
        # The CF conventions multiply by `scale_factor`; NEON's files divide by `Scale_Factor`.
        scale = 1 / packing["scale_factor"] if "scale_factor" in packing else packing.get("Scale_Factor")
        attrs = {name: value for name, value in plain_attrs(file.attrs).items() if name not in _LAYOUT_ATTRS}
        numbers, error = np.moveaxis(dataset[()], band_axis, 2), find_error_parts(file, shapes, "error/")
        return Stored(numbers, wavelengths_nm, noise, flags, attrs, scale, no_data, error)


def _refuse_raw_counts(file: h5py.File, reason: str) -> None:
    if "counts" in file and "done" in file:
        raise InputError(reason)


def dataset_shapes(file: h5py.File) -> dict[str, tuple[int, ...]]:
    """Return the shape of every dataset whose numbers lie in this file, by path."""
    shapes = {}

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not (item.external or item.is_virtual):
            shapes[name] = item.shape

    file.visititems(note)
    return shapes


def _band_axis(dataset: h5py.Dataset, wavelengths_nm: Array | None) -> int:
    for index, axis in enumerate(dataset.dims):
        if any(scale.name.lower().endswith(("band", "wavelength")) for scale in axis.values()):
            return index
    if wavelengths_nm is not None and dataset.shape[2] != wavelengths_nm.size == dataset.shape[0]:
        return 0
    return 2
