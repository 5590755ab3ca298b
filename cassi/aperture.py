"""Masks as a small repeating tile, and the two kinds that need no training."""

from dataclasses import dataclass

import numpy as np

from cassi.camera import Camera
from hscube.cube import Array
from hscube.errors import InputError

BLOCK = 8  # the side of the paper's blocks


@dataclass(frozen=True)
class Aperture:
    """A tile (shot, row, col) that repeats over the mask.

    With `per_block`, the paper's layout, every block of the scene sees the whole tile. That cannot be
    built: neighbouring blocks share mask cells behind two dispersers, and detector pixels behind one.
    """

    tile: Array
    per_block: bool = False

    @property
    def shots(self) -> int:
        return len(self.tile)

    @property
    def layout(self) -> str:
        return "per-block" if self.per_block else f"period-{self.tile.shape[2]}"

    def mask(self, camera: Camera, rows: int, cols: int) -> Array:
        """Return the physical masks (shot, row, col) for a scene of this size."""
        if self.per_block:
            raise InputError("No physical mask gives the per-block layout. Design with --layout period-32.")
        return _repeated(self.tile, rows, camera.mask_width(cols))

    def period(self, camera: Camera) -> Array:
        """Return the part of the code (shot, row, col, band) that repeats."""
        if self.per_block:
            return camera.code(self.tile, BLOCK)
        rows, cols = self.tile.shape[1:]
        return camera.code(self.mask(camera, rows, cols), cols)

    def code(self, camera: Camera, rows: int, cols: int) -> Array:
        """Return what the mask passes of each voxel: (shot, row, col, band)."""
        return _repeated(self.period(camera), rows, cols)


def _repeated(tile: Array, rows: int, cols: int) -> Array:
    return tile.take(np.arange(cols), axis=2, mode="wrap").take(np.arange(rows), axis=1, mode="wrap")


def random_aperture(camera: Camera, shots: int, layout: str, rng: np.random.Generator) -> Aperture:
    """Independent bits, half of them open. `layout` is per-block or period-N."""
    per_block = layout == "per-block"
    width = camera.mask_width(BLOCK) if per_block else int(layout.removeprefix("period-"))
    return Aperture(rng.integers(2, size=(shots, BLOCK, width), dtype=np.uint8), per_block)


def blue_noise(like: Aperture, rng: np.random.Generator, sweeps: int = 4) -> Aperture:
    """Open each cell in exactly one shot, spread evenly (Correa, Arguello and Arce, 2016)."""
    tile = np.zeros_like(like.tile)
    down, across = (np.minimum(np.arange(size), size - np.arange(size)) for size in tile.shape[1:])
    nearness = np.exp(-(down[:, None] ** 2 + across**2) / 2)
    for _ in range(sweeps):
        for row, col in rng.permutation(np.argwhere(nearness >= 0)):
            tile[:, row, col] = 0
            crowding = (tile * np.roll(nearness, (row, col), axis=(0, 1))).sum(axis=(1, 2))
            tile[np.argmin(crowding + 1e-9 * rng.random(len(tile))), row, col] = 1
    return Aperture(tile, like.per_block)
