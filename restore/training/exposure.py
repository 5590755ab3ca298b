"""Simulated short exposures of clean scenes, with the noise of the scanner's cubes."""

import numpy as np

from hscube.cube import Array
from hscube.light import ELECTRONS_PER_COUNT, READ_NOISE_COUNTS

RESAMPLED_SHARE = 0.3


def noise_variance(scene: Array, white_counts: Array) -> Array:
    """Return the variance of reflectance: shot noise and read noise, for a white of so many counts."""
    white_counts = white_counts.astype(np.float32)
    return np.asarray(
        np.maximum(scene, 0) / (ELECTRONS_PER_COUNT * white_counts) + (READ_NOISE_COUNTS / white_counts) ** 2
    )


def expose(scene: Array, white_counts: Array, rng: np.random.Generator) -> Array:
    """Return `scene` (row, col, band) with independent noise in every value."""
    return np.asarray(
        scene + np.sqrt(noise_variance(scene, white_counts)) * rng.standard_normal(scene.shape, np.float32)
    )


def _interpolation(length: int, rng: np.random.Generator) -> Array:
    """The matrix of a cubic (Catmull-Rom) interpolation whose offset drifts along the axis."""
    index = np.arange(length)
    offset = rng.uniform(-0.5, 0.5) + rng.uniform(0, 0.04) * (index - length / 2)
    distance = np.abs(np.clip(index + offset, 0, length - 1)[:, None] - index)
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance < 1, near, far * (distance < 2)), np.float32)


def unit_noise(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Array, Array]:
    """Return noise (row, col, band) and its variance (row, col, 1).

    Some of the time it has been interpolated as gridding and band registration do, which lowers
    its variance and correlates neighbours.
    """
    noise = rng.standard_normal(shape, np.float32)
    if rng.random() >= RESAMPLED_SHARE:
        return noise, np.ones((*shape[:2], 1), np.float32)
    down, across = (np.eye(length, dtype=np.float32) for length in shape[:2])
    for _ in range(rng.integers(1, 3)):
        down, across = _interpolation(shape[0], rng) @ down, _interpolation(shape[1], rng) @ across
    noise = across @ (down @ noise.reshape(shape[0], -1)).reshape(shape)
    return noise, np.outer((down**2).sum(axis=1), (across**2).sum(axis=1))[..., None]
