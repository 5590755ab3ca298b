"""The paper's measures of a reconstruction, for scenes with a peak of 1."""

from dataclasses import dataclass

import numpy as np

from cassi.cubes import Scene
from cassi.design import Design
from hscube.cube import Array
from hscube.metrics import ssim


@dataclass(frozen=True)
class Quality:
    psnr_db: float  # from one mean square error over the whole cube
    ssim: float  # in 7 x 7 windows, averaged over the bands
    sam_rad: float
    global_ssim: float  # with the whole cube as one window, which the paper seems to use


def reconstruction(design: Design, scene: Scene, noise_std: float = 0.0, seed: int = 0) -> Array:
    """Photograph the scene with the design, and return what it makes of the snapshots."""
    rows, cols = scene.known.shape
    return design.reconstruct(design.capture(scene.values, noise_std, seed), noise_std)[:rows, :cols]


def psnr_db(estimate: Array, scene: Scene) -> float:
    return float(-10 * np.log10(np.square(estimate - scene.values)[scene.known].mean(dtype=float) + 1e-20))


def quality(estimate: Array, scene: Scene) -> Quality:
    """Leave out unknown pixels, except from the windowed SSIM, which sees their stand-ins."""
    ours, truth = estimate[scene.known].astype(float), scene.values[scene.known].astype(float)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(truth, axis=1)
    cosines = ((ours * truth).sum(axis=1) / np.maximum(lengths, 1e-30))[truth.any(axis=1)]
    sam_rad = float(np.arccos(cosines.clip(-1, 1)).mean())
    return Quality(psnr_db(estimate, scene), ssim(estimate, scene.values), sam_rad, _global_ssim(ours, truth))


def _global_ssim(x: Array, y: Array) -> float:
    c1, c2, mean_x, mean_y = 0.01**2, 0.03**2, x.mean(), y.mean()
    structure = (2 * ((x * y).mean() - mean_x * mean_y) + c2) / (x.var() + y.var() + c2)
    return float(structure * (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1))
