"""What the formats share: the size limit, and how stored numbers become a cube."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hscube.bands import nanometres
from hscube.cube import Array, Cube, FlagBits
from hscube.error_parts import AXES, ErrorParts
from hscube.errors import InputError

MAX_VALUES = 500_000_000  # 2 GB as float32: what a field laptop can hold beside its noise and flags
CUBE_NAMES = ("reflectance", "cube", "signal")
WAVELENGTH_NAMES = ("wavelengths_nm", "wavelength_nm", "wavelengths", "wavelength", "wl", "lambda")


@dataclass(frozen=True)
class Stored:
    """A file's numbers as they lie on disk, (row, col, band). Value = number / `scale`."""

    numbers: Array
    wavelengths_nm: Array | None = None
    noise: Array | None = None
    flags: Array | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    scale: float | None = None
    no_data: float | None = None
    error: ErrorParts | None = None

    def to_cube(self, keep_type: bool) -> Cube:
        """Scale, mask and sort by wavelength. `keep_type` spares numbers that need neither of the first."""
        if self.numbers.dtype.kind not in "biuf":
            raise InputError(f"It holds {self.numbers.dtype.name} values, and a cube needs real numbers.")
        plain = self.scale is None and self.no_data is None and self.numbers.dtype.kind != "b"
        cube = Cube(
            self.numbers.astype(self.numbers.dtype.name, copy=False)
            if keep_type and plain
            else self._values(),
            None if self.wavelengths_nm is None else nanometres(self.wavelengths_nm),
            None if self.noise is None else self.noise.astype(np.float32, copy=False),
            None if self.flags is None else self.flags.astype(FlagBits, copy=False),
            self.attrs,
            self.error,
        )
        if cube.wavelengths_nm is None or np.all(np.diff(cube.wavelengths_nm) > 0):
            return cube
        unique, order = np.unique(cube.wavelengths_nm, return_index=True)
        if unique.size < cube.wavelengths_nm.size:
            raise InputError("Two of its bands have the same wavelength. Give new ones with --wavelengths.")
        return cube.select(bands=order)

    def _values(self) -> Array:
        values = self.numbers.astype(np.float32, copy=False)
        if self.no_data is not None:
            values = np.where(self.numbers == self.no_data, np.float32("nan"), values)
        scale = self.scale or full_scale(self.numbers.dtype)
        return values if scale == 1 else values / np.float32(scale)


def full_scale(dtype: np.dtype[Any]) -> int:
    """Return the number that means 1 where a file does not say: an unsigned type's largest, else 1."""
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else 1


def check_size(shape: Sequence[int]) -> None:
    """Refuse an array from its declared shape, before any memory is spent on it."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"It holds {' x '.join(map(str, shape))} values, and the limit is {MAX_VALUES:,}. "
            "Crop or bin it in the program that made it."
        )


def find_cube(shapes: Mapping[str, Sequence[int]]) -> str:
    """Return the name of the cube among a file's arrays, having checked their sizes."""
    for shape in shapes.values():
        check_size(shape)
    solid = [name for name, shape in shapes.items() if len(shape) == 3 and name not in ("noise", "flags")]
    named = [name for name in CUBE_NAMES if name in solid]
    if named or len(solid) == 1:
        return (named or solid)[0]
    found = ", ".join(f"{name} {tuple(shape)}" for name, shape in list(shapes.items())[:8]) or "nothing"
    raise InputError(f"It holds {found}. It needs one (row, col, band) array, or one named `cube`.")


def find_wavelengths(shapes: Mapping[str, Sequence[int]]) -> str | None:
    """Return the name of the wavelength list among a file's arrays."""
    return next((name for name in shapes if name.rpartition("/")[2].lower() in WAVELENGTH_NAMES), None)


def find_error_parts(
    arrays: Mapping[str, Any], shapes: Mapping[str, Sequence[int]], prefix: str
) -> ErrorParts | None:
    """Return the parts of the noise, if the file has both."""
    if "noise" in shapes and all(prefix + name in shapes for name in AXES):
        return ErrorParts.from_arrays(arrays, prefix)
    return None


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
