"""The refiner: a network whose learned steps alternate with exact steps towards the measurements.

Nearby pixels are mixtures of a few spectra, but look through different parts of the mask. Each stage
finds a few guide images G and fits the cube to them in small windows, f = G (G^T G + ridge)^-1 G^T f,
which pools those pixels' views. It then corrects each pixel by its own measurements, f += K (g - H f).
The network learns how to choose guides and weights, not the spectra, so a few training cubes are enough.
No layer that sees brightness has a bias, so a scene twice as bright gives twice the result.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hscube.training.loop import mixed_precision

PERIOD = (4, 32)  # the mask's (rows, cols). With 32 columns, no two of a pixel's 31 bands share a cell.
_CELL = 4  # regression windows are 3 x 3 cells of this many pixels a side
_FEATURES = 20
_GUIDES = 6
_STAGES = 5
_VECTOR_WIDTH = 16  # components are padded to a multiple of this, which vector units handle faster


def _to_cells(image: Tensor) -> Tensor:
    """(batch, row, col, channel) -> (batch, cell row, cell col, pixel, channel), pixels in 2 x 2 groups."""
    batch, rows, cols, channels = image.shape
    split = image.reshape(batch, rows // _CELL, 2, 2, cols // _CELL, 2, 2, channels)
    return split.permute(0, 1, 4, 2, 5, 3, 6, 7).flatten(3, 6)


def _from_cells(cells: Tensor) -> Tensor:
    split = torch.unflatten(cells, 3, (2, 2, 2, 2)).permute(0, 1, 3, 5, 2, 4, 6, 7)
    return split.flatten(4, 6).flatten(1, 3)


def _innovation(cube: Tensor, measured: Tensor, sensing: Tensor, gains: Tensor) -> Tensor:
    """Return K (g - H f), where H and K depend on each pixel's phase: its place in the mask's period."""
    residual = torch.baddbmm(measured, _by_phase(cube), sensing.mT, alpha=-1)
    return (residual @ gains).transpose(0, 1).contiguous().view(cube.shape)


def _by_phase(cells: Tensor) -> Tensor:
    return cells.reshape(-1, PERIOD[0] * PERIOD[1], cells.shape[-1]).transpose(0, 1)


def _pool(cells: Tensor) -> Tensor:
    """Blur (batch, cell row, cell col, a, b) over neighbouring cells."""
    planes = cells.flatten(3).permute(0, 3, 1, 2)
    taps = torch.tensor([0.25, 0.5, 0.25], device=cells.device)
    kernel = torch.outer(taps, taps).expand(planes.shape[1], 1, 3, 3)
    blurred = functional.conv2d(planes, kernel, padding=1, groups=planes.shape[1])
    return blurred.permute(0, 2, 3, 1).reshape(cells.shape)


def _inverse_gram(guides: Tensor, ridge: Tensor, noise_std: float) -> Tensor:
    """Return (G^T G + ridge)^-1 of each window; the ridge grows with brightness and with noise."""
    gram = _pool(guides.mT @ guides)
    energy = gram.diagonal(dim1=-2, dim2=-1).sum(-1, keepdim=True)
    damping = (ridge[0] + 1e-5) * energy + ridge[1] * noise_std**2 + 1e-12
    return torch.as_tensor(torch.linalg.inv(gram + torch.diag_embed(damping)))


class _Stage(nn.Module):
    def __init__(self, spread: Tensor) -> None:
        super().__init__()
        components, width = len(spread), 4 * _FEATURES
        self.read_cube = nn.Parameter(0.08 * torch.randn(components, _FEATURES))
        self.read_innovation = nn.Parameter(0.08 * torch.randn(components, _FEATURES))
        self.read_noise = nn.Parameter(torch.randn(_FEATURES))
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.correction = nn.Parameter(torch.zeros(_FEATURES, components))
        self.learned_guides = nn.Parameter(torch.zeros(_FEATURES, _GUIDES))
        self.spectral_guides = nn.Parameter(torch.eye(components, _GUIDES))
        self.smoothing = nn.Linear(_FEATURES, components)
        self.trust = nn.Linear(_FEATURES, 1)
        self.log_ridge = nn.Parameter(torch.tensor([-7.0, -2.0]).repeat_interleave(_GUIDES))
        self.momentum = nn.Parameter(torch.ones(components))
        self.error_shape = nn.Parameter(torch.eye(components))
        self.log_error_spread = nn.Parameter((0.02 * (spread / spread[0]) ** 0.4).log())

    def gains(self, sensing: Tensor, noise_std: float) -> Tensor:
        """Return K = P H^T (H P H^T + sigma^2 I)^-1 as (phase, value, component). P is learned."""
        root = (self.log_error_spread.exp()[:, None] * self.error_shape).double()
        seen = sensing.double() @ root
        noise = (noise_std**2 + 1e-9) * torch.eye(sensing.shape[1], device=sensing.device)
        return torch.as_tensor(torch.linalg.inv(seen @ seen.mT + noise) @ seen @ root.T).float()

    def update_features(self, features: Tensor) -> Tensor:
        """Convolve at half resolution, where a 3 x 3 kernel reaches twice as far."""
        grouped = torch.unflatten(features, 3, (2, 2, 4)).flatten(5).transpose(2, 3)
        planes = grouped.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
        change: Tensor = self.second(self.first(planes).relu_())
        change = change.permute(0, 2, 3, 1).reshape(grouped.shape).transpose(2, 3)
        return features + change.reshape(features.shape)


class Refiner(nn.Module):
    """Improves a first estimate. It works on the principal components of the spectra."""

    axes: Tensor
    scale: Tensor

    def __init__(self, spectral_moments: Tensor) -> None:
        super().__init__()
        variances, axes = torch.linalg.eigh(spectral_moments)
        padding = (0, -len(axes) % _VECTOR_WIDTH)
        floor = 1e-6 * float(variances[-1])
        spread = functional.pad(variances.flip(0), padding).clamp(min=floor).sqrt().float()
        self.register_buffer("axes", functional.pad(axes.flip(1).float(), padding))
        # Half-way to whitening: faint components are seen, but their noise does not swamp the rest.
        self.register_buffer("scale", (spread[0] / spread).sqrt().clamp(max=10))
        self.stages = nn.ModuleList(_Stage(spread) for _ in range(_STAGES))
        nn.utils.convert_conv2d_weight_memory_format(self, torch.channels_last)

    def forward(self, first: Tensor, measured: Tensor, sensing: Tensor, noise_std: float) -> Tensor:
        """Refine `first` (batch, row, col, band), of whole mask periods, given `measured` (..., value).

        `sensing` is one period's matrices (row, col, value, band).
        """
        sensing = _to_cells((sensing @ self.axes).flatten(2)[None]).view(
            -1, sensing.shape[2], len(self.scale)
        )
        cube, measured = _to_cells(first @ self.axes), _by_phase(_to_cells(measured)).contiguous()
        features, innovation = cube.new_zeros(()), torch.zeros_like(cube)
        coverage = _pool(torch.ones_like(cube[:1, ..., :1, :1]))  # less than 1 at the frame's edge
        for stage in self.stages:
            assert isinstance(stage, _Stage)
            with mixed_precision(cube.device):
                seen = cube @ (self.scale[:, None] * stage.read_cube)
                seen = seen + innovation @ (20 * stage.read_innovation)
                features = stage.update_features(
                    features + seen + (noise_std * stage.read_noise).to(seen.dtype)
                )
                correction = features @ (0.05 * stage.correction)
            steering = features.float()
            directions = steering * (4 * (steering.square().sum(-1, keepdim=True) + 1e-12).rsqrt())
            cube = cube + correction
            guides = cube @ stage.spectral_guides + steering @ (0.2 * stage.learned_guides)
            inverse = _inverse_gram(guides, stage.log_ridge.view(2, -1).exp(), noise_std)
            moments = guides.mT @ cube + (guides.mT @ innovation) * stage.momentum
            fitted = guides @ (_pool(inverse @ _pool(moments)) / coverage)
            cube = cube.lerp(fitted, stage.smoothing(directions).sigmoid())
            innovation = _innovation(cube, measured, sensing, stage.gains(sensing, noise_std))
            cube = cube.addcmul(innovation, 2 * stage.trust(directions).sigmoid())
        return _from_cells(cube) @ self.axes.T
