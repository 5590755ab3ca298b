"""Compare a scanner's spectrum with a point spectrometer's."""

from dataclasses import dataclass

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from hscube.metrics import nsad
from hscube.spectra import Spectrum

_OTHER_UNITS_RATIO = 20  # no two instruments disagree this much, but percent and fractions do


@dataclass(frozen=True)
class Comparison:
    """Two spectra at the measured one's wavelengths, where both have values."""

    wavelengths_nm: Array
    measured: Array
    reference: Array
    reference_was_percent: bool

    @property
    def nsad(self) -> float:
        return nsad(self.measured, self.reference)

    @property
    def bias(self) -> float:
        """The mean of measured minus reference."""
        return float(np.mean(self.measured - self.reference))


def compare(
    measured: Spectrum, reference: Spectrum, range_nm: tuple[float, float] | None = None
) -> Comparison:
    """Interpolate the reference onto the measured bands, never beyond its ends."""
    low, high = range_nm or (0, np.inf)
    nm = measured.wavelengths_nm
    expected = np.interp(nm, *reference, left=np.nan, right=np.nan)
    shared = np.isfinite(measured.values + expected) & (nm >= low) & (nm <= high)
    if not shared.any() or not expected[shared].any():
        raise InputError(
            f"There is nothing to compare: the spectra have no good values in common. They cover {nm[0]:g}-"
            f"{nm[-1]:g} and {reference.wavelengths_nm[0]:g}-{reference.wavelengths_nm[-1]:g} nm."
        )
    values, expected = measured.values[shared], expected[shared]
    level, expected_level = float(np.median(np.abs(values))), float(np.median(np.abs(expected)))
    percent = level <= 2 and expected_level <= 200 and expected_level > _OTHER_UNITS_RATIO * level
    if not percent and max(level, expected_level) > _OTHER_UNITS_RATIO * min(level, expected_level):
        raise InputError(
            f"The spectra are around {level:.3g} and {expected_level:.3g}, so they are not the same quantity. "
            "Save the reference as reflectance, not counts."
        )
    return Comparison(nm[shared], values, expected / 100 if percent else expected, percent)
