"""Compare a scanner's spectrum with a point spectrometer's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hscube.bands import span
from hscube.cube import Array
from hscube.describe import holds_spectra
from hscube.errors import InputError
from hscube.formats import read_cube
from hscube.metrics import nsad
from hscube.regions import Region, mean_spectrum
from hscube.spectra import Spectrum, read_spectrum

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

    def facts(self) -> dict[str, Any]:
        """Return the outcome, ready for JSON. NSAD is a fraction."""
        return {
            "nsad": self.nsad,
            "bias": self.bias,
            "bands": self.wavelengths_nm.size,
            "wavelengths_nm": self.wavelengths_nm[[0, -1]].tolist(),
            "reference_was_percent": self.reference_was_percent,
        }


def spectrum_of(path: Path, region: Region | None = None) -> Spectrum:
    """Return a file's spectrum, or a cube's mean over a region or over all of it."""
    if not holds_spectra(path):
        cube = read_cube(path)
        return Spectrum(cube.bands_nm, mean_spectrum(cube, region or Region.whole(cube)).values)
    if region:
        raise InputError(f"{path} is a single spectrum, so it has no region to choose.")
    return read_spectrum(path)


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
            "There is nothing to compare: the spectra have no good values in common. "
            f"They cover {span(nm)} and {span(reference.wavelengths_nm)}."
        )
    values, expected = measured.values[shared], expected[shared]
    level, expected_level = float(np.median(np.abs(values))), float(np.median(np.abs(expected)))
    percent = level <= 2 and expected_level <= 200 and expected_level > _OTHER_UNITS_RATIO * level
    if not percent and max(level, expected_level) > _OTHER_UNITS_RATIO * min(level, expected_level):
        raise InputError(
            f"The spectra are around {level:.3g} and {expected_level:.3g}, so they are different quantities. "
            "Both must be reflectance, not counts, and the cube in fractions (`hsscan convert --scale`)."
        )
    return Comparison(nm[shared], values, expected / 100 if percent else expected, percent)
