"""Flags for values that cannot be a surface's reflectance."""

from dataclasses import replace

import numpy as np
import scipy

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import coarse_bands, coarse_means, coarse_weights

MAX_MATTE_REFLECTANCE = 1.2  # a leaf that faces the sun stays below this
_SPIKE_LIMITS = (-0.5, 1.5)
# A glint's rim is this much brighter than this share of its band's pixels, and no dimmer than this.
_RIM_CONTRAST, _USUAL_SHARE, _DIMMEST_RIM = 1.2, 0.95, 0.1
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
    means, variance = np.empty((2, *flags.shape[:2], weights.shape[1]), np.float32)
    for row, (values, own) in enumerate(zip(cube.values, flags, strict=True)):
        noise = cube.select(rows=slice(row, row + 1)).detector_noise
        sigma = np.zeros_like(values) if noise is None else np.fmax(noise[0], 0)
        means[row], variance[row] = coarse_means(values, weights), sigma**2 @ weights**2
        own |= (values < _LOWEST_VALUE - _VALUE_SIGMAS * sigma) * FlagBits(Flag.NEGATIVE)
        own |= ((values < low) | (values > high)) * FlagBits(Flag.SPIKE)
    glints = is_glint(means, variance)
    known_glints = flags[..., np.unique(coarse_band_of, return_index=True)[1]] & FlagBits(Flag.GLINT) > 0
    found = (glints | _rims(glints | known_glints, means)) * FlagBits(Flag.GLINT)
    found |= (means < _LOWEST_MEAN - _MEAN_SIGMAS * np.sqrt(variance)) * FlagBits(Flag.NEGATIVE)
    for row in np.flatnonzero(found.any(axis=(1, 2))).tolist():
        flags[row] |= found[row].take(coarse_band_of, axis=1)
    return replace(cube, flags=flags)


def _rims(glints: Array, means: Array) -> Array:
    """Mark the pixels beside a glint that are brighter than nearly all others: the beam's rim touched it."""
    if not glints.any():
        return glints
    beside = scipy.ndimage.maximum_filter(glints, (3, 3, 1))
    usual = np.quantile(np.where(beside, 0, means), _USUAL_SHARE, axis=(0, 1))
    bright = means > np.maximum(_RIM_CONTRAST * usual, _DIMMEST_RIM)
    return np.asarray(beside & bright)
