"""The noise of a cube, from its noise map or from its own values."""

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.ndimage import uniform_filter1d

from hscube.cube import Array
from restore.binning import Bins

_MOST_REGRESSED_BANDS = 256  # with more, neighbouring channels see nearly the same signal
_SAMPLES_PER_ESTIMATE = 300
_FLOAT_PRECISION = 1e-6  # of the largest value; no noise counts as smaller


@dataclass(frozen=True)
class Noise:
    """A value's variance is `by_band` (band,) times `relative` (pixel, coarse bin)."""

    by_band: Array
    relative: Array


def noise_of(spectra: Array, known: Array | None, noise_std: Array | None) -> Noise:
    """Describe the noise of `spectra` (pixel, band), which hold 0 wherever `known` is False."""
    floor = np.float32(max(_FLOAT_PRECISION * max(spectra.max(), -spectra.min()), 1e-15) ** 2)
    return _estimated(spectra, known, floor) if noise_std is None else _from_map(noise_std, known, floor)


def _band_means(values: Array, known: Array | None) -> Array:
    """Average (pixel, band) over the pixels. Unknown values must be 0."""
    counts = len(values) if known is None else np.maximum(known.sum(axis=0, dtype=np.float32), 1)
    return np.asarray(np.ones(len(values), np.float32) @ values / counts)


def _bin_means(bins: Bins, values: Array, weights: Array, known: Array | None, default: float) -> Array:
    if known is None:
        return bins.mean(values, weights)
    totals = bins.sum(known, weights)
    return np.asarray(
        np.divide(bins.sum(values, weights), totals, out=np.full_like(totals, default), where=totals > 0)
    )


def _from_map(noise_std: Array, known: Array | None, floor: Array) -> Noise:
    variance = np.square(noise_std, dtype=np.float32)
    if known is not None:
        variance[~known] = 0
    by_band = _with_gaps_closed(_band_means(variance, known), floor)
    variance /= by_band
    relative = _bin_means(Bins.coarse(len(by_band)), variance, floor / by_band, known, 1)
    return Noise(by_band, np.maximum(relative, 1e-3))


def _with_gaps_closed(by_band: Array, floor: Array) -> Array:
    """Give a band that has no estimate its neighbours' variance."""
    have = np.flatnonzero(by_band > 0)
    closed = np.interp(np.arange(len(by_band)), have, by_band[have]) if have.size else by_band
    return np.asarray(np.maximum(closed, floor), np.float32)


def _estimated(spectra: Array, known: Array | None, floor: Array) -> Noise:
    pixels, bands = spectra.shape
    bins = Bins.coarse(bands)
    measured = np.ones(bands, bool) if known is None else known.any(axis=0)
    complete = np.ones(pixels, bool) if known is None else known[:, measured].all(axis=1)
    if 8 <= measured.sum() <= _MOST_REGRESSED_BANDS and complete.sum() >= 4 * measured.sum():
        usable = None if known is None else np.outer(complete, measured)
        squares = np.zeros_like(spectra)
        squares[np.ix_(complete, measured)] = _unexplained(spectra[np.ix_(complete, measured)], floor) ** 2
    else:
        squares, usable = _squared_differences(spectra, known)
    counts = np.full(bands, pixels, np.float32) if usable is None else usable.sum(axis=0, dtype=np.float32)
    totals = _band_means(squares, None) * pixels
    pooled = int(min(_SAMPLES_PER_ESTIMATE / max(1, counts.max()), bands / 4)) | 1
    totals, counts = (np.convolve(each, np.ones(pooled), "same") for each in (totals, counts))
    by_band = _with_gaps_closed(totals / np.maximum(counts, 1), floor)

    squares /= by_band
    np.minimum(squares, 100, out=squares)
    observed = _bin_means(bins, squares, np.ones(bands), usable, 1)
    relative = _shot_noise(observed, _bin_means(bins, spectra, floor / by_band, known, np.nan))
    if bands > _MOST_REGRESSED_BANDS:  # enough channels to tell one pixel's noise from another's
        ratio = np.median(observed / relative, axis=1, keepdims=True)
        ratio /= 1 - 1.3 / bins.size if bins.size > 8 else max(np.median(ratio), 1e-3)  # a median runs low
        unusual = np.abs(np.log(ratio + 1e-6)) > 8 / np.sqrt(bands)
        relative *= np.where(unusual, np.maximum(ratio, 0.01), 1)
    return Noise(by_band, relative)


def _squared_differences(spectra: Array, known: Array | None) -> tuple[Array, Array | None]:
    """Return squared differences along the bands, scaled to the noise's variance, and where they exist."""
    pixels, bands = spectra.shape
    order = 2 if bands > _MOST_REGRESSED_BANDS else 6
    if bands <= order + 1:  # noise cannot be told from signal, so the cube counts as clean
        return np.zeros_like(spectra), known
    squares = np.empty_like(spectra)
    usable = None if known is None else np.empty_like(known)
    shared = _band_means(spectra, known) if pixels >= 16 else 0  # sharp lines that all pixels have
    inner = np.clip(np.arange(bands) - order // 2, 0, bands - order - 1)
    for rows in (slice(start, start + 32) for start in range(0, pixels, 32)):  # stays in the cache
        centred = spectra[rows] - shared
        if known is not None:
            centred[~known[rows]] = np.nan
        part = np.square(np.diff(centred, order)) * np.float32(1 / comb(2 * order, order))
        squares[rows, order // 2 : -order // 2] = part
        for end in (slice(order // 2), slice(-order // 2, None)):
            squares[rows, end] = part[:, inner[end]]
        if usable is not None:
            usable[rows] = np.isfinite(squares[rows])
            squares[rows][~usable[rows]] = 0
    return squares, usable


def _unexplained(spectra: Array, floor: Array) -> Array:
    """Return what regression on the other bands leaves of each band (Roger, 1996), scaled to its noise.

    The other bands' noise inflates that residual by 1 / (1 - leverage), which is divided out.
    """
    pixels, bands = spectra.shape
    centred = spectra - spectra.mean(axis=0, dtype=np.float64)
    covariance = centred.T @ centred / pixels + floor * np.eye(bands)
    precision = np.linalg.inv(covariance)
    residual_variance = pixels / (pixels - bands) / np.diag(precision)
    variance = residual_variance
    for _ in range(4):
        strengths, axes = np.linalg.eigh(covariance / np.sqrt(np.outer(variance, variance)))
        signal = strengths > 1.1 * (1 + np.sqrt(bands / pixels)) ** 2
        variance = residual_variance * np.maximum(
            1 - axes[:, signal] ** 2 @ (1 - 1 / strengths[signal]), 0.02
        )
    return np.asarray(centred @ (precision * np.sqrt(variance * residual_variance)))


def _shot_noise(observed: Array, level: Array) -> Array:
    """Fit each bin's relative variance (pixel, bin) as a straight line in the signal's level."""
    known = np.isfinite(level)
    level = np.where(known, level, 0)
    level = (level - _band_means(level, known)) * known
    level /= np.sqrt(np.mean(level.astype(np.float64) ** 2, axis=0)) + 1e-30
    terms = level * (observed - 1)
    slope, doubt = terms.mean(axis=0), terms.var(axis=0) / len(terms) + 1e-12
    slope = np.maximum(slope, 0) * uniform_filter1d(np.maximum(1 - 4 * doubt / (slope**2 + 1e-12), 0), 3)
    return np.asarray(np.maximum(1 + slope * level, 0.1), np.float32)
