"""Write ENVI, a part at a time, so that no second copy of the cube is needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hscube import header_fields
from hscube.atomic import replacing_together
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from hscube.formats.envi_attributes import fields_of, wrapped
from hscube.formats.envi_header import DATA_TYPES, INTERLEAVES
from hscube.no_data import blank_markers
from hscube.scale import full_scale

_BANDS_AT_ONCE = 128


@dataclass(frozen=True)
class _Packing:
    """Stored number = value x `factor`. `scale` and `no_data` are the header fields that undo it."""

    dtype: np.dtype[Any]
    factor: float = 1
    scale: int | None = None
    no_data: int | None = None

    def numbers(self, values: Array) -> Array:
        """Return numbers that need only be cast to the stored type."""
        if self.no_data is None:
            return values if self.factor == 1 else values * self.factor
        scaled = np.array(values, np.float64)
        blank_markers(scaled)
        scaled *= self.factor
        np.rint(scaled, out=scaled)
        # Readers hold the no-data value as a float, so all stays within a float's exact whole numbers.
        low = max(np.iinfo(self.dtype).min, -(2**53))
        if (outside := scaled[(scaled < low) | (scaled >= self.no_data)]).size:
            raise InputError(
                f"The cube has the value {outside[0] / self.factor:.4g}, but {self.dtype.name} holds "
                f"{low / self.factor:g} to {(self.no_data - 1) / self.factor:g}. "
                "Choose a signed or wider type, or float32."
            )
        scaled[np.isnan(scaled)] = self.no_data
        return scaled


def files_written(path: Path) -> list[Path]:
    if path.with_suffix("").is_file():
        raise InputError(
            f"Cannot write {path}: readers would take the file {path.stem} for its data. Choose another name."
        )
    return [path, path.with_suffix(".img")]


def write(
    path: Path, cube: Cube, interleave: str = "bsq", data_type: str | None = None, byte_order: str = "little"
) -> None:
    """Write `path` and its .img. `data_type` is a NumPy name; by default the values keep theirs."""
    packing = _packing(cube.values, data_type)
    rows, cols, bands = cube.values.shape
    fields: dict[str, Any] = {"samples": cols, "lines": rows, "bands": bands, "header offset": 0}
    fields["file type"] = "ENVI Standard"
    fields["data type"] = {name: code for code, name in DATA_TYPES.items()}[packing.dtype.name]
    fields |= {"interleave": interleave, "byte order": int(byte_order == "big")}
    fields |= {"reflectance scale factor": packing.scale, "data ignore value": packing.no_data}
    if cube.wavelengths_nm is not None:
        fields |= {"wavelength units": "Nanometers", "wavelength": _listed(cube.wavelengths_nm)}
    if not (good_bands := _good_bands(cube)).all():
        fields["bbl"] = _listed(good_bands.astype(int))
    fields |= fields_of(cube.attrs if packing.factor == 1 else header_fields.for_new_values(cube.attrs))
    lines = [f"{name} = {value}\n" for name, value in fields.items() if value is not None]
    stored_type = packing.dtype.newbyteorder(">" if byte_order == "big" else "<")
    # The data is renamed first, so a new header never points at missing data.
    with replacing_together(path.with_suffix(".img"), path) as (data, header):
        with data.open("wb") as file:
            for slab in _slabs(cube.values, interleave, packing):
                file.write(np.ascontiguousarray(slab, stored_type).data)
        header.write_text("ENVI\n" + "".join(lines), "utf-8")


def _listed(numbers: Array) -> str:
    return wrapped(", ".join(map(str, numbers.tolist())))


def _good_bands(cube: Cube) -> Array:
    good = np.zeros(cube.values.shape[2], bool)
    for row, values in enumerate(cube.values):
        known = np.isfinite(values) if cube.flags is None else cube.flags[row] & FlagBits(Flag.NO_WHITE) == 0
        good |= known.any(axis=0)
        if good.all():
            break
    return good


def _slabs(values: Array, interleave: str, packing: _Packing) -> Iterator[Array]:
    """Yield the file's numbers in order, in parts that can be transposed within the processor's cache."""
    stored = values.transpose(INTERLEAVES[interleave])
    if interleave != "bsq" or stored.flags.c_contiguous:
        yield from map(packing.numbers, stored)
        return
    for start in range(0, len(stored), _BANDS_AT_ONCE):
        bands = stored[start : start + _BANDS_AT_ONCE]
        slab = np.empty(bands.shape, packing.dtype)
        for row in range(len(values)):
            slab[:, row] = packing.numbers(bands[:, row])
        yield from slab


def _packing(values: Array, data_type: str | None) -> _Packing:
    dtype = np.dtype(data_type or (values.dtype if values.dtype.name in DATA_TYPES.values() else "float32"))
    one = full_scale(values.dtype)
    if dtype == values.dtype:
        return _Packing(dtype)
    if dtype.kind == "f":
        return _Packing(dtype, 1 / one)
    limits = np.iinfo(dtype)
    if values.dtype.kind != "f" and limits.min <= int(values.min()) and int(values.max()) <= limits.max:
        return _Packing(dtype, scale=one)
    scale = 200 if dtype.itemsize == 1 else 10_000  # both leave room for glints above 1
    return _Packing(dtype, scale / one, scale, min(limits.max, 2**53))
