"""The best linear estimator of a dual-disperser cube, under a Gaussian prior on small patches."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from hscube.cube import Array

PATCH = 8
# Added to the noise variance: without it a noise-free snapshot makes the inverse singular.
MODEL_VARIANCE = 1e-7
_COSINES = dct(np.eye(PATCH), axis=0, norm="ortho")  # (frequency, position)


def fit_prior(patches: Array) -> Array:
    """Return the spectral second moments (u, v, band, band) of patches (n, 8, 8, band), by cosine frequency.

    Cosines nearly decorrelate images, so 64 small matrices stand in for one that few cubes could not fill.
    """
    waves = np.einsum("ur,vc,nrcl->uvln", _COSINES, _COSINES, patches, optimize=True)
    return np.asarray(waves @ waves.swapaxes(2, 3) / len(patches))


def patch_moments(prior: Array, size: int) -> Tensor:
    """Return E[f f^T], as (pixel, band, pixel, band), of a patch of up to 8 x 8 pixels."""
    first = (PATCH - size) // 2
    cosines = _COSINES[:, first : first + size]
    basis = np.kron(cosines, cosines)
    pairs = basis[:, :, None] * basis[:, None, :]
    moments = np.tensordot(pairs, prior.reshape(-1, *prior.shape[2:]), axes=(0, 0))
    return torch.from_numpy(moments).permute(0, 2, 1, 3).contiguous()


def window(sensing: Tensor, row: int, col: int, size: int) -> Tensor:
    """Cut the (pixel, value, band) matrices of one patch out of a periodic (row, col, value, band) tile."""
    rows, cols = (row + torch.arange(size)) % sensing.shape[0], (col + torch.arange(size)) % sensing.shape[1]
    return sensing[rows][:, cols].flatten(0, 1)


def wiener_terms(moments: Tensor, sensing: Tensor, noise_std: float) -> tuple[Tensor, Tensor]:
    """Return H R H^T + sigma^2 I and H R for one patch; the estimate is g^T (first)^-1 (second)."""
    cross = (sensing @ moments.flatten(2)).flatten(0, 1)
    gram = (sensing @ torch.unflatten(cross.T, 0, moments.shape[:2])).flatten(0, 1)
    return gram + (noise_std**2 + MODEL_VARIANCE) * torch.eye(len(gram), dtype=gram.dtype), cross


class LinearEstimator:
    """f = R H^T (H R H^T + sigma^2 I)^-1 g on half-overlapping patches, blended with a taper."""

    def __init__(self, prior: Array, sensing: Array, noise_std: float, size: int = PATCH) -> None:
        """`sensing` holds each pixel's matrix over one period of the mask: (row, col, value, band)."""
        self._moments = patch_moments(prior, size)
        self._sensing = torch.from_numpy(sensing).double()
        self._noise_std, self._size = noise_std, size
        self._taper = torch.sin(torch.pi * (torch.arange(size) + 0.5) / size) ** 2
        self._gains: dict[tuple[int, int], Tensor] = {}

    def __call__(self, measured: Tensor) -> Tensor:
        """Estimate cubes (batch, row, col, band) from measurements (batch, row, col, value)."""
        size, (_, rows, cols, _) = self._size, measured.shape
        total = measured.new_zeros(*measured.shape[:3], self._sensing.shape[3])
        weight = measured.new_zeros(1, rows, cols, 1)
        for row, row_step in self._series(rows, self._sensing.shape[0]):
            for col, col_step in self._series(cols, self._sensing.shape[1]):
                seen, sums, weights = (
                    image[:, row:, col:].unfold(1, size, row_step).unfold(2, size, col_step).movedim(3, -1)
                    for image in (measured, total, weight)
                )
                sums += (seen.flatten(3).contiguous() @ self._gain(row, col)).view(sums.shape)
                weights += torch.outer(self._taper, self._taper)[..., None]
        return total.div_(weight)

    def _series(self, length: int, period: int) -> Iterator[tuple[int, int]]:
        """Yield (start, step) of runs of disjoint patches that see the same piece of mask."""
        step, last = math.lcm(period, self._size), length - self._size
        for start in range(0, min(step, last + 1), self._size // 2):
            yield start, step
        if last % (self._size // 2):
            yield last, step

    def _gain(self, row: int, col: int) -> Tensor:
        phase = row % self._sensing.shape[0], col % self._sensing.shape[1]
        if phase not in self._gains:
            sensing = window(self._sensing, *phase, self._size)
            gain = torch.linalg.solve(*wiener_terms(self._moments, sensing, self._noise_std)).float()
            taper = torch.outer(self._taper, self._taper).reshape(-1, 1)
            self._gains[phase] = (gain.unflatten(1, (len(taper), -1)) * taper).flatten(1).contiguous()
        return self._gains[phase]
