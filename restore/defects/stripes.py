"""Estimate column stripes: an offset for each column and band, the same in every row.

The columns' means hold the stripes and the scene. What lies outside the scene's own spectra is stripe. A crop
row has a plant's spectrum, so it lies inside, where only a share as large as the stripes' is taken.
The difference between the upper and the lower half of the rows holds no stripe, and serves as the control.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from hscube.cube import Array
from restore.defects.statistics import column_means, main_shapes, quantile_down, robust_sigma, some_pixels

_FEWEST_ROWS, _FEWEST_COLS = 8, 8
_EXCESS_IN_ALL_BANDS, _EXCESS_IN_ONE_BAND = 2.0, 8.0  # of the means' roughness over the control's
_OUTLIER_SIGMAS = 5.0
_PIXELS_MODELLED, _MOST_SHAPES = 3000, 24
_ROWS_COMPARED = 256
_SMOOTH = 0.7  # a scene's spectrum correlates at least this well from band to band, and a stripe's does not
_FREQUENCIES_POOLED = 9


class Stripes(NamedTuple):
    """Each is (col, band). `variance` is that of what is left once the offsets are taken off."""

    offsets: Array
    variance: Array


def find_stripes(values: Array) -> Stripes | None:
    """Return the stripes of (row, col, band), or None where they do not stand out from the noise."""
    rows, cols = (np.flatnonzero(np.isfinite(values[..., ::8]).any(axis=(axis, 2))) for axis in (1, 0))
    if len(rows) < _FEWEST_ROWS or len(cols) < _FEWEST_COLS:
        return None
    middle = rows[len(rows) // 2]
    upper, lower = column_means(values[:middle]), column_means(values[middle:])
    means, control = (upper + lower) / 2, (upper - lower) / 2
    floor = (1e-5 * np.fmax.reduce(np.abs(means), None)) ** 2 + 1e-30
    rough, control_rough = _roughness(means), _roughness(control) + floor
    if not _stand_out(rough, control_rough, len(cols)):
        return None
    known = np.isfinite(means)
    typical = quantile_down(means, 0.5)
    means, control = np.where(known, means, typical), np.nan_to_num(control)
    scale = np.sqrt(np.maximum(rough, control_rough))
    shapes = _scene_shapes(values, means, scale)
    spikes = _spikes((means - typical) / scale, shapes, np.sqrt(control_rough) / scale) * scale
    # Once more, now that single elements no longer weigh down their whole bands.
    means -= spikes
    scale = np.sqrt(np.maximum(_roughness(means), control_rough))
    shapes = _scene_shapes(values, means + spikes, scale, spikes)
    outside, control_outside = (
        _outside((each - each.mean(axis=0)) / scale, shapes) for each in (means, control)
    )
    strength, chance = np.mean(outside**2, axis=0), np.mean(control_outside**2, axis=0) + floor / scale**2
    if not _stand_out(strength, chance, len(cols)):
        return Stripes(spikes * known, np.zeros_like(spikes)) if spikes.any() else None
    by_column = np.sum(outside**2, axis=1) / (len(scale) - len(shapes))
    images = _component_images(values[:: -(-len(values) // _ROWS_COMPARED)], means + spikes, scale, shapes)
    images += (means / scale) @ shapes.T
    inside, doubt = _stripes_inside(images, _pooled(by_column, len(scale) - len(shapes)))
    trust = 1 - chance / np.maximum(strength, chance)  # a band without stripes keeps its columns' means
    offsets = (outside + inside @ shapes) * (trust * scale) + spikes
    variance = doubt @ shapes**2 * trust * scale**2
    return Stripes((offsets * known).astype(np.float32), variance.astype(np.float32))


def _roughness(means: Array) -> Array:
    """Return, for each band, the variance of independent offsets that would be as rough as (col, band)."""
    differences = np.diff(np.diff(means, axis=0), 2)
    variance = np.nan_to_num(column_means(differences[:, None] ** 2)[0]) / 12  # 2 x (1 + 4 + 1)
    return np.pad(variance, 1, "edge")


def _stand_out(variance: Array, control: Array, cols: int) -> bool:
    """Few columns or bands give an unsure ratio, which must then be larger."""
    ratio = variance / control
    in_all = _EXCESS_IN_ALL_BANDS * (1 + 6 / np.sqrt(cols * len(ratio)))
    beside_others = variance / np.maximum(control, ndimage.uniform_filter1d(control, 5))
    return bool(np.median(ratio) > in_all or beside_others.max() > _EXCESS_IN_ONE_BAND * (1 + 16 / cols))


def _scene_shapes(values: Array, means: Array, scale: Array, spikes: Array | float = 0) -> Array:
    """Return the scene's main spectra (shape, band), in units of `scale`.

    They come from how the columns vary down their length, which no stripe does. A dead straight crop row does
    not either, so the strong and smooth parts of the columns' means join them.
    """
    pixels = some_pixels(values.shape, _PIXELS_MODELLED)
    within = np.nan_to_num(values[pixels] - means[pixels[1]]) / scale
    across = (means - spikes) / scale
    across -= across.mean(axis=0)
    _, strengths, axes = np.linalg.svd(across, full_matrices=False)
    spectra = axes * scale
    smoothness = np.sum(spectra[:, 1:] * spectra[:, :-1], axis=1) / np.sum(spectra**2, axis=1)
    # Independent offsets of variance 1 give singular values up to sqrt(cols) + sqrt(bands).
    is_scene = (strengths > 1.1 * np.sqrt(across.shape).sum()) & (smoothness > _SMOOTH)
    straight = (strengths[:, None] * axes)[is_scene] * np.sqrt(len(within) / len(across))
    return main_shapes(np.vstack([within, straight]), min(_MOST_SHAPES, len(scale) // 4))


def _outside(spectra: Array, shapes: Array) -> Array:
    return np.asarray(spectra - spectra @ shapes.T @ shapes)


def _spikes(means: Array, shapes: Array, least_sigma: Array) -> Array:
    """Return the offsets of single elements that lie far beyond the others of their band and their column."""
    spikes = np.zeros_like(means)
    for _ in range(12):
        errors = _outside(means - spikes, shapes)
        errors -= quantile_down(errors, 0.5)
        by_band = np.maximum(robust_sigma(errors), least_sigma)
        sizes = np.abs(errors / by_band)
        # A spike leaks into its column's other bands, so the tallest ones go first.
        limit = np.maximum(_OUTLIER_SIGMAS * np.maximum(robust_sigma(sizes.T), 1), sizes.max(axis=1) / 2)
        if not (found := sizes > limit[:, None]).any() and not spikes.any():
            break
        spikes += errors * (found | (spikes != 0))
    return spikes


def _pooled(variances: Array, samples: int) -> Array:
    """Draw the columns' variances together, as far as their differences may be chance."""
    mean = variances.mean()
    by_chance = 2 * mean**2 / samples
    return np.asarray(mean + (variances - mean) * (1 - by_chance / max(variances.var(), by_chance)))


