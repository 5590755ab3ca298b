"""The recipes of the shipped weights: simulated exposures of real and synthetic scenes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array, Cube
from hscube.training.loop import Budget, Outcome, best_device, fast_optimisers, train
from restore.component_net import ComponentNet
from restore.hs_dncnn import SharedHsDnCnn
from restore.training.components import component_losses, simulated_components
from restore.training.groups import group_errors, simulated_groups
from restore.training.scenes import SceneSource

SCENE_SIDE = 56
PATCH_SIDE = 32


def train_hs_dncnn(
    cubes: Sequence[Cube], held_out: Sequence[Cube], spectra: Array, budget: Budget, checkpoint: Path
) -> tuple[nn.Module, Outcome]:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = SharedHsDnCnn().to(best_device())
    source, unseen = SceneSource(cubes, spectra, SCENE_SIDE), SceneSource(held_out, spectra, SCENE_SIDE)
    validation = simulated_groups([unseen.real(rng) for _ in range(48)], SCENE_SIDE, rng)
    pool = [source.draw(rng) for _ in range(200)]

    def next_loss(rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.5:
            pool[rng.integers(len(pool))] = source.draw(rng)
        batch = simulated_groups([pool[each] for each in rng.integers(len(pool), size=8)], PATCH_SIDE, rng)
        return (group_errors(model, batch) + 2e-3).log().mean()

    def validate() -> float:
        return float(-10 * group_errors(model, validation).log10().mean())

    optimisers = fast_optimisers(model, 1e-3)
    return model, train(
        model, optimisers, next_loss, validate, budget, label="hs-dncnn", checkpoint=checkpoint
    )


def train_component_net(
    cubes: Sequence[Cube],
    held_out: Sequence[Cube],
    spectra: Array,
    budget: Budget,
    checkpoint: Path,
    make=ComponentNet,
    rate=2e-3,
) -> tuple[nn.Module, Outcome]:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = make().to(best_device())
    source, unseen = SceneSource(cubes, spectra, SCENE_SIDE), SceneSource(held_out, spectra, SCENE_SIDE)
    validation = [simulated_components(unseen.real(rng), rng) for _ in range(24)]
    pool = [simulated_components(source.draw(rng), rng) for _ in range(150)]

    def next_loss(rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.35:  # a new example costs nearly half as much as a step
            pool[rng.integers(len(pool))] = simulated_components(source.draw(rng), rng)
        batch = [pool[each].crop(24, 24, rng) for each in rng.integers(len(pool), size=6)]
        errors, misfit = component_losses(model, batch)
        return errors.mean() + 0.03 * misfit

    def validate() -> float:
        return float(np.mean([-4.343 * float(component_losses(model, [each])[0]) for each in validation]))

    optimisers = fast_optimisers(model, rate)
    return model, train(
        model, optimisers, next_loss, validate, budget, label="default", checkpoint=checkpoint
    )
