"""Training examples for the component network: principal-component images in units of their noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array
from hscube.synthetic import log_uniform, smooth_curves
from hscube.training.loop import mean_square, mixed_precision
from restore.component_net import SIGNED_FEATURES, features
from restore.decomposition import NETWORK_COMPONENTS, neighbour_correlation, principal_axes
from restore.rare_features import gaussian
from restore.training.simulated_data import noise_variance, unit_noise

_ERROR_BEYOND_COMPONENTS = 0.3  # in noise variances: error that the network cannot remove


class Components(NamedTuple):
    """The network's input and the noise that it should find (component, row, col), NaN where unknown.

    `target_variance` is the variance of the target's own noise, if the target is a measured exposure.
    """

    inputs: Tensor
    noise: Tensor
    target_variance: float = 0.0

    def crop(self, rows: int, cols: int, rng: np.random.Generator) -> Components:
        """Return a random window, flipped at random, each component with a random sign."""
        top, left = (
            rng.integers(have - want + 1)
            for have, want in zip(self.noise.shape[1:], (rows, cols), strict=True)
        )
        flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
        signs = torch.tensor(rng.choice([-1.0, 1.0], len(self.noise)), dtype=torch.float32)
        inputs, noise = (
            each[..., top : top + rows, left : left + cols].flip(flips) for each in (self.inputs, self.noise)
        )
        inputs[:, :SIGNED_FEATURES] *= signs[:, None, None, None]
        return Components(inputs, signs[:, None, None] * noise, self.target_variance)


def component_loss(model: nn.Module, examples: Sequence[Components]) -> Tensor:
    """Return mean log(squared error) + 0.03 * misfit. The log gives every light level equal weight."""
    errors, misfit = _errors(model, examples)
    return errors.log().mean() + 0.03 * misfit


def component_score(model: nn.Module, examples: Sequence[Components]) -> float:
    """Return minus the mean error in dB, where 0 dB is one component's noise."""
    return float(-10 * torch.cat([_errors(model, [each])[0] for each in examples]).log10().mean())


def _errors(model: nn.Module, examples: Sequence[Components]) -> tuple[Tensor, Tensor]:
    """Return each example's squared error, and the misfit: mean(error^2 / variance + log variance)."""
    device = next(model.parameters()).device
    counts = [len(each.noise) for each in examples]
    with mixed_precision(device):
        found, log_variance = model(torch.cat([each.inputs for each in examples]).to(device), counts)
    errors = found - torch.cat([each.noise for each in examples]).to(device)
    totals = torch.stack([each.sum() for each in torch.split(mean_square(errors, (1, 2)), counts)])
    extra = torch.tensor(np.repeat([each.target_variance for each in examples], counts), dtype=torch.float32)
    variance = log_variance.exp() + 1e-3 + extra.to(device)[:, None, None]
    misfit = (errors.detach().nan_to_num().square() / variance + variance.log()) * errors.isfinite()
    return totals + _ERROR_BEYOND_COMPONENTS, misfit.mean()


def simulated_components(scene: Array, rng: np.random.Generator) -> Components:
    """Expose `scene` (row, col, band) at a random light level and return its components."""
    bands = scene.shape[2]
    white_counts = log_uniform(rng, 300, 4000) if rng.random() < 0.85 else log_uniform(rng, 60, 50_000)
    response = np.exp(0.5 * smooth_curves(1, bands, rng)[0])
    channels_per_band = log_uniform(rng, 12, 60)
    variance = noise_variance(scene, white_counts * response / response.max()) / np.float32(channels_per_band)
    if rng.random() < 0.1:  # pixels taken under a cloud, or from a shorter exposure
        variance[rng.random(scene.shape[:2]) < log_uniform(rng, 0.005, 0.3)] *= log_uniform(rng, 2, 30)
    scene = _with_lesions(scene, variance, rng)
    noise, interpolated_variance = unit_noise(scene.shape, rng)
    correlation = neighbour_correlation(np.moveaxis(noise[..., :16], 2, 0))
    band_variance = (variance * interpolated_variance).mean(axis=(0, 1))
    noise *= np.sqrt(variance / band_variance)
    noisy = (scene - scene.mean(axis=(0, 1))) / np.sqrt(band_variance) + noise
    axes = principal_axes(np.moveaxis(noisy, 2, 0))[:, :NETWORK_COMPONENTS]
    parts = noisy @ axes, (variance * interpolated_variance / band_variance) @ axes**2, noise @ axes
    images, variances, noises = (
        torch.tensor(np.moveaxis(part, 2, 0).copy(), dtype=torch.float32) for part in parts
    )
    return Components(features(images, variances, correlation), noises)


def _with_lesions(scene: Array, variance: Array, rng: np.random.Generator) -> Array:
    """Add a few spots of 1 to 9 pixels, from barely visible to plain, so that the network keeps them."""
    scene, bands = scene.copy(), np.arange(scene.shape[2], dtype=np.float32)
    for _ in range(rng.integers(24)):
        top, left = rng.integers(scene.shape[:2])
        spot = np.s_[top : top + rng.integers(1, 4), left : left + rng.integers(1, 4)]
        if rng.random() < 0.6:
            change = rng.choice([-1, 1]) * gaussian(bands, rng.uniform(0, len(bands)), log_uniform(rng, 1, 8))
        else:
            change = smooth_curves(2, len(bands), rng).prod(axis=0)
        spot_variance = variance[spot]
        in_variances = change**2 / spot_variance
        sigmas = np.sqrt(in_variances.sum())
        added = change * log_uniform(rng, 7, 22) / sigmas
        scene[spot] += added
    return scene
