"""What the formats share: the size limits, and how stored numbers become a cube."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hscube import header_fields
from hscube.bands import nanometres
from hscube.cube import Array, Cube, FlagBits
from hscube.error_parts import ErrorParts
from hscube.errors import InputError
from hscube.no_data import blank_markers
from hscube.scale import ASSUMED_SCALE, MAX_REFLECTANCE, full_scale

MAX_VALUES = 500_000_000  # 2 GB as float32: what a field laptop can hold beside its noise and flags
MAX_BYTES = 4_000_000_000  # of an array as it is stored


@dataclass(frozen=True)
class Wanted:
    """What the caller of a format's reader knows or needs."""

    wavelengths_nm: Array | None = None  # these replace the file's, which need not be readable then
    variable: str | None = None
    noise: bool = True


@dataclass(frozen=True)
class Stored:
    """A file's numbers as they lie on disk, (row, col, band). Value = number / `scale` + `offset`.

    Both are one number or one for each band, and `scale` is None where the file gives none.
    """

    numbers: Array
    wavelengths_nm: Array | None = None
    noise: Array | None = None
    flags: Array | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    scale: float | Array | None = None
    offset: float | Array = 0.0
    no_data: Sequence[float] = ()
    error: ErrorParts | None = None

    def with_gains(self, gains: Array | None, offsets: Array | None) -> Stored:
        """Apply number x gain + offset before any `scale`. Gains of 1 and no offsets say nothing."""
        gains = np.ones(1) if gains is None else gains
        offsets = np.zeros(1) if offsets is None else offsets
        if np.all(gains == 1) and not offsets.any():
            return self
        for name, listed in (("gains", gains), ("offsets", offsets)):
            if listed.size not in (1, self.numbers.shape[2]):
                raise InputError(f"It has {self.numbers.shape[2]} bands but {listed.size} {name}.")
        # Some writers state one factor twice, as a gain and as a scale.
        scale = 1 if self.scale is None or np.allclose(gains * self.scale, 1) else self.scale
        return replace(self, scale=scale / np.where(gains == 0, np.nan, gains), offset=offsets / scale)

    def with_scale(self, scale: float) -> Stored:
        """Replace the file's scale with the user's, which is about the numbers that the camera wrote."""
        if np.any(self.offset) or np.ptp(self.scale if self.scale is not None else 1) != 0:
            raise InputError(
                "It has offsets or a gain for each band, which one scale cannot replace. "
                "Convert it without --scale, and then scale the result."
            )
        attrs, noise_scale = dict(self.attrs), scale
        if assumed := attrs.pop(ASSUMED_SCALE, None):
            noise_scale = scale / assumed
            scale = noise_scale * float(np.mean(self._scale))
        noise = None if self.noise is None else self.noise / noise_scale
        error = self.error and self.error.divided(noise_scale)
        return replace(self, scale=scale, noise=noise, error=error, attrs=attrs)

    def to_cube(self, keep_type: bool) -> Cube:
        """Scale, mask and sort by wavelength. `keep_type` spares numbers that need neither of the first.

        The numbers may be overwritten, since a cube can take gigabytes.
        """
        check_real(self.numbers.dtype)
        attrs = self.attrs
        if keep_type and self.scale is None and not self.no_data and self.numbers.dtype.kind != "b":
            values = self.numbers.astype(self.numbers.dtype.name, copy=False)
        else:
            values = self._values()
            if self.scale is None and self.numbers.dtype.kind in "iu":
                attrs = attrs | {ASSUMED_SCALE: self._scale}
            if np.any(self._scale != 1):
                attrs = header_fields.for_new_values(attrs)
        cube = Cube(
            values,
            None if self.wavelengths_nm is None else nanometres(self.wavelengths_nm),
            None if self.noise is None else self.noise.astype(np.float32, copy=False),
            None if self.flags is None else self.flags.astype(FlagBits, copy=False),
            attrs,
            self.error,
        )
        if cube.wavelengths_nm is None or np.all(np.diff(cube.wavelengths_nm) > 0):
            return cube
        unique, order = np.unique(cube.wavelengths_nm, return_index=True)
        if unique.size < cube.wavelengths_nm.size:
            raise InputError("Two of its bands have the same wavelength. Give new ones with --wavelengths.")
        sorted_attrs = header_fields.for_bands(attrs, len(order), order.tolist())
        return replace(cube.select(bands=order), attrs=sorted_attrs)

    @property
    def _scale(self) -> float | Array:
        return full_scale(self.numbers.dtype) if self.scale is None else self.scale

    def _values(self) -> Array:
        with np.errstate(over="ignore"):  # what float32 cannot hold is a marker
            values = np.require(self.numbers, np.float32, "W")
            for marker in [*self.no_data, *self._ceiling()]:
                values[self.numbers == float(marker)] = np.nan
        if self.error is None:  # a scan's own cube has no markers
            blank_markers(values)
        if np.any(self._scale != 1):
            values /= np.asarray(self._scale, np.float32)
        if np.any(self.offset):
            values += np.asarray(self.offset, np.float32)
        return values

    def _ceiling(self) -> list[int]:
        """Return the type's largest number where it would scale to no reflectance: it marks a gap then."""
        if self.scale is None or self.numbers.dtype.kind not in "iu":
            return []
        largest = int(np.iinfo(self.numbers.dtype).max)
        return [largest] if 1 < np.nanmax(self.scale) < largest / MAX_REFLECTANCE else []


def check_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"It holds {type_name(dtype)}, and a cube needs real numbers.")


def type_name(dtype: np.dtype[Any]) -> str:
    names = {"S": "text", "U": "text", "V": "records", "O": "objects (allow_pickle is always off)"}
    return names.get(dtype.kind, f"{dtype.name} values")


def check_size(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Refuse an array from its declared shape and type, before any memory is spent on it."""
    check_real(dtype)
    count = math.prod(shape)
    if count > MAX_VALUES or count * dtype.itemsize > MAX_BYTES:
        raise InputError(
            f"It holds {' x '.join(map(str, shape))} values of {dtype.itemsize} bytes, and the limit is "
            f"{MAX_VALUES:,} values and {MAX_BYTES // 10**9} GB. Crop or bin it in the program that made it."
        )


def plain_attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that are text, numbers or short lists of numbers, as Python's own types."""
    kept: dict[str, Any] = {}
    for name, value in attrs.items():
        if isinstance(value, bytes):
            kept[name] = value.decode(errors="replace")
        elif isinstance(value, str):
            kept[name] = str(value)
        elif np.asarray(value).dtype.kind in "biuf" and np.size(value) <= 1000:
            kept[name] = np.asarray(value).tolist()
    return kept
