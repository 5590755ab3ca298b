"""Classical first estimates of the noise in component images, which the network then weighs and refines.

Within a small window, or among pixels of like spectrum, the components lie near a line or a plane:
one material under varying light. Each such group is taken as Gaussian, with the mean m and the
covariance C of its own noisy pixels, so that the expected noise in a pixel y is V C^-1 (y - m),
where V is the noise's covariance. This is the Wiener filter.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_PIXELS_PER_CLUSTER = 60
_MOST_CLUSTERS = 96
_SIGMAS_PER_PIXEL = 0.1  # in clustering, pixels 10 apart count as differing by one sigma
_GOLDEN_RATIO = 0.618034  # its multiples spread the first cluster centres evenly


class FirstEstimate(NamedTuple):
    """The expected noise (component, row, col), and the share of a deviation that counts as noise."""

    noise: Tensor
    removed_share: Tensor


def first_estimates(noisy: Tensor, variance: Tensor) -> list[FirstEstimate]:
    """Return the estimates from small windows, from large windows and from clusters."""
    values = noisy.flatten(1).T.double().contiguous()  # float32 would lose the noise beside a strong signal
    products = (values[:, :, None] * values[:, None, :]).flatten(1)
    moments = torch.cat([values, variance.flatten(1).T, products], dim=1)
    small = _window_estimate(noisy, variance, moments, sigma=1.3, step=2)
    large = _window_estimate(noisy, variance, moments, sigma=3.0, step=4)
    guide = noisy - (small.noise + large.noise) / 2
    return [small, large, _cluster_estimate(noisy, variance, moments, guide)]


def blurred(images: Tensor, sigma: float) -> Tensor:
    down, across = (_gaussian_windows(length, sigma) for length in images.shape[-2:])
    return down @ images @ across.T


def _gaussian_windows(length: int, sigma: float, step: int = 1) -> Tensor:
    """Return (window, position) weights: windows about `step` apart, each summing to 1."""
    centres = torch.linspace(0, length - 1, -(-length // step))
    distance = (centres[:, None] - torch.arange(length)) / sigma
    return (-0.5 * distance**2).masked_fill(distance.abs() > 3.5, -torch.inf).softmax(dim=1)


def _filters(moments: Tensor, count: int, samples: Tensor) -> Tensor:
    """Turn each group's means of y, V and y y^T into C^-1, C^-1 m and its mean V, flattened."""
    mean, variance, products = torch.split(moments, [count, count, count**2], dim=1)
    covariance = products.reshape(-1, count, count) - mean[:, :, None] * mean[:, None, :]
    # Few samples give eigenvalues below the noise's, which would remove more than is there.
    ridge = (0.15 * count / samples.reshape(-1, 1)).sqrt() * variance + 1e-12 * products.amax(1, keepdim=True)
    precision = torch.linalg.inv(covariance + torch.diag_embed(ridge))
    return torch.cat([precision, precision @ mean[:, :, None], variance[:, :, None]], dim=2).flatten(1)


def _apply_filters(filters: Tensor, noisy: Tensor, variance: Tensor) -> FirstEstimate:
    """Apply one filter to each pixel."""
    filters = filters.reshape(-1, len(noisy), len(noisy) + 2)
    pull = (filters[..., :-2] * noisy.flatten(1).T[:, None].double()).sum(dim=2) - filters[..., -2]
    pull, precision, usual_variance = (
        part.T.reshape(noisy.shape).float() for part in (pull, filters.diagonal(0, 1, 2), filters[..., -1])
    )
    # A pixel that is noisier than its group has the covariance C + extra V. Correct the diagonal for it.
    gain = variance / (1 + (variance - usual_variance).clamp(min=0) * precision)
    return FirstEstimate(gain * pull, gain * precision)


def _windowed(down: Tensor, across: Tensor, pixels: Tensor) -> Tensor:
    """Apply weights along the rows and the columns of (pixel, anything)."""
    rows = down @ pixels.reshape(down.shape[1], -1)
    return (across @ rows.reshape(len(down), across.shape[1], -1)).flatten(0, 1)


def _normalised(weights: Tensor) -> Tensor:
    weights = weights.double()
    return weights / weights.sum(dim=1, keepdim=True)


def _window_estimate(
    noisy: Tensor, variance: Tensor, moments: Tensor, sigma: float, step: int
) -> FirstEstimate:
    down, across = (_normalised(_gaussian_windows(length, sigma, step)) for length in noisy.shape[1:])
    samples = 1 / torch.outer(down.square().sum(dim=1), across.square().sum(dim=1))
    filters = _filters(_windowed(down, across, moments), len(noisy), samples)
    return _apply_filters(_windowed(_normalised(down.T), _normalised(across.T), filters), noisy, variance)


def _cluster_estimate(noisy: Tensor, variance: Tensor, moments: Tensor, guide: Tensor) -> FirstEstimate:
    """Group the pixels by soft k-means on a first estimate, `guide`, and on their position."""
    position = torch.cartesian_prod(*(torch.arange(float(length)) for length in noisy.shape[1:]))
    points = torch.cat([guide.flatten(1).T, _SIGMAS_PER_PIXEL * position], dim=1)
    clusters = min(_MOST_CLUSTERS, 1 + len(points) // _PIXELS_PER_CLUSTER)
    centres = points[(torch.arange(clusters) * _GOLDEN_RATIO % 1 * len(points)).long()]
    for _ in range(3):
        distance = torch.cdist(points, centres).square()
        nearest = distance.amin(dim=1, keepdim=True)
        membership = (2.5 * (nearest - distance) / (nearest + 1)).clamp(min=-30).softmax(dim=1)
        centres = (membership / membership.sum(dim=0)).T @ points
    shares = _normalised(membership.T)
    filters = _filters(shares @ moments, len(noisy), 1 / shares.square().sum(dim=1))
    return _apply_filters(_normalised(membership) @ filters, noisy, variance)
