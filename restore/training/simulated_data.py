"""Simulated training data: clean scenes, real or synthetic, and short exposures of them."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from hscube.cube import Array, Cube
from hscube.light import ELECTRONS_PER_COUNT, READ_NOISE_COUNTS
from hscube.synthetic import log_uniform, smooth_curves, synthetic_scene

SCENE_BANDS = 48
SYNTHETIC_SHARE = 0.45

RESAMPLED_SHARE = 0.3


def resample(spectra: Array, positions: Array, degree: int = 1) -> Array:
    """Interpolate along the last axis at `positions`, which run from 0 (first band) to 1 (last)."""
    bands = spectra.shape[-1]
    weights = make_interp_spline(np.linspace(0, 1, bands), np.eye(bands), k=min(degree, bands - 1))(positions)
    return np.asarray(spectra @ weights.T.astype(np.float32))


def flipped(images: Array, rng: np.random.Generator) -> Array:
    """Flip the first two axes at random."""
    return images[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]


def sampled(cube: Array, grid: tuple[int, int], rng: np.random.Generator) -> Array:
    """Point-sample a random part at a random pitch, as the scanner does; mirror a cube that is too small."""
    pitch = int(log_uniform(rng, 1, np.clip(np.min(np.divide(cube.shape[:2], grid)), 1, 6) + 0.99))
    picks = []
    for length, side in zip(cube.shape[:2], grid, strict=True):
        start = rng.integers(max(1, length - pitch * (side - 1)))
        index = (start + pitch * np.arange(side)) % (2 * length)
        picks.append(np.minimum(index, 2 * length - 1 - index))
    return flipped(cube[np.ix_(*picks)], rng)


class SceneSource:
    """Draws square scenes of `SCENE_BANDS` bands. The bands stand for no particular wavelengths."""

    def __init__(self, cubes: Sequence[Cube], spectra: Array, side: int) -> None:
        self._side = side
        self._cubes = [self._thinned(np.nan_to_num(cube.values)) for cube in cubes]
        self._spectra = self._thinned(spectra.astype(np.float32))
        # Large cubes hold more, but must not crowd out the small ones.
        sizes = np.array([cube.shape[0] * cube.shape[1] for cube in self._cubes]) ** 0.6
        self._chances = sizes / sizes.sum()

    @staticmethod
    def _thinned(spectra: Array) -> Array:
        averaged = ndimage.uniform_filter1d(spectra, max(1, spectra.shape[-1] // SCENE_BANDS), axis=-1)
        return resample(averaged, np.linspace(0, 1, SCENE_BANDS))

    def draw(self, rng: np.random.Generator) -> Array:
        if rng.random() < SYNTHETIC_SHARE:
            return synthetic_scene(self._spectra, self._side, self._side, rng)
        return self.real(rng)

    def real(self, rng: np.random.Generator) -> Array:
        scene = sampled(self._cubes[rng.choice(len(self._cubes), p=self._chances)], (self._side,) * 2, rng)
        scene = scene.transpose(1, 0, 2) if rng.random() < 0.5 else scene
        if rng.random() < 0.2:
            blur = log_uniform(rng, 0.4, 1.6)
            scene = ndimage.gaussian_filter(scene, (blur, blur, 0))
        # A tint and a power turn the few real scenes into many, each with other principal components.
        scene = np.maximum(scene, 0) ** np.float32(log_uniform(rng, 0.75, 1.3))
        scene *= np.exp(rng.uniform(0, 0.4) * smooth_curves(1, SCENE_BANDS, rng)[0])
        scene *= rng.uniform(0.5, 1) / (np.percentile(scene[::2, ::2], 99.5) + 1e-6)
        scene = scene[..., :: int(rng.choice([-1, 1]))]
        clipped: Array = np.minimum(scene, 1)
        return clipped


def noise_variance(scene: Array, white_counts: Array) -> Array:
    """Return the variance of reflectance R under a white of W counts: R / (gain W) + (read noise / W)^2."""
    white_counts = white_counts.astype(np.float32)
    return np.asarray(
        np.maximum(scene, 0) / (ELECTRONS_PER_COUNT * white_counts) + (READ_NOISE_COUNTS / white_counts) ** 2
    )


def expose(scene: Array, white_counts: Array, rng: np.random.Generator) -> Array:
    """Return `scene` (row, col, band) with independent noise in every value."""
    std, noise = np.sqrt(noise_variance(scene, white_counts)), rng.standard_normal(scene.shape, np.float32)
    noise = std * noise
    exposed: Array = scene + noise
    return exposed


def _interpolation(length: int, rng: np.random.Generator) -> Array:
    """Return the matrix of a cubic interpolation (the Catmull-Rom kernel) whose offset drifts slowly."""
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
