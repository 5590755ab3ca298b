"""The cube type that every package exchanges."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hscube.error_parts import ErrorParts
from hscube.errors import InputError

Array = NDArray[Any]
FlagBits = np.uint16  # the type of an array of flags


class Flag(IntFlag):
    """Why a value should not be trusted. Zero means good."""

    MISSING = 1  # not measured; the value is NaN
    SATURATED = 2  # in every exposure; the value is NaN
    NO_WHITE = 4  # the white is too dark or saturated in this band; the value is NaN
    UNSTEADY_LIGHT = 8  # the light changed too fast to correct
    EXTENDED = 16  # a border value that band registration had to extend
    PANEL = 32  # the pixel lies on the white panel
    POINTING = 64  # the motors lost steps during the scan
    DOUBTFUL_WHITE = 128  # the white was stale or shaded
    DAMAGED = 256  # part of the scan's raw data for this pixel is damaged on disk
    GLINT = 512  # far brighter than the white, or resampled from such a value
    NEGATIVE = 1024  # below zero by more than the detector's noise, as when a bright neighbour rings
    SPIKE = 2048  # noise has taken this one value out of range; a mean needs it, or it would be biased
    UNCONFIRMED = 4096  # the scan's tie lines saw something else there


@dataclass(frozen=True)
class Cube:
    """Values (row, col, band), row 0 at the top, with what is known about them.

    `noise` is one sigma of the whole error and `flags` holds `Flag` bits, both of the values' shape.
    `error` says how that noise splits into parts; a cube from another program has none.
    `wavelengths_nm` increases, and is None only for a file that gives none.
    `attrs` holds strings and numbers that say how the cube was made.
    """

    values: Array
    wavelengths_nm: Array | None
    noise: Array | None = None
    flags: Array | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    error: ErrorParts | None = None

    def __post_init__(self) -> None:
        shape = self.values.shape
        if len(shape) != 3 or 0 in shape:
            raise InputError(f"A cube needs rows, columns and bands, but this has shape {shape}.")
        if self.wavelengths_nm is not None and np.shape(self.wavelengths_nm) != shape[2:]:
            raise InputError(f"The cube has {shape[2]} bands but {np.size(self.wavelengths_nm)} wavelengths.")
        for name, layer in (("noise", self.noise), ("flags", self.flags)):
            if layer is not None and layer.shape != shape:
                raise InputError(f"The cube has shape {shape} but its {name} has {layer.shape}.")
        if self.error is not None and (self.noise is None or not self.error.fits(shape)):
            raise InputError("The parts of the cube's error do not fit its noise.")

    @property
    def bands_nm(self) -> Array:
        """The wavelengths, for work that cannot do without them."""
        if self.wavelengths_nm is None:
            raise InputError("The cube has no wavelengths. Add them with `hsscan convert --wavelengths`.")
        return self.wavelengths_nm

    @property
    def detector_noise(self) -> Array | None:
        """One sigma of the part of the error that is independent from value to value."""
        return self.noise if self.error is None else self.error.detector_sigma()

    def select(
        self, rows: slice = slice(None), cols: slice = slice(None), bands: slice | Array = slice(None)
    ) -> Cube:
        """Return a part of the cube, with its noise and flags."""
        part = (rows, cols, bands)
        return Cube(
            self.values[part],
            None if self.wavelengths_nm is None else self.wavelengths_nm[bands],
            None if self.noise is None else self.noise[part],
            None if self.flags is None else self.flags[part],
            self.attrs,
            self.error and self.error.select(rows, cols, bands),
        )

    @property
    def restored_by(self) -> str | None:
        """The method of the denoiser that made the values, if one did."""
        return str(self.attrs["method"]) if "method" in self.attrs else None

    @property
    def is_restored(self) -> bool:
        return self.restored_by is not None

    def with_attrs(self, attrs: Mapping[str, Any]) -> Cube:
        return replace(self, attrs={**self.attrs, **attrs})
