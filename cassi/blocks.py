"""The paper's block model: 8 x 8 pixels by all bands as one vector, in (row, col, band) order."""

import numpy as np

from cassi.aperture import BLOCK, Aperture
from cassi.camera import Camera
from hscube.cube import Array
from hscube.errors import InputError

MAX_BLOCK_VALUES = 10_000  # matrices of this size squared are multiplied and solved


def to_blocks(cube: Array, width: int = BLOCK) -> Array:
    """(row, col, band) -> (block row, block col, voxel)."""
    rows, cols, bands = cube.shape
    split = cube.reshape(rows // BLOCK, BLOCK, cols // width, width, bands)
    return split.swapaxes(1, 2).reshape(rows // BLOCK, cols // width, -1)


def from_blocks(blocks: Array) -> Array:
    rows, cols, _ = blocks.shape
    return blocks.reshape(rows, cols, BLOCK, BLOCK, -1).swapaxes(1, 2).reshape(rows * BLOCK, cols * BLOCK, -1)


def snapshot_blocks(camera: Camera, snapshots: Array) -> Array:
    """(shot, row, col, colour) -> (block row, block col, value), in the order of H's rows."""
    by_pixel = np.moveaxis(snapshots, 0, 2).reshape(*snapshots.shape[1:3], -1)
    return to_blocks(by_pixel, camera.frame_width(BLOCK))


def check_block_size(camera: Camera, shots: int) -> None:
    """Refuse a camera that measures more of one block than the dictionary methods can handle."""
    if (values := shots * BLOCK * camera.frame_width(BLOCK) * camera.colours) > MAX_BLOCK_VALUES:
        raise InputError(
            f"{shots} shots behind a {camera.system} disperser give {values:,} values a block, and the limit "
            f"is {MAX_BLOCK_VALUES:,}. Use fewer shots, colours or bands, or a smaller step."
        )


def block_matrices(camera: Camera, aperture: Aperture) -> Array:
    """Return the diagonal blocks of H: (phase, group, value, voxel).

    H maps a block's voxels to its measured values. A mask whose period is several blocks wide has
    one H for each block, called a phase. A group is a set of voxels that mix only with each other:
    one pixel behind two dispersers, and one row of the block behind a single disperser.
    """
    period = aperture.period(camera)
    shots, _, cols, bands = period.shape
    pixels = camera.pixel_matrices(period).reshape(BLOCK, cols // BLOCK, BLOCK, -1, bands).swapaxes(0, 1)
    if camera.system == "dual":
        return pixels.reshape(-1, BLOCK * BLOCK, shots * camera.colours, bands)
    rows = np.zeros((*pixels.shape[:2], camera.frame_width(BLOCK), pixels.shape[3], BLOCK, bands), np.float32)
    col, band = np.indices((BLOCK, bands))
    rows[:, :, col + camera.step * band, :, col, band] = pixels.transpose(2, 4, 0, 1, 3)
    return rows.reshape(len(rows), BLOCK, -1, BLOCK * bands)


def sense(matrices: Array, vectors: Array) -> Array:
    """Return H V, for one phase's matrices (group, value, voxel) and V (voxel, column)."""
    groups, _, voxels = matrices.shape
    return np.asarray(matrices @ vectors.reshape(groups, voxels, -1)).reshape(-1, vectors.shape[1])
