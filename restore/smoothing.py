"""Smooth spectra as far as their noise demands, and no further where they hold sharp features."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from hscube.cube import Array

_SIGNIFICANT_ENERGY = 2.5  # times the noise's


def smoothed(spectra: Array, variance: Array) -> tuple[Array, Array]:
    """Return `spectra` (spectrum, band) denoised, and the variance of their remaining error.

    Each octave of detail is kept wherever its local energy stands out from the noise's.
    """
    bands = spectra.shape[1]
    length = fft.next_fast_len(bands, real=True)
    spectra, variance = (
        np.pad(each, [(0, 0), (0, length - bands)], "symmetric") for each in (spectra, variance)
    )
    coefficients = fft.dct(spectra.astype(np.float64))
    frequency = np.arange(length) / length
    result, error = np.zeros(spectra.shape), np.zeros(spectra.shape)
    above, kept_above = np.ones(length), np.zeros(spectra.shape)
    for period in (2**octave for octave in range(1, int(np.log2(length / 2)))):
        below = np.exp(-((frequency * period) ** 4))
        detail = fft.idct(coefficients * (above - below))
        local_variance = _averaged(variance, period)
        noise = local_variance * np.mean((above - below) ** 2)
        energy = _averaged(detail**2 / noise, 3 * period)
        # Fine octaves have many windows, and noise that passed in one would show as a spike.
        limit = max(_SIGNIFICANT_ENERGY, 0.8 * np.log(length / period))
        kept = 1 - (limit / np.maximum(energy, limit)) ** 2
        kept_above = np.maximum(kept, 0.5 * kept_above)  # a sharp feature has broader parts too
        result += kept_above * detail
        error += kept_above * local_variance * np.mean(above**2 - below**2)
        above = below
    result += fft.idct(coefficients * above)
    error += _averaged(variance, length // 8) * np.mean(above**2)
    return result[:, :bands].astype(np.float32), error[:, :bands].astype(np.float32)


def _averaged(values: Array, width: int) -> Array:
    """A triangular window. Running sums can cancel to nothing beside a huge value, hence the floor."""
    once = uniform_filter1d(values, width | 1, output=np.float64)
    return np.asarray(np.maximum(uniform_filter1d(once, width | 1), values.min(axis=1, keepdims=True)))
