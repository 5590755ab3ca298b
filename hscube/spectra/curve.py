"""A spectrum, and what its file says about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from hscube.no_data import without_markers

MAX_FRACTION, MAX_PERCENT = 2.0, 200.0  # of a reflectance's `level`
_MOST_OVERLAPS = 2  # a full-range spectrometer has three detectors
_WIDEST_OVERLAP_NM = 100.0

# `reflectance` is a fraction for sure, and `light` is surely none: counts or radiance.
Quantity = Literal["reflectance", "light", "unstated"]


class Spectrum(NamedTuple):
    """Values at increasing wavelengths."""

    wavelengths_nm: Array
    values: Array


@dataclass(frozen=True)
class Curve:
    """One of a file's spectra. `number` is what `--column` calls it.

    An auxiliary one only serves another: an uncertainty, or the white behind a reflectance.
    """

    name: str
    number: int
    with_gaps: Spectrum  # NaN where the file has no value
    quantity: Quantity = "unstated"
    is_auxiliary: bool = False

    @cached_property
    def spectrum(self) -> Spectrum:
        nm, values = self.with_gaps
        return Spectrum(nm[np.isfinite(values)], values[np.isfinite(values)])

    def reflectance(self) -> Spectrum:
        """Return the spectrum as a fraction, or refuse one that is no reflectance."""
        nm, values = self.with_gaps
        if self.quantity == "reflectance":
            return self.with_gaps
        typical = level(self.spectrum)
        if self.quantity == "light" or typical > MAX_PERCENT:
            raise InputError(
                f"`{self.name}` has values around {typical:.4g}, and is not reflectance as a fraction or in "
                "percent. Counts and radiance must first be divided by a white's."
            )
        return Spectrum(nm, values / 100) if typical > MAX_FRACTION else self.with_gaps


def level(spectrum: Spectrum) -> float:
    """Return how high a spectrum's brighter part lies. A noisy end or water band does not move this."""
    return float(np.quantile(np.abs(spectrum.values), 0.7))


def ratio(target: Array, white: Array) -> Array:
    """Return target / white, and NaN where the white is zero."""
    return np.asarray(np.divide(target, white, out=np.full(len(white), np.nan), where=white != 0))


def without_overlaps(wavelengths_nm: Array) -> Array:
    """Mark the rows to keep where each detector begins below the end of the one before, which wins."""
    reached = np.maximum.accumulate(wavelengths_nm)
    return np.r_[True, wavelengths_nm[1:] > reached[:-1]]


def tidy_spectrum(wavelengths_nm: Array, values: Array) -> Spectrum:
    """Sort by wavelength, leave out rows that are repeated, and turn no-data markers into NaN."""
    nm, values = wavelengths_nm, without_markers(values)
    if np.all(np.diff(nm) > 0):
        return Spectrum(nm, values)
    if _has_overlaps(nm):
        return Spectrum(nm[without_overlaps(nm)], values[without_overlaps(nm)])
    distinct, place = np.unique(nm, return_inverse=True)
    known, merged = np.isfinite(values), np.full(len(distinct), np.nan)
    merged[place[known]] = values[known]
    if (differing := known & (merged[place] != values)).any():
        raise InputError(f"It has two different values at {nm[differing.argmax()]:g} nm. Keep one spectrum.")
    return Spectrum(distinct, merged)


def _has_overlaps(nm: Array) -> bool:
    """Tell detectors that overlap from a row out of order, and from two spectra one below the other."""
    falls = np.flatnonzero(np.diff(nm) < 0)
    if not 0 < len(falls) <= _MOST_OVERLAPS or falls[-1] + 2 >= len(nm):
        return False
    before, after = nm[falls], nm[falls + 1]
    is_short = (before - after < _WIDEST_OVERLAP_NM) & (after - nm[0] > _WIDEST_OVERLAP_NM)
    spans_rows = (nm[falls + 2] <= before) & (nm[falls - 1] >= after)
    return bool(np.all(is_short & spans_rows) and nm[-1] > before[-1])
