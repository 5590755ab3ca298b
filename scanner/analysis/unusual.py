"""Pixels whose spectrum is unusual for their own canopy.

This is the RX detector of Reed and Yu (1990), made blind to what every canopy has. A pixel is taken as
a * leaf + b * ground, with a and b free, which explains shade and leaf edges. What is left is judged by
its Mahalanobis distance under a^2 * (the leaves' covariance) + b^2 * (the ground's) + the pixel's noise.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from hscube.bands import all_flags, bin_bands, crop_bands
from hscube.cube import Array, Cube
from hscube.errors import InputError
from scanner.analysis.canopy import valid_pixels, vegetation_mask
from scanner.analysis.indices import SIGMAS_PER_MAD

THRESHOLD = 5.0
MIN_PLANT_PIXELS = 50
_RANGE_NM, _BIN_NM = (450.0, 899.0), 30.0
_MIN_BINS = 6
_MODEL_ERROR = 0.002  # of reflectance: a smaller difference means nothing, however low the noise
# Most of a pixel's local error is a little more or less leaf or ground, which the fit explains. With all of
# its sigma, a lesion's own edges would hide it; with none, edges would be unusual. Chosen on simulated crops.
_UNEXPLAINED_SHARE = 0.4
_ORDINARY_SHARE = 0.75  # the leaves' model starts from these, so that the lesions do not hide in it
_ORDINARY_SCORE = 3.5  # and then takes in every plant that it finds ordinary
_REFITS = 4
_MAX_FITTED = 2_000  # pixels
_MAX_GAP = 25  # pixels; a larger gap in the plants is ground, a smaller one may be dead tissue
_MIN_BARE_PIXELS = 20  # with fewer, the ground is learnt from the edges of the plants too
_LEAST_SPREAD = 0.13  # of the distances, sqrt(2 / 9k) for k = 13 degrees of freedom


@dataclass(frozen=True)
class UnusualMap:
    """`score` is (row, col), in robust sigmas above the typical plant; NaN off the canopy."""

    score: Array

    @property
    def mask(self) -> Array:
        return np.asarray(self.score > THRESHOLD)


@dataclass(frozen=True)
class _Material:
    """A mean spectrum, and the covariance of its shape apart from brightness and noise."""

    mean: Array
    covariance: Array


def unusual_pixels(cube: Cube) -> UnusualMap:
    """Score the plants, their edges and the small gaps that they enclose."""
    values, variance, known = _features(cube)
    plants = vegetation_mask(cube) & known
    if plants.sum() < MIN_PLANT_PIXELS:
        raise InputError(
            f"Finding unusual pixels needs {MIN_PLANT_PIXELS} pixels of plants, and there are {plants.sum()}."
        )
    open_ground = _open_ground(plants)
    canopy = (scipy.ndimage.binary_dilation(plants) | ~open_ground) & known
    bare = known & ~canopy
    if bare.sum() < _MIN_BARE_PIXELS:
        bare = known & open_ground
    ground = [_material(values[_sample(bare)], variance[_sample(bare)], [])] if bare.any() else []
    fitted = _sample(plants)
    leaf, typical = _fit_leaf(values[fitted], variance[fitted], ground)
    score = np.full(known.shape, np.nan)
    score[canopy] = _standardised(_distances(values[canopy], variance[canopy], [leaf, *ground]), typical)
    return UnusualMap(score)


def _features(cube: Cube) -> tuple[Array, Array, Array]:
    """Return broad bands and their variance, and the pixels that have all of them."""
    binned = bin_bands(crop_bands(cube, *_RANGE_NM), _BIN_NM)
    valid, good = valid_pixels(cube), all_flags(binned) == 0
    binned = binned.select(bands=np.sum(good & valid[..., None], axis=(0, 1)) >= 0.9 * valid.sum())
    if binned.bands_nm.size < _MIN_BINS:
        raise InputError(f"Finding unusual pixels needs {_MIN_BINS} good bands of {_BIN_NM:g} nm.")
    noise = np.zeros_like(binned.values) if binned.noise is None else binned.noise
    known = valid & ~all_flags(binned).any(axis=2) & np.isfinite(noise).all(axis=2)
    explained = 0 if binned.error is None else (1 - _UNEXPLAINED_SHARE**2) * binned.error.local_sigma() ** 2
    return binned.values.astype(float), noise.astype(float) ** 2 - explained + _MODEL_ERROR**2, known


def _open_ground(plants: Array) -> Array:
    """Mark the gaps between plants that are large, or that reach the frame."""
    gaps: Array = scipy.ndimage.label(~plants)[0]
    large = (np.bincount(gaps.ravel()) > _MAX_GAP)[gaps]
    return np.asarray(~plants & (large | ~scipy.ndimage.binary_fill_holes(plants)))


def _sample(mask: Array) -> tuple[Array, Array]:
    rows, cols = np.nonzero(mask)
    step = len(rows) // _MAX_FITTED + 1
    return rows[::step], cols[::step]


def _fit_leaf(values: Array, variance: Array, ground: list[_Material]) -> tuple[_Material, Array]:
    """Return the ordinary leaf, and the plants' distances from it."""
    leaf = _Material(np.median(values, axis=0), np.zeros((values.shape[1],) * 2))
    distances = _distances(values, variance, [leaf, *ground])
    for refit in range(2 * _REFITS):
        if refit < _REFITS:
            ordinary = distances <= np.quantile(distances, _ORDINARY_SHARE)
        else:
            ordinary = _standardised(distances, distances) < _ORDINARY_SCORE
        leaf = _material(values[ordinary], variance[ordinary], ground)
        distances = _distances(values, variance, [leaf, *ground])
    return leaf, distances


def _material(values: Array, variance: Array, mixed_with: list[_Material]) -> _Material:
    mean = values.mean(axis=0)
    amounts, residuals = _unmix(values, np.array([mean, *(other.mean for other in mixed_with)]))
    spread = (residuals.T @ residuals - np.diag(variance.sum(axis=0))) / max((amounts[:, 0] ** 2).sum(), 1e-9)
    powers, shapes = np.linalg.eigh(spread)
    return _Material(mean, shapes * powers.clip(0) @ shapes.T)


def _unmix(values: Array, means: Array) -> tuple[Array, Array]:
    amounts = values @ np.linalg.pinv(means)
    return amounts, values - amounts @ means


def _distances(values: Array, variance: Array, materials: list[_Material]) -> Array:
    """Return the cube root of each squared distance, which is close to normal (Wilson and Hilferty 1931)."""
    means = np.array([material.mean for material in materials])
    covariances = np.array([material.covariance for material in materials])
    amounts, residuals = _unmix(values, means)
    squares = np.empty(len(values))
    for start in range(0, len(values), _MAX_FITTED):  # in parts, as each pixel has a matrix of its own
        part = slice(start, start + _MAX_FITTED)
        expected = np.tensordot(amounts[part] ** 2, covariances, 1) + means.T @ means
        expected += variance[part, None] * np.eye(values.shape[1])
        own = residuals[part]
        weighted = np.linalg.solve(expected, own[..., None])
        squares[part] = np.vecdot(own, weighted[..., 0])
    return np.asarray(np.cbrt(squares / (values.shape[1] - len(materials))))


def _standardised(distances: Array, typical: Array) -> Array:
    """Return (distance - the plants' median) / their spread, taken as at least that of noise alone."""
    centre = np.median(typical)
    spread = SIGMAS_PER_MAD * np.median(np.abs(typical - centre))
    return np.asarray((distances - centre) / max(spread, _LEAST_SPREAD))
