"""The default method: principal components, a network on their images, and the rare features put back."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from hscube.cube import Array
from restore.component_net import features
from restore.decomposition import Decomposition
from restore.leftovers import give_back
from restore.principal import NETWORK_COMPONENTS
from restore.rare import Model
from restore.smoothing import smoothed

_UNSEEN_VARIANCE = 0.012  # of a coarse bin's noise: signal too weak for any component to hold
_SURROUND_PIXELS = 3.5


def restore_tile(model: nn.Module, values: Array, nm: Array, noise_std: Array | None) -> tuple[Array, Array]:
    """Return `values` (row, col, band) restored, and the sigma of each."""
    parts = Decomposition(values, noise_std)
    amounts, amounts_variance = _denoised_amounts(model, parts)
    shapes = parts.bins.spread(parts.axes.T * parts.bin_std)
    maps, spectra, spectra_variance = _refitted(parts, amounts, shapes)
    restored = maps @ spectra
    unseen = _UNSEEN_VARIANCE * parts.noise.by_band * parts.bins.count / len(nm)
    variance = np.hstack(
        [amounts_variance, maps**2, parts.noise.relative.mean(axis=1, keepdims=True)]
    ) @ np.vstack([shapes**2, spectra_variance, unseen])
    give_back(
        restored, variance, values.reshape(restored.shape), parts, _described(parts, amounts, spectra[1:]), nm
    )
    return parts.images(restored), parts.images(np.sqrt(variance, out=variance))


def component_images(parts: Decomposition, pixels: Array) -> Tensor:
    """Turn (pixel, component) into the (component, row, col) images that the network takes."""
    return torch.tensor(
        np.moveaxis(parts.images(pixels[:, :NETWORK_COMPONENTS]), 2, 0).copy(), dtype=torch.float32
    )


def network_inputs(parts: Decomposition) -> Tensor:
    return features(
        component_images(parts, parts.amounts), component_images(parts, parts.variance), parts.correlation
    )


def _denoised_amounts(model: nn.Module, parts: Decomposition) -> tuple[Array, Array]:
    """Return the components' amounts (pixel, component) and the variance of their errors."""
    signal = np.maximum(np.mean(parts.amounts**2 - parts.variance, axis=0), 0)
    gain = signal / (signal + parts.variance)
    amounts, variance = gain * parts.amounts, gain * parts.variance
    if count := min(NETWORK_COMPONENTS, amounts.shape[1]):
        noise, log_variance = model(network_inputs(parts), [count])
        amounts[:, :count] = parts.amounts[:, :count] - noise.flatten(1).T.numpy()
        variance[:, :count] = np.minimum(
            log_variance.exp().flatten(1).T.numpy(), 1.2 * parts.variance[:, :count]
        )
    return amounts, variance


def _described(parts: Decomposition, amounts: Array, components: Array) -> Model:
    """A component's local contrast is evidence of a lesion only as far as such contrast is unusual."""
    std = parts.images(np.sqrt(parts.variance))
    images = parts.images(amounts)
    contrasts = (images - gaussian_filter(images, (_SURROUND_PIXELS, _SURROUND_PIXELS, 0))) / std
    contrasts /= 1 + np.mean(contrasts**2, axis=(0, 1))
    evidence = contrasts + parts.images(parts.amounts - amounts) / std
    return Model(components, contrasts, np.maximum(1 - np.mean(evidence**2, axis=(0, 1)), 0))


def _refitted(parts: Decomposition, amounts: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """Return orthonormal maps (pixel, map), their spectra at full resolution, and those spectra's variance.

    The components' `shapes` are steps, one for each bin. Regressing every channel on the clean
    amounts brings back the detail within the bins, such as a line that many pixels share.
    """
    maps, triangle = np.linalg.qr(np.column_stack([np.ones(len(amounts)), amounts]))
    maps = np.copysign(1, triangle.diagonal()).astype(np.float32) * maps.astype(
        np.float32
    )  # signed as the amounts
    spectra = maps.T @ parts.centred - maps.T @ (parts.amounts - amounts) @ shapes
    spectra[0] += maps[:, 0].sum() * parts.mean
    images, (down, across) = parts.images(maps), parts.correlation
    down_gain = 1 + 2 * down * np.sum(images[1:] * images[:-1], axis=(0, 1))
    across_gain = 1 + 2 * across * np.sum(images[:, 1:] * images[:, :-1], axis=(0, 1))
    relative = (maps**2).T @ parts.noise.relative * np.maximum(down_gain * across_gain, 0.5)[:, None]
    return maps, *smoothed(spectra, parts.bins.spread(relative) * parts.noise.by_band)
