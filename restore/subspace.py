"""The default method: principal components, a network on their images, and the rare features put back."""

import numpy as np
import torch
from scipy import fft
from scipy.ndimage import gaussian_filter, uniform_filter1d
from torch import Tensor, nn

from hscube.cube import Array
from restore.component_net import features
from restore.decomposition import NETWORK_COMPONENTS, Decomposition
from restore.rare_features import ModelSummary
from restore.residuals import add_back_signal

_MISSED_SIGNAL_VARIANCE = 0.012  # signal too weak for any component, as a share of a coarse bin's noise
_SURROUND_PIXELS = 3.5

_SIGNIFICANT_ENERGY = 2.5  # detail is kept where its energy is this many times the noise's


def restore_tile(model: nn.Module, values: Array, nm: Array, noise_std: Array | None) -> tuple[Array, Array]:
    """Return `values` (row, col, band) restored, and the sigma of each."""
    parts = Decomposition(values, noise_std)
    amounts, amounts_variance = _denoised_amounts(model, parts)
    shapes = parts.bins.spread(parts.axes.T * parts.bin_std)
    maps, spectra, spectra_variance = _refitted(parts, amounts, shapes)
    restored = maps @ spectra
    missed = _MISSED_SIGNAL_VARIANCE * parts.noise.by_band * parts.bins.count / len(nm)
    # The error has three sources: the amounts, the spectra, and signal that the components miss.
    by_pixel = np.hstack([amounts_variance, maps**2, parts.noise.relative.mean(axis=1, keepdims=True)])
    variance = by_pixel @ np.vstack([shapes**2, spectra_variance, missed])
    summary = _model_summary(parts, amounts, spectra[1:])
    add_back_signal(restored, variance, values.reshape(restored.shape), parts, summary, nm)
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
    """Return the components' denoised amounts (pixel, component) and the variance of their errors.

    The network denoises the strongest. The others get the Wiener gain signal / (signal + noise).
    """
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


def _model_summary(parts: Decomposition, amounts: Array, components: Array) -> ModelSummary:
    """Summarise the model for the feature search. Contrast counts less in a component that has much."""
    std = parts.images(np.sqrt(parts.variance))
    images = parts.images(amounts)
    contrasts = (images - gaussian_filter(images, (_SURROUND_PIXELS, _SURROUND_PIXELS, 0))) / std
    contrasts /= 1 + np.mean(contrasts**2, axis=(0, 1))
    evidence = contrasts + parts.images(parts.amounts - amounts) / std
    return ModelSummary(components, contrasts, np.maximum(1 - np.mean(evidence**2, axis=(0, 1)), 0))


def _refitted(parts: Decomposition, amounts: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """Return orthonormal maps (pixel, map), their spectra at full resolution, and those spectra's variance.

    The components' `shapes` are steps, one for each bin. Regressing every channel on the clean
    amounts brings back the detail within the bins, such as a line that many pixels share.
    """
    maps, triangle = np.linalg.qr(np.column_stack([np.ones(len(amounts)), amounts]))
    signs = np.copysign(1, triangle.diagonal()).astype(np.float32)  # undo any sign that QR flipped
    maps = signs * maps.astype(np.float32)
    spectra = maps.T @ parts.centred - maps.T @ (parts.amounts - amounts) @ shapes
    spectra[0] += maps[:, 0].sum() * parts.mean
    images, (down, across) = parts.images(maps), parts.correlation
    down_gain = 1 + 2 * down * np.sum(images[1:] * images[:-1], axis=(0, 1))
    across_gain = 1 + 2 * across * np.sum(images[:, 1:] * images[:, :-1], axis=(0, 1))
    relative = (maps**2).T @ parts.noise.relative * np.maximum(down_gain * across_gain, 0.5)[:, None]
    return maps, *_smoothed(spectra, parts.bins.spread(relative) * parts.noise.by_band)


def _smoothed(spectra: Array, variance: Array) -> tuple[Array, Array]:
    """Return `spectra` (spectrum, band) denoised, and the variance of their remaining error.

    Low-pass filters exp(-(frequency * period)^4) split the spectra into octaves. Each octave is kept
    with the gain 1 - (limit / energy)^2 wherever its local energy, in noise variances, passes the limit.
    """
    bands = spectra.shape[1]
    length = fft.next_fast_len(bands, real=True)
    spectra, variance = (
        np.pad(each, [(0, 0), (0, length - bands)], "symmetric") for each in (spectra, variance)
    )
    coefficients = fft.dct(spectra.astype(np.float64))
    frequency = np.arange(length) / length
    result, error = np.zeros(spectra.shape), np.zeros(spectra.shape)
    above, kept_above = np.ones(length), np.zeros(spectra.shape)
    for period in (2**octave for octave in range(1, int(np.log2(length / 2)))):
        below = np.exp(-((frequency * period) ** 4))
        detail = fft.idct(coefficients * (above - below))
        local_variance = _averaged(variance, period)
        noise = local_variance * np.mean((above - below) ** 2)
        energy = _averaged(detail**2 / noise, 3 * period)
        # Fine octaves have many windows, and noise that passed in one would show as a spike.
        limit = max(_SIGNIFICANT_ENERGY, 0.8 * np.log(length / period))
        kept = 1 - (limit / np.maximum(energy, limit)) ** 2
        kept_above = np.maximum(kept, 0.5 * kept_above)  # a sharp feature has broader parts too
        result += kept_above * detail
        error += kept_above * local_variance * np.mean(above**2 - below**2)
        above = below
    result += fft.idct(coefficients * above)
    error += _averaged(variance, length // 8) * np.mean(above**2)
    return result[:, :bands].astype(np.float32), error[:, :bands].astype(np.float32)


def _averaged(values: Array, width: int) -> Array:
    """Average in a triangular window. The floor guards against rounding to 0 next to a huge value."""
    once = uniform_filter1d(values, width | 1, output=np.float64)
    return np.asarray(np.maximum(uniform_filter1d(once, width | 1), values.min(axis=1, keepdims=True)))
