"""Quick estimates that both repairs need. All of them pass over NaN."""

import numpy as np

from hscube.cube import Array

_SIGMAS_PER_MAD = 1.4826  # for a normal distribution
_SPARE_SHAPES, _POWER_STEPS = 8, 2


def column_means(values: Array) -> Array:
    """Average (row, col, band) down the rows. NaN where a column has no value."""
    means = np.asarray(values.mean(axis=0))
    if np.isfinite(means).all():
        return means
    totals, counts = np.zeros((2, *means.shape), np.float32)
    for row in values:
        known = np.isfinite(row)
        totals += np.where(known, row, 0)
        counts += known
    return np.asarray(totals / np.where(counts > 0, counts, np.nan))


def quantile_down(samples: Array, share: float) -> Array:
    """Return a quantile along the first axis, or 0 with no value. `np.nanquantile` is far slower."""
    ordered = np.sort(np.ascontiguousarray(samples.T))
    counts = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    places = np.minimum(share * counts, np.maximum(counts - 1, 0)).astype(int)
    found: Array = np.take_along_axis(ordered, places, -1)[..., 0].T
    return np.where(np.isnan(found), 0, found)


def robust_sigma(deviations: Array) -> Array:
    """Return the scatter about zero along the first axis, which outliers do not sway."""
    return np.asarray(_SIGMAS_PER_MAD * quantile_down(np.abs(deviations), 0.5))


def some_pixels(grid: tuple[int, ...], count: int) -> tuple[Array, Array]:
    """Return the rows and columns of up to `count` pixels, the same ones each time."""
    pixels = grid[0] * grid[1]
    chosen = np.random.default_rng(0).choice(pixels, min(count, pixels), replace=False)
    return np.divmod(np.sort(chosen), grid[1])


def main_shapes(spectra: Array, count: int) -> Array:
    """Return the leading principal axes (axis, band), by subspace iteration (Halko et al., 2011)."""
    spectra = np.nan_to_num(spectra).astype(np.float64)
    span = np.random.default_rng(0).standard_normal((spectra.shape[1], count + _SPARE_SHAPES))
    for _ in range(_POWER_STEPS):
        span = np.linalg.qr(spectra.T @ np.linalg.qr(spectra @ span)[0])[0]
    turn = np.linalg.svd(spectra @ span, full_matrices=False)[2]
    return np.asarray(turn[:count] @ span.T, np.float32)
