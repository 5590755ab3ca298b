"""The noise of a cube, from its noise map or from its own values."""

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from hscube.cube import Array
from restore.binning import Bins

_MOST_REGRESSED_BANDS = 256  # with more, neighbouring channels share their signal, and differences are noise
_SAMPLES_PER_ESTIMATE = 300
# A mean of n squared second differences of white noise has the relative variance 3.9 / n. Neighbouring
# differences correlate by -2/3 and 1/6, which gives 2 (1 + 2 (2/3)^2 + 2 (1/6)^2) = 3.9.
_DIFFERENCE_SCATTER = 3.9
_BROAD_BINS = 8
_WORST_MAP_ERROR = 2.0  # a noise map's variance is corrected by at most this factor
_FLOAT_PRECISION = 1e-6  # the least noise assumed, as a fraction of the largest value


@dataclass(frozen=True)
class Noise:
    """A value's variance is `by_band` (band,) times `relative` (pixel, coarse bin)."""

    by_band: Array
    relative: Array


def noise_of(spectra: Array, known: Array | None, noise_std: Array | None) -> Noise:
    """Describe the noise of `spectra` (pixel, band), which hold 0 wherever `known` is False."""
    floor = max(_FLOAT_PRECISION * float(max(spectra.max(), -spectra.min())), 1e-15) ** 2
    bands = spectra.shape[1]
    oversampled = bands > _MOST_REGRESSED_BANDS
    if noise_std is not None and not oversampled:
        return _from_map(noise_std, known, floor)
    bins = Bins.coarse(bands)
    squares, usable = _noise_squared(spectra, known, floor)
    if noise_std is None:
        by_band = _interpolate_missing(_pooled_means(squares, usable), floor)
    else:
        noise = _from_map(noise_std, known, floor)
        by_band = noise.by_band
    squares /= by_band
    observed = _bin_means(bins, np.minimum(squares, 100, out=squares), np.ones(bands), usable, np.nan)
    if noise_std is not None:
        # A real rig's map is never exact, and a few percent too low would pass noise off as signal.
        correction = _variance_correction(observed, noise.relative, bins)
        return Noise(by_band, noise.relative * np.clip(correction, 1 / _WORST_MAP_ERROR, _WORST_MAP_ERROR))
    level = _bin_means(bins, spectra, floor / by_band, known, np.nan)
    relative = _shot_noise(np.nan_to_num(observed, nan=1), level)
    if oversampled:
        relative = relative * _variance_correction(observed, relative, bins)
    return Noise(by_band, relative)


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


def _from_map(noise_std: Array, known: Array | None, floor: float) -> Noise:
    variance = np.square(noise_std, dtype=np.float32)
    if known is not None:
        variance[~known] = 0
    by_band = _interpolate_missing(_band_means(variance, known), floor)
    variance /= by_band
    relative = _bin_means(Bins.coarse(len(by_band)), variance, floor / by_band, known, 1)
    return Noise(by_band, np.maximum(relative, 1e-3))


def _interpolate_missing(by_band: Array, floor: float) -> Array:
    """Give a band that has no estimate its neighbours' variance."""
    have = np.flatnonzero(by_band > 0)
    closed = np.interp(np.arange(len(by_band)), have, by_band[have]) if have.size else by_band
    return np.asarray(np.maximum(closed, floor), np.float32)


def _noise_squared(spectra: Array, known: Array | None, floor: float) -> tuple[Array, Array | None]:
    """Return (pixel, band) numbers whose expectation is the noise's variance, and where they exist."""
    pixels, bands = spectra.shape
    measured = np.ones(bands, bool) if known is None else known.any(axis=0)
    complete = np.ones(pixels, bool) if known is None else known[:, measured].all(axis=1)
    if bands > _MOST_REGRESSED_BANDS or measured.sum() < 8 or complete.sum() < 4 * measured.sum():
        return _squared_differences(spectra, known)
    squares = np.zeros_like(spectra)
    part = np.ix_(complete, measured)
    squares[part] = _regression_residuals(spectra[part], floor) ** 2
    return squares, None if known is None else np.outer(complete, measured)


def _pooled_means(squares: Array, usable: Array | None) -> Array:
    """Average each band, along with its neighbours if there are few pixels."""
    pixels, bands = squares.shape
    counts = np.full(bands, pixels, np.float32) if usable is None else usable.sum(axis=0, dtype=np.float32)
    window = np.ones(int(min(_SAMPLES_PER_ESTIMATE / max(1, counts.max()), bands / 4)) | 1)
    totals, counts = (np.convolve(each, window, "same") for each in (squares.sum(axis=0), counts))
    return np.asarray(totals / np.maximum(counts, 1))


def _variance_correction(observed: Array, expected: Array, bins: Bins) -> Array:
    """Return the ratio of true to `expected` variance (pixel, bin), where `observed` is significant.

    Resampling gives each pixel a noise of its own, which drifts slowly along the spectrum. So the
    log ratio is measured in a few broad bands, and each of its cosine terms gets a Wiener gain.
    """
    known = np.isfinite(observed)
    ratio = np.where(known, observed / expected, 0)
    band_scatter = _DIFFERENCE_SCATTER / bins.size / np.maximum(known.sum(axis=0), 1)
    shared = np.where(known.any(axis=0), _band_means(ratio, known), 1)
    everywhere = shared.mean()
    shared = everywhere + (shared - everywhere) * _wiener_gain(
        np.mean((shared - everywhere) ** 2), 2 * band_scatter.mean()
    )
    shared = np.maximum(shared, 1e-3).astype(np.float32)

    broad = Bins(bins.count, -(-bins.count // _BROAD_BINS))
    scatter = _DIFFERENCE_SCATTER / (bins.bands / broad.count)
    # The log of a noisy mean is too low by half its relative variance, on average.
    logs = np.log(np.maximum(broad.mean(np.where(known, ratio / shared, 1)), 1e-2)) + scatter / 2
    terms = fft.dct(logs, norm="ortho")
    terms *= np.where(terms**2 > 25 * scatter, 1, _wiener_gain(np.mean(terms**2, axis=0), 1.2 * scatter))
    smooth = fft.idct(terms, n=bins.count, norm="ortho") * np.sqrt(bins.count / broad.count)
    return np.asarray(shared * np.exp(smooth), np.float32)


def _wiener_gain(power: Array, noise_power: float) -> Array:
    """Return signal / (signal + noise), where `power` is signal + noise."""
    return np.asarray(1 - noise_power / np.maximum(power, noise_power))


def _squared_differences(spectra: Array, known: Array | None) -> tuple[Array, Array | None]:
    """Return squared differences along the bands, scaled to the noise's variance, and where they exist.

    The k-th difference of white noise has comb(2k, k) times its variance.
    """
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


def _regression_residuals(spectra: Array, floor: float) -> Array:
    """Regress each band on all the others (Roger, 1996), and return the residuals, scaled to its noise.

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
    """Fit the relative variance (pixel, bin) as 1 + slope * level. Slopes under two sigma count as 0."""
    known = np.isfinite(level)
    level = np.where(known, level, 0)
    level = (level - _band_means(level, known)) * known
    level /= np.sqrt(np.mean(level.astype(np.float64) ** 2, axis=0)) + 1e-30
    terms = level * (observed - 1)
    slope, scatter = terms.mean(axis=0), terms.var(axis=0) / len(terms) + 1e-12
    slope = np.maximum(slope, 0) * uniform_filter1d(np.maximum(1 - 4 * scatter / (slope**2 + 1e-12), 0), 3)
    return np.asarray(np.maximum(1 + slope * level, 0.1), np.float32)
