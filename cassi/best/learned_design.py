"""Reconstruction by the linear estimator and then the refiner."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import torch

from cassi.best.network import PERIOD, Refiner
from cassi.design import Design, by_pixel
from cassi.linear import MODEL_VARIANCE, LinearEstimator
from hscube.cube import Array

NOISE_LEVELS = (0.0, 0.001, 0.003, 0.01, 0.03)  # the refiner trains at these, on scenes with a peak of 1
_TILE = (128, 512)  # bounds the memory; both are multiples of the mask's period
_HALO = (12, 32)  # context around a tile, which is refined and then dropped


@dataclass(frozen=True, kw_only=True)
class LearnedDesign(Design):
    refiner: Refiner
    _estimators: dict[float, LinearEstimator] = field(default_factory=dict, init=False, repr=False)

    def _scale_and_noise(self, brightness: float, noise_std: float) -> tuple[float, float]:
        """Scale the scene so that its noise equals the nearest of `NOISE_LEVELS`."""
        floor = MODEL_VARIANCE**0.5
        level = min(
            NOISE_LEVELS, key=lambda std: abs(np.log((std or floor) / max(noise_std / brightness, floor)))
        )
        return (noise_std / level if level else brightness), level

    def _estimator(self, noise_std: float) -> LinearEstimator:
        if noise_std not in self._estimators:
            self._estimators[noise_std] = super()._estimator(noise_std)
        return self._estimators[noise_std]

    def first_estimates(
        self, cubes: Array, noise_std: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Photograph a batch of cubes. Return the linear estimates and the measurements, for the refiner."""
        snapshots = self.camera.forward(self.code(*cubes.shape[1:3]).astype(np.float32), cubes)
        measured = by_pixel(snapshots + noise_std * rng.standard_normal(snapshots.shape, np.float32))
        return self._estimator(noise_std)(measured), measured

    @torch.no_grad()
    def _solve(self, measured: Array, noise_std: float) -> Array:
        _, rows, cols, _ = measured.shape
        measured, first = self._padded(measured, super()._solve(measured, noise_std), *PERIOD)
        seen, sensing = by_pixel(measured[None]), torch.from_numpy(self.sensing)
        cube = np.empty_like(first)
        spans = (_spans(*axis) for axis in zip(cube.shape, _TILE, _HALO, strict=False))
        for (down, kept_down), (across, kept_across) in product(*spans):
            tile = self.refiner(
                torch.from_numpy(first[None, down, across]), seen[:, down, across], sensing, noise_std
            )
            cube[down, across][kept_down, kept_across] = tile[0, kept_down, kept_across].numpy()
        return cube[:rows, :cols]


def _spans(length: int, tile: int, halo: int) -> list[tuple[slice, slice]]:
    """Return each tile with its halo, and the part of that which is the tile."""
    return [
        (slice(max(start - halo, 0), start + tile + halo), slice(min(start, halo), min(start, halo) + tile))
        for start in range(0, length, tile)
    ]
