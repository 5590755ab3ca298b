"""Clean training scenes: reshaped crops of real cubes, and synthetic scenes from real spectra."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from hscube.cube import Array, Cube
from hscube.synthetic import log_uniform, smooth_curves, synthetic_scene

SCENE_BANDS = 48
SYNTHETIC_SHARE = 0.45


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
        return np.asarray(np.minimum(scene[..., :: rng.choice([-1, 1])], 1))
