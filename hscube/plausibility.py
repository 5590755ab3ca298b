"""Flags for values that cannot be a surface's reflectance."""

from dataclasses import replace

import numpy as np

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import coarse_bands, coarse_means, coarse_weights

MAX_MATTE_REFLECTANCE = 1.2  # a leaf that faces the sun stays below this
_SPIKE_LIMITS = (-0.5, 1.5)
# For a coarse band's mean and for a single value. A dark pixel that is nearer to zero is merely a little off.
_LOWEST_MEAN, _LOWEST_VALUE = -0.01, -0.05
_MEAN_SIGMAS, _VALUE_SIGMAS = 5.0, 6.0  # so that noise alone flags nothing in most scans of 4,000 pixels


def is_glint(means: Array, variance: Array) -> Array:
    """Mark the coarse bands' means that are brighter than any matte surface, beyond their noise."""
    return np.asarray(means > MAX_MATTE_REFLECTANCE + _MEAN_SIGMAS * np.sqrt(variance))


def flag_implausible(cube: Cube) -> Cube:
    """Return a cube of reflectance, measured or restored, with the flags `GLINT`, `NEGATIVE` and `SPIKE`.

    A glint that is flagged already stays so. The other two flags are judged afresh from these values.
    """
    coarse_band_of = coarse_bands(cube.bands_nm) if cube.error is None else cube.error.coarse_band_of
    weights, (low, high) = coarse_weights(coarse_band_of), _SPIKE_LIMITS
    flags = np.zeros(cube.values.shape, FlagBits) if cube.flags is None else cube.flags.astype(FlagBits)
    flags &= ~FlagBits(Flag.NEGATIVE | Flag.SPIKE)
    for row, (values, own) in enumerate(zip(cube.values, flags, strict=True)):
        noise = cube.select(rows=slice(row, row + 1)).detector_noise
        sigma = np.zeros_like(values) if noise is None else np.fmax(noise[0], 0)
        means, variance = coarse_means(values, weights), sigma**2 @ weights**2
        found = is_glint(means, variance) * FlagBits(Flag.GLINT)
        found |= (means < _LOWEST_MEAN - _MEAN_SIGMAS * np.sqrt(variance)) * FlagBits(Flag.NEGATIVE)
        if found.any():
            own |= found.take(coarse_band_of, axis=1)
        own |= (values < _LOWEST_VALUE - _VALUE_SIGMAS * sigma) * FlagBits(Flag.NEGATIVE)
        own |= ((values < low) | (values > high)) * FlagBits(Flag.SPIKE)
    return replace(cube, flags=flags)
