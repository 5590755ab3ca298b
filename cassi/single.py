"""The linear estimator behind a single disperser, which smears neighbouring pixels together."""

import numpy as np
import torch
from scipy import fft
from scipy.sparse.linalg import LinearOperator, lsqr

from cassi.aperture import BLOCK, Aperture
from cassi.blocks import block_matrices, from_blocks, snapshot_blocks, to_blocks
from cassi.camera import Camera
from cassi.linear import patch_moments, wiener_terms
from hscube.cube import Array

_ITERATIONS = 150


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
    """The same over a real detector, with blocks independent: least squares in z, where f = R^(1/2) z."""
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
    return to_cube(lsqr(operator, measured.ravel(), damp=noise_std, iter_lim=_ITERATIONS)[0])
