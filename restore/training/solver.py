"""The recipe of the solver's shipped weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hscube.training.loop import Budget, Outcome, fast_optimisers, train
from restore.solver.network import SceneNet, Start, band_variances
from restore.solver.problem import Problem, mix
from restore.training.canopy_scenes import CanopySource
from restore.training.simulated_scans import SimulatedScan, simulated_scan

_RATE, _BATCH = 1.3e-3, 4
_POOL, _RENEWED_SHARE = 300, 0.8  # a scan costs as much to make as to learn from, so each is used five times
_DARK = 0.04  # reflectance; the relative error, which indices feel, is taken against at least this


class _Example(NamedTuple):
    start: Start
    scan: SimulatedScan
    target: Tensor  # (band, row, col): what the components can hold of the truth, less the mean

    @classmethod
    def drawn(cls, source: CanopySource, rng: np.random.Generator) -> "_Example":
        scan = simulated_scan(source, rng)
        problem = Problem(scan.frames, scan.window)
        target = mix(problem.shapes @ problem.duals.T, scan.truth - problem.mean[:, None, None])
        return cls(Start.of(problem), scan, torch.from_numpy(target))

    def errors(self, scene: Tensor) -> Tensor:
        problem, (down, across) = self.start.problem, self.scan.pixels
        window = problem.window
        seen = scene * torch.from_numpy(window.beam(problem.frames.aimed_beam))
        pixels = (
            torch.from_numpy(window.cosines(0, down)) @ seen @ torch.from_numpy(window.cosines(1, across)).T
        )
        return torch.einsum("bk,krc->brc", torch.from_numpy(problem.shapes), pixels) - self.target

    def loss(self, scene: Tensor, log_variance: Tensor) -> Tensor:
        """Errors count as decibels do, so that a clean scan teaches as much as a rough one."""
        problem, errors = self.start.problem, self.errors(scene)
        relative = errors / torch.from_numpy(np.abs(self.scan.truth) + _DARK)
        # The outermost pixels are few in a real scan, and so hard that they would drown the rest here.
        inner = [
            each[:, 1:-1, 1:-1].square().mean() + 0.03 * each.square().mean() for each in (errors, relative)
        ]
        variance = band_variances(problem, log_variance, *self.scan.pixels) + 1e-9
        ratio = errors.detach().square() / variance
        # Gaussian likelihood for the usual errors, but far ones pull less, so that no step is thrown by them.
        surprise = variance.log() + 20 * torch.log1p(ratio / 20)
        return 0.7 * (inner[0] + 1e-7).log() + 0.3 * (inner[1] + 1e-6).log() + 0.1 * surprise.mean()


def _decibels(model: nn.Module, examples: Sequence[_Example]) -> float:
    scenes = model([each.start for each in examples])[0]
    errors = torch.stack([each.errors(scene) for each, scene in zip(examples, scenes, strict=True)])
    return float(-10 * errors[..., 2:-2, 2:-2].square().mean(dim=(1, 2, 3)).log10().mean())


def train_solver(
    source: CanopySource, unseen: CanopySource, budget: Budget, checkpoint: Path
) -> tuple[nn.Module, Outcome]:
    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), SceneNet()
    pool_size = min(_POOL, budget.steps or _POOL)
    validation = [_Example.drawn(unseen, rng) for _ in range(1 + pool_size // 8)]
    pool = [_Example.drawn(source, rng) for _ in range(pool_size)]

    def next_loss(rng: np.random.Generator) -> Tensor:
        if rng.random() < _RENEWED_SHARE:
            pool[rng.integers(pool_size)] = _Example.drawn(source, rng)
        batch = [pool[each] for each in rng.integers(pool_size, size=_BATCH)]
        scenes, log_variances = model([each.start for each in batch])
        losses = [each.loss(*outputs) for each, *outputs in zip(batch, scenes, log_variances, strict=True)]
        return torch.stack(losses).mean()

    def validate() -> float:
        return _decibels(model, validation)

    optimisers = fast_optimisers(model, _RATE)
    return model, train(model, optimisers, next_loss, validate, budget, label="solver", checkpoint=checkpoint)
