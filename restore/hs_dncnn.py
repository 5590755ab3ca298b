"""HS-DnCNN (Cheplanov et al., 2024): a 17-layer network that restores 20 adjacent channels."""

from typing import Self

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn

from hscube.cube import Array
from restore.decomposition import Decomposition

GROUP_BANDS = 20
_USUAL_ERROR_SHARE = 1 / GROUP_BANDS  # the share of the noise variance left by averaging a group
CARRIED_SHAPES = 3  # a group's level, slope and curvature


class HsDnCnn(nn.Sequential):
    """The network at its published size, 231,600 parameters. It outputs the cube, not the noise."""

    def __init__(self, sigmoid_head: bool = False) -> None:
        width = 2 * GROUP_BANDS
        convolutions = [
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            for inputs, outputs in [(GROUP_BANDS, width), *[(width, width)] * 15, (width, GROUP_BANDS)]
        ]
        _start_as_band_smoother(convolutions)
        layers: list[nn.Module] = [convolutions[0], nn.ReLU()]
        for convolution in convolutions[1:-1]:
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(convolutions[-1])
        if sigmoid_head:
            head = nn.BatchNorm2d(GROUP_BANDS)
            nn.init.constant_(head.weight, 5)  # sigmoid(5 x - 2.5) is close to x
            nn.init.constant_(head.bias, -2.5)
            layers += [head, nn.Sigmoid()]
        super().__init__(*layers)


@torch.no_grad()
def _start_as_band_smoother(convolutions: list[nn.Conv2d]) -> None:
    """Initialise the network to smooth along the bands. From random weights, a short run learns little.

    The middle layers start near the identity. The outer two pass the group's first cosine shapes,
    each as a positive and a negative channel, so that the ReLUs lose nothing.
    """
    first, *middle, last = (convolution.weight for convolution in convolutions)
    shapes = torch.tensor(dct(np.eye(GROUP_BANDS, dtype=np.float32), norm="ortho", axis=0)[:CARRIED_SHAPES])
    carried = torch.cat([shapes, -shapes])
    first.copy_(0.3 * torch.randn(len(first), 1, 3, 3) * shapes[0, :, None, None])
    first -= first.mean(dim=(2, 3), keepdim=True)
    first[: len(carried)] = 0
    first[: len(carried), :, 1, 1] = carried
    for weight in middle:
        weight *= 0.1
        weight[: len(carried)] = 0
        weight[:, :, 1, 1] += torch.eye(len(weight))
    last.zero_()
    last[:, : len(carried), 1, 1] = carried.T * torch.tensor([1.0, 0.3, 0.05]).repeat(2)


class SharedHsDnCnn(nn.Module):
    """One HS-DnCNN for every channel group and light level: it sees each group in units of its noise."""

    def __init__(self) -> None:
        super().__init__()
        self.network = HsDnCnn()

    def train(self, mode: bool = True) -> Self:
        # Keep batch norm fixed: signal-to-noise ratios span decades, so batch statistics would be erratic.
        return super().train(False)

    def forward(self, groups: Tensor, noise_std: Tensor) -> Tensor:
        """Restore `groups` (group, band, row, col), given `noise_std` (group, band, 1, 1)."""
        level = groups.mean(dim=(2, 3), keepdim=True)
        scale = 4 * noise_std.square().mean(dim=1, keepdim=True).sqrt()
        scaled = ((groups - level) / scale).contiguous(memory_format=torch.channels_last)
        restored: Tensor = level + scale * self.network(scaled)
        return restored


def restore_tile(model: nn.Module, values: Array, nm: Array, noise_std: Array | None) -> tuple[Array, Array]:
    """Return `values` (row, col, band) restored group by group, and a rough sigma of each."""
    noisy, std = filled_with_sigma(values, noise_std)
    restored, sigma = np.empty_like(noisy), np.empty_like(noisy)
    for bands in group_bands(values.shape[2]):
        group, group_std = (
            torch.from_numpy(each[..., bands]).permute(2, 0, 1)[None] for each in (noisy, std)
        )
        removed = group - model(group, group_std.square().mean(dim=(2, 3), keepdim=True).sqrt())
        # If the network removed more energy than the noise has, it removed signal too. Check the group,
        # each 5 x 5 window and each pixel, with more margin for fewer samples, and scale the change back.
        energy = (removed / group_std).square().mean(dim=1, keepdim=True)
        around = nn.functional.avg_pool2d(energy, 5, 1, 2, count_include_pad=False)
        excess = torch.stack([energy.mean().expand_as(energy) / 1.05, around / 1.3, energy / 3]).amax(0)
        share = 1 / excess.clamp(min=1)
        error = group_std * (1 - share + _USUAL_ERROR_SHARE).clamp(max=1).sqrt()
        for whole, part in ((restored, group - share * removed), (sigma, error)):
            whole[..., bands] = part[0].permute(1, 2, 0).numpy()
    return restored, sigma


def group_bands(bands: int) -> list[Array]:
    """Return each group's band numbers. The last may overlap. With under 20 bands, some are repeated."""
    starts = [*range(0, bands - GROUP_BANDS, GROUP_BANDS), max(0, bands - GROUP_BANDS)]
    return [start + np.arange(GROUP_BANDS) * min(bands, GROUP_BANDS) // GROUP_BANDS for start in starts]


def filled_with_sigma(values: Array, noise_std: Array | None) -> tuple[Array, Array]:
    """Return the cube with its gaps filled, and the sigma of each value."""
    parts = Decomposition(values, noise_std)
    std = np.sqrt(parts.noise.by_band * parts.bins.spread(parts.noise.relative))
    mean = parts.mean
    if parts.known is not None:
        measured = np.flatnonzero(parts.known.any(axis=0))
        mean = np.interp(np.arange(len(mean)), measured, mean[measured]).astype(np.float32)
    return parts.images(parts.centred + mean), parts.images(std)
