"""Tell stripes from the scene in a single image, by how each varies from column to column."""

import numpy as np
from scipy import fft, ndimage

from hscube.cube import Array

_FREQUENCIES_POOLED = 9
_UNEXPLAINED = 5.0  # times the expected power, which chance all but never reaches
_CALM = 3.0  # a step that deviates by less, in squared median deviations, keeps over half its weight


def column_steps(images: Array) -> tuple[Array, Array]:
    """Return the steps (step, image) from column to column in (row, col, image), and their control.

    The control is half the difference between the upper and the lower rows' steps. It holds no stripe, and
    about as much of the scene.
    """
    steps, half = np.diff(images, axis=1), len(images) // 2
    return _calm_mean(steps), (_calm_mean(steps[:half]) - _calm_mean(steps[half:])) / 2


def stripes_in(whole: Array, control: Array, variances: Array) -> tuple[Array, Array]:
    """Return the stripes (col, image) in the result of `column_steps`, and the variance of their error.

    The steps add up to a profile of stripes plus scene. The Wiener estimate is V (V + C)^-1 profile, with
    the stripes' `variances` V by column and the scene's covariance C, which cosines make diagonal.
    """
    cols = len(variances)
    cosines = fft.dct(np.eye(cols), axis=0, norm="ortho")
    # Taking steps multiplies the power at each frequency by this.
    emphasis = np.maximum(2 - 2 * np.cos(np.pi * np.arange(cols) / cols), 1e-9)[:, None]
    profiles, control = (np.cumsum(np.pad(each, [(1, 0), (0, 0)]), axis=0) for each in (whole, control))
    profiles -= profiles.mean(axis=0)

    def power(profile: Array) -> Array:
        of_steps = (cosines @ profile)[1:] ** 2 * emphasis[1:]
        pooled = ndimage.uniform_filter1d(of_steps, _FREQUENCIES_POOLED, 0)
        return np.asarray(pooled / ndimage.uniform_filter1d(emphasis[1:], _FREQUENCIES_POOLED, 0))

    # What runs straight down the image is missing from the control, but exceeds what stripes can explain.
    scene, seen, expected = power(control), power(profiles), variances.mean()
    scene = np.where(seen > _UNEXPLAINED * (expected + scene), seen - expected, scene)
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
    for _ in range(3 if steps.size else 0):
        distances = np.mean(((steps - centre) / sigma)[..., :4] ** 2, axis=2, keepdims=True)
        weights = 1 / (_CALM + distances)
        centre = np.sum(weights * steps, axis=0) / weights.sum(axis=0)
    return np.asarray(centre)
