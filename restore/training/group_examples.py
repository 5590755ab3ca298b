"""Training examples for HS-DnCNN: groups of adjacent channels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array
from hscube.synthetic import log_uniform
from hscube.training.loop import mean_square, mixed_precision
from restore.hs_dncnn import GROUP_BANDS
from restore.training.simulated_data import flipped, noise_variance, unit_noise

_LEAST_ERROR = 2e-3  # a floor, in noise variances, so that flat scenes do not dominate the loss


class Groups(NamedTuple):
    """Noisy groups and their targets (group, band, row, col), and the noise (group, band, 1, 1)."""

    noisy: Tensor
    noise_std: Tensor
    target: Tensor

    @classmethod
    def of(cls, examples: Sequence[Sequence[Array]]) -> Groups:
        """Stack examples of (noisy, each value's sigma, target), all (row, col, band)."""
        noisy, std, target = (
            torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2) for part in zip(*examples, strict=True)
        )
        return cls(noisy, std.square().mean(dim=(2, 3), keepdim=True).sqrt(), target)


def simulated_groups(scenes: list[Array], side: int, rng: np.random.Generator) -> Groups:
    """Cut one group from each scene and expose it, at light levels from very dim to nearly clean."""
    examples = []
    for scene in scenes:
        top, left = rng.integers(len(scene) - side + 1, size=2)
        last = scene.shape[2] - 1
        span = log_uniform(rng, 0.3, 1.0) if rng.random() < 0.9 else log_uniform(rng, 1, 20)
        position = rng.uniform(0, last - span) + np.linspace(0, span, GROUP_BANDS)
        weights = np.maximum(0, 1 - np.abs(np.arange(last + 1)[:, None] - position)).astype(np.float32)
        target = flipped(scene[top : top + side, left : left + side] @ weights, rng)
        counts = log_uniform(rng, 120, 1500) if rng.random() < 0.6 else log_uniform(rng, 20, 12_000)
        std = np.sqrt(noise_variance(target, counts * np.exp(0.04 * rng.standard_normal(GROUP_BANDS))))
        noise, variance = unit_noise(target.shape, rng)
        noise, spread = std * noise, np.sqrt(variance)
        noisy, sigma = target + noise, std * spread
        examples.append((noisy, sigma, target))
    return Groups.of(examples)


def group_loss(model: nn.Module, groups: Groups) -> Tensor:
    """Return the mean log of the squared error, so that a gain of 1 dB counts equally at any light level."""
    return (_group_errors(model, groups) + _LEAST_ERROR).log().mean()


def group_score(model: nn.Module, groups: Groups) -> float:
    """Return the mean gain over the input, in dB."""
    return float(-10 * (_group_errors(model, groups) + _LEAST_ERROR).log10().mean())


def _group_errors(model: nn.Module, groups: Groups) -> Tensor:
    """Return each group's mean squared error, in units of its noise variance."""
    device = next(model.parameters()).device
    noisy, noise_std, target = (each.to(device) for each in groups)
    with mixed_precision(device):
        restored = model(noisy, noise_std)
    return mean_square((restored - target) / noise_std, (1, 2, 3))
