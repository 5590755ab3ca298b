"""The recipes of the shipped weights: simulated exposures of real and synthetic scenes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array, Cube
from hscube.training.loop import Budget, Outcome, best_device, fast_optimisers, train
from restore.denoiser import NETWORKS
from restore.methods import DEFAULT_METHOD
from restore.training.component_examples import component_loss, component_score, simulated_components
from restore.training.group_examples import group_loss, group_score, simulated_groups
from restore.training.simulated_data import SceneSource

Task = tuple[Callable[[np.random.Generator], Tensor], Callable[[], float]]  # (next_loss, validate)

LEARNING_RATES = {DEFAULT_METHOD: 1.5e-3, "hs-dncnn": 1e-3}
_SCENE_SIDE = 56
_POOL = 200  # making a scene costs more than a training step, so each is reused about 15 times


def train_shipped(
    method: str,
    cubes: Sequence[Cube],
    held_out: Sequence[Cube],
    spectra: Array,
    budget: Budget,
    checkpoint: Path,
) -> tuple[nn.Module, Outcome]:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = NETWORKS[method]().to(best_device())
    source, unseen = (SceneSource(each, spectra, _SCENE_SIDE) for each in (cubes, held_out))
    pool_size = min(_POOL, budget.steps or _POOL)
    validation = [unseen.real(rng) for _ in range(1 + pool_size // 5)]
    task = _component_task if method == DEFAULT_METHOD else _group_task
    next_loss, validate = task(model, source, pool_size, validation, rng)
    optimisers = fast_optimisers(model, LEARNING_RATES[method])
    return model, train(model, optimisers, next_loss, validate, budget, label=method, checkpoint=checkpoint)


def _group_task(
    model: nn.Module, source: SceneSource, pool_size: int, validation: list[Array], rng: np.random.Generator
) -> Task:
    validation_set = simulated_groups(validation, _SCENE_SIDE, rng)
    pool = [source.draw(rng) for _ in range(pool_size)]

    def next_loss(rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.5:
            pool[rng.integers(pool_size)] = source.draw(rng)
        return group_loss(
            model, simulated_groups([pool[each] for each in rng.integers(pool_size, size=8)], 32, rng)
        )

    return next_loss, lambda: group_score(model, validation_set)


def _component_task(
    model: nn.Module, source: SceneSource, pool_size: int, validation: list[Array], rng: np.random.Generator
) -> Task:
    validation_set = [simulated_components(scene, rng) for scene in validation]
    pool = [simulated_components(source.draw(rng), rng) for _ in range(pool_size)]

    def next_loss(rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.35:
            pool[rng.integers(pool_size)] = simulated_components(source.draw(rng), rng)
        return component_loss(
            model, [pool[each].crop(24, 24, rng) for each in rng.integers(pool_size, size=5)]
        )

    return next_loss, lambda: component_score(model, validation_set)
