"""The recipe of the solver's shipped weights."""

from collections import deque
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hscube.training.loop import Budget, Outcome, best_device, fast_optimisers, train
from restore.solver.network import MIRRORINGS, SceneNet
from restore.training.canopy_scenes import CanopySource
from restore.training.solver_examples import Examples, batches

_RATE, _DECAY = 1e-3, 0.1
# Scans in a batch, and the steps that learn from each batch. On a CPU, making scans then takes about as long
# as learning from them. An H100 takes eight steps while 15 cores make a batch.
_PACE = {"cpu": (4, 5), "cuda": (64, 8)}
_POOL = 100  # batches
_VALIDATION_BATCHES = 5
_DARK = 0.04  # reflectance; the relative error, which indices feel, is taken against at least this


def _mean_square(errors: Tensor, border: int = 0) -> Tensor:
    """Return one for each window."""
    inner = slice(border, -border or None)
    return errors[..., inner, inner].square().mean(dim=(1, 2, 3))


def _loss(batch: Examples, scenes: Tensor, log_variances: Tensor) -> Tensor:
    """Errors count as decibels do, so that a clean scan teaches as much as a rough one."""
    errors = batch.pixels.values(scenes) - batch.target
    # The outermost pixels are few in a real scan, and so hard that they would drown the rest here.
    absolute, relative = (
        _mean_square(each, 1) + 0.03 * _mean_square(each)
        for each in (errors, errors / (batch.target.abs() + _DARK))
    )
    variance = batch.pixels.variances(log_variances) + 1e-9
    # Gaussian likelihood for the usual errors, but far ones pull less, so that no step is thrown by them.
    surprise = variance.log() + 20 * torch.log1p(errors.detach().square() / variance / 20)
    return (0.7 * (absolute + 1e-7).log() + 0.3 * (relative + 1e-6).log()).mean() + 0.2 * surprise.mean()


def train_solver(
    source: CanopySource, unseen: CanopySource, budget: Budget, checkpoint: Path
) -> tuple[nn.Module, Outcome]:
    torch.manual_seed(0)
    device = best_device()
    model, (size, uses) = SceneNet().to(device), _PACE[device.type]
    validation = list(batches(unseen, size, range(min(_VALIDATION_BATCHES, budget.steps or _POOL)), device))
    pool: deque[Examples] = deque(maxlen=_POOL)
    steps, fresh = count(), None

    def next_loss(rng: np.random.Generator) -> Tensor:
        nonlocal fresh
        # The seeds come from the loop, so that a resumed run goes on with new scans.
        fresh = fresh or batches(source, size, range(rng.integers(2**32, 2**48), 2**49), device)
        if next(steps) % uses == 0:
            pool.append(next(fresh))
        batch = pool[rng.integers(len(pool))]
        return _loss(batch, *model(batch.start, MIRRORINGS[rng.integers(len(MIRRORINGS))]))

    def validate() -> float:
        errors = [each.pixels.values(model(each.start)[0]) - each.target for each in validation]
        return float(-10 * _mean_square(torch.cat(errors), 2).log10().mean())

    optimisers = fast_optimisers(model, _RATE, _DECAY)
    return model, train(model, optimisers, next_loss, validate, budget, label="solver", checkpoint=checkpoint)