def _component_images(values: Array, means: Array, scale: Array, shapes: Array) -> Array:
    """Return (row, col, shape): the amounts of each shape by which a pixel differs from its column's mean."""
    weights = (shapes / scale).T
    return np.array([np.nan_to_num(row - means) @ weights for row in values], np.float64)


def _stripes_inside(images: Array, variances: Array) -> tuple[Array, Array]:
    """Return the stripes' part (col, shape) of the component images, and the variance of its error.

    Steps from column to column, taken where the scene is calm, add up to a profile of stripes plus scene. The
    Wiener estimate is s = V (V + C)^-1 profile, with the stripes' variances V and the scene's covariance C.
    """
    steps, half = np.diff(images, axis=1), len(images) // 2
    whole = _calm_mean(steps)
    control = (_calm_mean(steps[:half]) - _calm_mean(steps[half:])) / 2
    cols = len(variances)
    cosines = fft.dct(np.eye(cols), axis=0, norm="ortho")
    # Taking steps multiplies the power at each frequency by this. Steps have the flatter spectrum to pool.
    emphasis = np.maximum(2 - 2 * np.cos(np.pi * np.arange(cols) / cols), 1e-9)[:, None]
    profiles, control = (np.cumsum(np.pad(each, [(1, 0), (0, 0)]), axis=0) for each in (whole, control))
    profiles -= profiles.mean(axis=0)

    def power(profile: Array, less: float = 0) -> Array:
        of_steps = ((cosines @ profile) ** 2 - less) * emphasis
        return np.asarray(ndimage.uniform_filter1d(of_steps[1:], _FREQUENCIES_POOLED, 0) / emphasis[1:])

    # What runs straight down the image is missing from the control, but exceeds what stripes can explain.
    scene = np.maximum(power(control), power(profiles, 1.5 * variances.mean()))
    stripes, doubt = np.empty((2, *profiles.shape))
    for shape, spectrum in enumerate(scene.T):
        spectrum = np.r_[
            1e3 * variances.mean() + spectrum[0], spectrum
        ]  # the mean of all columns is the scene's
        gain = np.linalg.solve(cosines.T * spectrum @ cosines + np.diag(variances), np.diag(variances)).T
        stripes[:, shape], doubt[:, shape] = gain @ profiles[:, shape], variances * (1 - gain.diagonal())
    return stripes, np.maximum(doubt, 0)


def _calm_mean(steps: Array) -> Array:
    """Average (row, step, shape) down the rows, giving little weight to pixels at the scene's edges."""
    centre = np.median(steps, axis=0)
    sigma = np.median(np.abs(steps - centre), axis=(0, 1)) + 1e-9
    for _ in range(3):
        distances = np.mean(((steps - centre) / sigma)[..., :4] ** 2, axis=2, keepdims=True)
        weights = 1 / (1 + distances)
        centre = np.sum(weights * steps, axis=0) / weights.sum(axis=0)
    return np.asarray(centre)
