"""Compare a spectrum with a reference spectrum, or a cube with a reference cube."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hscube import metrics
from hscube.bands import span, trusted_values
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.spectra import Spectrum
from hscube.spectra.curve import MAX_FRACTION, MAX_PERCENT

_OTHER_UNITS_RATIO = 20  # no two instruments disagree this much, but percent and fractions do
_SSIM_WINDOW, _SSIM_BANDS = 7, 64
_SAME_BAND_NM = 1e-3  # a header rounds its wavelengths

RangeNm = tuple[float, float] | None


@dataclass(frozen=True)
class Comparison:
    """Two spectra at the measured one's wavelengths, where both have values."""

    wavelengths_nm: Array
    measured: Array
    reference: Array
    reference_was_percent: bool
    measured_was_percent: bool

    @property
    def nsad(self) -> float:
        return metrics.nsad(self.measured, self.reference)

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
            "measured_was_percent": self.measured_was_percent,
        }


def compare(measured: Spectrum, reference: Spectrum, range_nm: RangeNm = None) -> Comparison:
    """Interpolate the reference onto the measured bands, never beyond its ends. Either may be in percent."""
    nm = measured.wavelengths_nm
    expected = np.interp(nm, *reference, left=np.nan, right=np.nan)
    shared = np.isfinite(measured.values + expected) & _within(nm, range_nm)
    if not shared.any() or not expected[shared].any():
        raise _nothing_shared(nm, reference.wavelengths_nm)
    values, expected = measured.values[shared], expected[shared]
    in_percent, expected_in_percent = _which_are_percent(values, expected)
    values, expected = values / (100 if in_percent else 1), expected / (100 if expected_in_percent else 1)
    return Comparison(nm[shared], values, expected, expected_in_percent, in_percent)


def compare_cubes(measured: Cube, reference: Cube, range_nm: RangeNm = None) -> dict[str, Any]:
    """Score a cube pixel by pixel, over the unflagged values that both have. The result is ready for JSON."""
    size, reference_size = measured.values.shape[:2], reference.values.shape[:2]
    if size != reference_size:
        raise InputError(
            "The cubes have {} x {} and {} x {} pixels, ".format(*size, *reference_size)
            + "and are compared pixel by pixel. Cut one with `hsscan convert --region`."
        )
    nm, reference_nm = measured.bands_nm, reference.bands_nm
    inside = (nm >= reference_nm[0] - _SAME_BAND_NM) & (nm <= reference_nm[-1] + _SAME_BAND_NM)
    bands = np.flatnonzero(inside & _within(nm, range_nm))
    if not bands.size:
        raise _nothing_shared(nm, reference_nm)
    shown = np.s_[:: -(-bands.size // _SSIM_BANDS)]
    totals, angles, pictures = np.zeros((5, bands.size)), [], []
    for row in (slice(row, row + 1) for row in range(size[0])):  # a row at a time needs little memory
        values = trusted_values(measured.select(rows=row))[0][:, bands]
        expected = _resampled(trusted_values(reference.select(rows=row))[0], reference_nm, nm[bands])
        pictures.append((values[:, shown].copy(), expected[:, shown].copy()))
        known = np.isfinite(values + expected)
        values, expected = (np.where(known, each, 0).astype(float) for each in (values, expected))
        error = values - expected
        totals += [each.sum(axis=0) for each in (known, error, np.abs(error), error**2, np.abs(expected))]
        angles.append(metrics.spectral_angles_deg(values, expected))
    count, errors, distances, squares, sizes = totals[:, totals[0] > 0]
    if not sizes.any():
        raise _nothing_shared(nm, reference_nm)
    return {
        "nsad": float(distances.sum() / sizes.sum()),
        "bias": float(errors.sum() / count.sum()),
        "rmse": float(np.sqrt(squares.sum() / count.sum())),
        "psnr_db": float(metrics.decibels(squares / count).mean()),
        "ssim": _ssim(*np.moveaxis(np.array(pictures), 1, 0)),
        "spectral_angle_deg": _mean(np.concatenate(angles)),
        "pixels": size[0] * size[1],
        "bands": len(count),
        "wavelengths_nm": nm[bands][totals[0] > 0][[0, -1]].tolist(),
    }


def _within(nm: Array, range_nm: RangeNm) -> Array:
    low, high = range_nm or (0, np.inf)
    return np.asarray((nm >= low) & (nm <= high))


def _nothing_shared(nm: Array, reference_nm: Array) -> InputError:
    return InputError(
        "There is nothing to compare: the spectra have no good values in common. "
        f"They cover {span(nm)} and {span(reference_nm)}."
    )


def _which_are_percent(values: Array, expected: Array) -> tuple[bool, bool]:
    """Judge by both levels, since a dark surface's percent alone would pass for a fraction."""
    level, expected_level = float(np.median(np.abs(values))), float(np.median(np.abs(expected)))
    low, high = sorted((level, expected_level))
    if high <= _OTHER_UNITS_RATIO * low:
        both = low > MAX_FRACTION and high <= MAX_PERCENT
        return both, both
    if low <= MAX_FRACTION and high <= MAX_PERCENT and high <= 100 * _OTHER_UNITS_RATIO * low:
        return level == high, expected_level == high
    raise InputError(
        f"The spectra are around {level:.3g} and {expected_level:.3g}, so they are different quantities. "
        "Both must be reflectance, as fractions or in percent, and not counts."
    )


def _resampled(spectra: Array, nm: Array, new_nm: Array) -> Array:
    """Interpolate (pixel, band). Where two bands coincide, a neighbour's gap stays out of it."""
    place = np.interp(new_nm, nm, np.arange(nm.size))
    nearest = np.rint(place).astype(int)
    place = np.where(np.abs(nm[nearest] - new_nm) <= _SAME_BAND_NM, nearest, place)
    below, above = spectra[:, np.floor(place).astype(int)], spectra[:, np.ceil(place).astype(int)]
    return np.asarray(below + (above - below) * (place % 1).astype(np.float32))


def _ssim(values: Array, expected: Array) -> float | None:
    """Use the bands that have no gap: a window over one has no value."""
    whole = np.isfinite(values + expected).all(axis=(0, 1))
    if min(values.shape[:2]) < _SSIM_WINDOW or not whole.any():
        return None
    return metrics.ssim(values[..., whole], expected[..., whole])


def _mean(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else None
