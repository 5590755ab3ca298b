"""Estimate column stripes: an offset for each column and band, the same in every row.

The columns' means hold the stripes and the scene. What lies outside the scene's own spectra is stripe. A crop
row has a plant's spectrum, so it lies inside, where only a share as large as the stripes' is taken.
The difference between the upper and the lower half of the rows holds no stripe, and serves as the control.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hscube.cube import Array
from restore.defects.profiles import column_steps, stripes_in
from restore.defects.statistics import column_means, main_shapes, quantile_down, robust_sigma, some_pixels

_FEWEST_ROWS, _FEWEST_COLS = 8, 8
_EXCESS_IN_ALL_BANDS, _EXCESS_IN_ONE_BAND = 2.0, 8.0  # of the means' roughness over the control's
_OUTLIER_SIGMAS = 5.0
_PIXELS_MODELLED, _MOST_SHAPES = 3000, 12
_ROWS_COMPARED = 256
_SMOOTH = 0.5  # a scene's spectrum correlates at least this well from band to band, and a stripe's does not
_SAME_PATTERN = 0.8  # as a share of its energy
_LARGEST_LEAK = 0.1
_BROAD_BANDS = 16
_NEGLIGIBLE = 1e-3  # as a share of the stripes' variance


class Stripes(NamedTuple):
    """Each broadcasts to (col, band). `variance` is that of what is left once the offsets are taken off."""

    offsets: Array
    variance: Array


def find_stripes(values: Array) -> Stripes | None:
    """Return the stripes of (row, col, band), or None where they do not stand out from the noise."""
    probed = np.isfinite(values[..., :: values.shape[2] // 8])
    rows, cols = (np.flatnonzero(probed.any(axis=(axis, 2))) for axis in (1, 0))
    if len(rows) < _FEWEST_ROWS or len(cols) < _FEWEST_COLS:
        return None
    values, half = values[rows[0] : rows[-1] + 1], rows[len(rows) // 2] - rows[0]
    upper, lower = column_means(values[:half]), column_means(values[half:])
    means, control = (upper + lower) / 2, (upper - lower) / 2
    some_rows = values[:: -(-len(values) // _ROWS_COMPARED)]
    own = _of_each_band(some_rows, means, control)
    if own:
        means, some_rows = means - own.offsets, some_rows - own.offsets
    rough, chance = (
        robust_sigma(np.diff(column_means(each.T[..., None]), 2, axis=0))[0] for each in (means, control)
    )
    shared = _alike_in_all_bands(some_rows) if rough > _EXCESS_IN_ALL_BANDS * chance else None
    if own and shared:
        return Stripes(own.offsets + shared.offsets, own.variance + shared.variance)
    return own or shared


def _of_each_band(values: Array, means: Array, control: Array) -> Stripes | None:
    floor = (1e-5 * np.fmax.reduce(np.abs(means), None)) ** 2 + 1e-30
    rough, control_rough = _roughness(means), _roughness(control) + floor
    if not _stand_out(rough, control_rough, len(means)):
        return None
    known = np.isfinite(means)
    typical = quantile_down(means, 0.5)
    means, control = np.where(known, means, typical), np.nan_to_num(control)
    scale = _scale(means, control_rough)
    shapes = _scene_shapes(values, means, scale)
    spikes = _spikes((means - typical) / scale, shapes, np.sqrt(control_rough) / scale) * scale
    spikes *= np.abs(spikes) > 3 * np.abs(control)  # a lesion lies in one half of its column
    # Once more, now that single elements no longer weigh down their whole bands.
    means -= spikes
    scale = _scale(means, control_rough)
    shapes = _scene_shapes(values, means + spikes, scale, spikes)
    outside, control_outside = (
        _outside((each - each.mean(axis=0)) / scale, shapes) for each in (means, control)
    )
    strength, chance = np.mean(outside**2, axis=0), np.mean(control_outside**2, axis=0) + floor / scale**2
    if not _stand_out(strength, chance, len(means)):
        return Stripes(spikes * known, np.zeros_like(spikes)) if spikes.any() else None
    by_column = np.sum(outside**2, axis=1) / (len(scale) - len(shapes))
    images = _component_images(values, means + spikes, scale, shapes)
    images += (means / scale) @ shapes.T
    inside, doubt = stripes_in(*column_steps(images), _pooled(by_column, len(scale) - len(shapes)))
    # The stripes' own mean hides in the mean spectrum, as the part that the scene's shapes leave over.
    shared = _outside(means.mean(axis=0) / scale, shapes)
    expected = strength.mean() / len(means)
    outside += shared * expected / max(np.mean(shared**2), expected)
    trust = 1 - chance / np.maximum(strength, chance)  # a band without stripes keeps its columns' means
    offsets = (outside + inside @ shapes) * (trust * scale) + spikes
    variance = doubt @ shapes**2 * trust * scale**2
    return Stripes((offsets * known).astype(np.float32), variance.astype(np.float32))


def _roughness(means: Array) -> Array:
    """Return, for each band, the variance of independent offsets that would be as rough as (col, band)."""
    differences = np.diff(np.diff(means, axis=0), 2)
    variance = np.nan_to_num(column_means(differences[:, None] ** 2)[0]) / 12  # 2 x (1 + 4 + 1)
    return np.pad(variance, 1, "edge")


def _scale(means: Array, least_variance: Array) -> Array:
    """Return about one sigma of each band's stripes. No band may count for much more than the average one."""
    variance = np.maximum(_roughness(means), least_variance)
    return np.asarray(np.sqrt(variance + 0.3 * variance.mean()))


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
    shapes = main_shapes(within, min(_MOST_SHAPES, len(scale) // 5))
    noise = np.mean(_outside(within, shapes) ** 2) * (1 + np.sqrt(len(scale) / len(within))) ** 2
    shapes = shapes[np.mean((within @ shapes.T) ** 2, axis=0) > 1.5 * noise + _NEGLIGIBLE]
    across = (means - spikes) / scale
    across -= across.mean(axis=0)
    patterns, strengths, axes = np.linalg.svd(_outside(across, shapes), full_matrices=False)
    # A strong crop row leaks past shapes that are slightly off, in the pattern that it has within them.
    inside = across @ shapes.T
    is_leak = np.sum((np.linalg.qr(inside)[0].T @ patterns) ** 2, axis=0) > _SAME_PATTERN
    is_leak &= strengths < _LARGEST_LEAK * np.linalg.norm(inside.T @ patterns, axis=0)
    spectra = axes * scale
    smoothness = np.sum(spectra[:, 1:] * spectra[:, :-1], axis=1) / np.sum(spectra**2, axis=1)
    # Independent offsets give singular values up to sqrt(cols) + sqrt(bands), around the larger root.
    is_strong = strengths > 1.1 * np.sqrt(across.shape).sum() * np.median(strengths) / np.sqrt(
        max(across.shape)
    )
    is_scene = is_strong & (is_leak | (smoothness > _SMOOTH))
    return np.vstack([shapes, axes[is_scene][: len(scale) // 4]])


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


def _alike_in_all_bands(values: Array) -> Stripes | None:
    """Find one offset for each column, which differs from a crop row by its flat spectrum.

    Of all sums of bands that pass a flat spectrum whole, the one that varies least from column to column
    holds the least of the scene (Capon, 1969): weights = R^-1 1 / (1' R^-1 1), for the steps' covariance R.
    """
    starts = np.linspace(0, values.shape[2], min(_BROAD_BANDS, values.shape[2]), endpoint=False).astype(int)
    broad = np.add.reduceat(values, starts, axis=2) / np.diff(starts, append=values.shape[2])
    broad = broad[..., np.isfinite(broad).mean(axis=(0, 1)) > 0.5]
    steps = np.diff(broad, axis=1)
    steps = steps[np.isfinite(steps).all(axis=2)]
    if broad.shape[2] < _BROAD_BANDS // 2 or len(steps) < 10 * _BROAD_BANDS or not steps.any():
        return None
    covariance = steps.T @ steps
    weights = np.linalg.solve(
        covariance + 1e-8 * covariance.trace() * np.eye(len(covariance)), np.ones(len(covariance))
    )
    image = (broad @ weights / weights.sum())[..., None]
    whole, control = column_steps(np.where(np.isfinite(image), image, quantile_down(image, 0.5)))
    # The edge of a grey object is one large step, while stripes make every step large.
    variance, chance = (float(robust_sigma(each)[0]) ** 2 / 2 for each in (whole, control))
    if variance <= _EXCESS_IN_ONE_BAND * chance:
        return None
    offsets, doubt = stripes_in(whole, control, np.full(len(whole) + 1, variance))
    return Stripes(offsets.astype(np.float32), doubt.astype(np.float32))
