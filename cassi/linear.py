"""The linear (Wiener) estimator of a cube f from its snapshots g = H f + noise.

With R = E[f f^T] learned from small patches, it is f = R H^T (H R H^T + sigma^2 I)^-1 g. `LinearEstimator`
serves two dispersers; `estimate_blocks` and `estimate_frame` serve one, which smears pixels together.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import fft
from scipy.fft import dct
from scipy.sparse.linalg import LinearOperator, lsqr
from torch import Tensor

from cassi.aperture import BLOCK, Aperture
from cassi.blocks import block_matrices, from_blocks, snapshot_blocks, to_blocks
from cassi.camera import Camera
from hscube.cube import Array

PATCH = 8
# Added to the noise variance: without it a noise-free snapshot makes the inverse singular.
MODEL_VARIANCE = 1e-7
_COSINES = dct(np.eye(PATCH), axis=0, norm="ortho")  # (frequency, position)

_LSQR_ITERATIONS = 150


def fit_prior(patches: Array) -> Array:
    """Return the spectral second moments (u, v, band, band) of patches (n, 8, 8, band), by cosine frequency.

    The cosine transform nearly decorrelates images, so R is taken as 64 small matrices, one for each
    frequency. A few training cubes would not be enough to estimate the full matrix.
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
    """The estimator behind two dispersers. It works on half-overlapping patches, blended with a taper."""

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


def isolate_blocks(cube: Array, width: int) -> Array:
    """(row, col, band) -> (column of blocks, row, col, band)."""
    return np.array(np.split(cube, cube.shape[1] // width, axis=1))


def join_blocks(snapshots: Array) -> Array:
    """Lay the snapshots (column of blocks, shot, row, col, colour) side by side."""
    return np.concatenate(list(snapshots), axis=2)


def estimate_blocks(
    prior: Array, camera: Camera, aperture: Aperture, measured: Array, noise_std: float
) -> Array:
    """The idealised case, in which each block has a stretch of the detector to itself."""
    moments = patch_moments(prior, BLOCK).view(BLOCK, BLOCK * camera.bands, BLOCK, -1)
    sensing = torch.from_numpy(block_matrices(camera, aperture)[0]).double()
    gain = torch.linalg.solve(*wiener_terms(moments, sensing, noise_std)).float().numpy()
    return from_blocks(snapshot_blocks(camera, measured) @ gain)


def estimate_frame(prior: Array, camera: Camera, code: Array, measured: Array, noise_std: float) -> Array:
    """The real case, in which blocks overlap on the detector: damped least squares in z = R^(-1/2) f."""
    _, rows, cols, bands = code.shape
    variances, axes = np.linalg.eigh(prior)
    root = (axes * np.sqrt(variances.clip(0))[..., None, :]).astype(np.float32)
    padding = (0, -rows % BLOCK), (0, -cols % BLOCK), (0, 0)
    grid = -(-rows // BLOCK), -(-cols // BLOCK)

    def to_cube(z: Array) -> Array:
        waves = z.astype(np.float32).reshape(BLOCK, BLOCK, -1, bands) @ root.mT
        blocks = np.moveaxis(fft.idctn(waves, axes=(0, 1), norm="ortho"), 2, 0)
        return from_blocks(blocks.reshape(*grid, -1))[:rows, :cols]

    def from_snapshots(values: Array) -> Array:
        cube = camera.adjoint(code, values.astype(np.float32).reshape(measured.shape))
        blocks = np.moveaxis(to_blocks(np.pad(cube, padding)).reshape(-1, BLOCK, BLOCK, bands), 0, 2)
        return np.ravel(fft.dctn(blocks, axes=(0, 1), norm="ortho") @ root)

    shape = measured.size, grid[0] * grid[1] * BLOCK**2 * bands
    operator = LinearOperator(
        shape, lambda z: camera.forward(code, to_cube(z)).ravel(), from_snapshots, dtype=np.float32
    )
    return to_cube(lsqr(operator, measured.ravel(), damp=noise_std, iter_lim=_LSQR_ITERATIONS)[0])
