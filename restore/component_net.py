"""The network of the default method: it finds the noise in principal-component images.

Every component passes through the same small U-Net, so the number of components is free. In each block
they share a pooled context, which tells the weak components where the strong ones have edges.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from restore.first_estimates import blurred, first_estimates

SIGNED_FEATURES = 7  # the first features change sign with their component
_FEATURES = 16


def features(noisy: Tensor, variance: Tensor, correlation: tuple[float, float]) -> Tensor:
    """Return the network's input (component, feature, row, col), all of order 1 at any light level.

    Feature 0 is the mean of the first estimates of the noise, which the network corrects. The factors
    only set each feature's scale, but the shipped weights were trained with them.
    """
    small, large, clustered = first_estimates(noisy, variance)
    consensus = (small.noise + large.noise + clustered.noise) / 3
    contrasts = noisy - blurred(noisy, 1.0), noisy - blurred(noisy, 3.0), noisy
    signed = [consensus, 2 * (small.noise - consensus), 2 * (large.noise - consensus)]
    signed += [1.5 * torch.asinh(each / 3) for each in contrasts]
    signed.append(torch.asinh(2 * (contrasts[0] - consensus + blurred(consensus, 1.0))) / 2)
    unsigned = [2 * each.removed_share - 1 for each in (small, large, clustered)]
    unsigned += [variance.log(), blurred(contrasts[0].square(), 2.0).add(0.1).log() / 2]
    unsigned.append(noisy.square().mean(dim=(1, 2), keepdim=True).add(0.1).log().expand_as(noisy) / 4)
    unsigned += [torch.full_like(noisy, each) for each in (4 * correlation[0], 4 * correlation[1], 1.0)]
    return torch.stack(signed + unsigned, dim=1)


def _convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def _mixed(weights: Tensor, images: Tensor) -> Tensor:
    """Return weighted sums of the images in a batch, keeping the faster channels-last memory layout."""
    last = images.permute(0, 2, 3, 1)
    return (weights @ last.flatten(1)).reshape(-1, *last.shape[1:]).permute(0, 3, 1, 2)


class _Block(nn.Module):
    """A residual block for each component, gated by a context pooled over its scene's components."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)
        self.context = nn.Sequential(_convolution(width, width), nn.ReLU(), _convolution(width, width, 1))
        self.second.weight.data *= 0.3

    def forward(self, images: Tensor, pooling: Tensor, membership: Tensor) -> Tensor:
        hidden = self.first(images).relu_()
        gate = 2 * self.context(_mixed(pooling, hidden)).sigmoid()
        result: Tensor = images + self.second(hidden * _mixed(membership, gate))
        return result


class ComponentNet(nn.Module):
    def __init__(self, width: int = 32, coarse_width: int = 48) -> None:
        super().__init__()
        self.entry = _convolution(_FEATURES, width)
        self.fine = nn.ModuleList(_Block(width) for _ in range(3))
        self.down = nn.Conv2d(width, coarse_width, 3, stride=2, padding=1)
        self.coarse = nn.ModuleList(_Block(coarse_width) for _ in range(2))
        self.up = nn.ConvTranspose2d(coarse_width, width, 2, stride=2)
        self.exit = _convolution(width, 2, 1)
        self.exit.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the noise and the log variance of its error, each (component, row, col).

        `inputs` holds the `features` of several scenes one after another, with `counts` components each.
        """
        scenes = torch.arange(len(counts))
        membership = (
            (scenes.repeat_interleave(torch.tensor(counts))[:, None] == scenes).float().to(inputs.device)
        )
        pooling = (membership / (1 + membership.cumsum(dim=0))).T  # the strongest components count most
        pooling = pooling / pooling.sum(dim=1, keepdim=True)
        images = self.fine[0](
            self.entry(inputs.contiguous(memory_format=torch.channels_last)), pooling, membership
        )
        coarse = self.down(images)
        for block in self.coarse:
            coarse = block(coarse, pooling, membership)
        images = images + self.up(coarse)[:, :, : inputs.shape[2], : inputs.shape[3]]
        for block in self.fine[1:]:
            images = block(images, pooling, membership)
        correction, log_variance = self.exit(images).float().unbind(dim=1)
        return inputs[:, 0] + correction, log_variance - 1
