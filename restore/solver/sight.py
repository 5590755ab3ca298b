"""The forward model: what each frame sees of a scene in each band, with its direction, beam and smear.

A scene is held as the coefficients of cosines over a window, because a beam then only multiplies each
coefficient, and a band's magnification only moves the places where the cosines are read.
Lengths are in cells: about the distance from one frame to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import block_diag, csr_array
from scipy.special import j1
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from hscube.cube import Array
from restore.solver.frames import Frames

_SHARE_OF_NYQUIST = 0.85  # of the nodes; a cubic spline cannot carry finer waves
_MOMENTS = np.linspace(-0.8, 0.8, 5)  # the middles of five equal parts of an exposure from -1 to 1


@dataclass(frozen=True)
class Window:
    """A rectangle of the field, with the cosines that are orthonormal over it."""

    corner: tuple[float, float]
    cells: tuple[int, int]
    nodes_per_cell: int = 2

    def frequencies(self, axis: int) -> Array:
        """In cycles per cell."""
        count = int(_SHARE_OF_NYQUIST * self.nodes_per_cell * self.cells[axis])
        return np.arange(count, dtype=np.float32) / (2 * self.cells[axis])

    @cached_property
    def radial_frequencies(self) -> Array:
        down, across = self.frequencies(0)[:, None], self.frequencies(1)
        return np.asarray(np.hypot(down, across))

    def cosines(self, axis: int, places: Array) -> Array:
        """Return (..., place, frequency)."""
        frequencies = self.frequencies(axis)
        phases = (2 * np.pi * (places - self.corner[axis])).astype(np.float32)[..., None] * frequencies
        return np.asarray(np.cos(phases) * np.sqrt((1 + np.sign(frequencies)) / self.cells[axis]))

    def places(self, axis: int, per_cell: int) -> Array:
        return np.asarray(self.corner[axis] + (np.arange(per_cell * self.cells[axis]) + 0.5) / per_cell)

    def read(self, scene: Array, down: Array, across: Array) -> Array:
        """Return the values of (..., frequency, frequency) coefficients on a grid of places."""
        return np.asarray(self.cosines(0, down) @ scene @ self.cosines(1, across).T)

    def coefficients(self, images: Array) -> Array:
        """Return the coefficients of (..., node, node) images."""
        down, across = (self.cosines(axis, self.places(axis, self.nodes_per_cell)) for axis in (0, 1))
        return np.asarray(down.T @ images @ across / self.nodes_per_cell**2)

    def beam(self, diameters: Array | float) -> Array:
        """Return (..., frequency, frequency): the gain of a uniform disc, 2 J1(x) / x with x = pi f d."""
        samples = np.linspace(0, self.radial_frequencies.max(), 1024)
        phases = np.maximum(np.pi * np.multiply.outer(diameters, samples), 1e-6)
        nearest = np.rint(self.radial_frequencies / samples[1]).astype(int)
        return np.asarray((2 * j1(phases) / phases).astype(np.float32).take(nearest, axis=-1))

    def gaussian(self, width: float) -> Array:
        """Return the gain of a Gaussian blur. The floor keeps out subnormal numbers, which are slow."""
        return np.asarray(np.exp(-np.minimum(2 * (np.pi * width * self.radial_frequencies) ** 2, 20)))


def tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


class _Sparse(NamedTuple):
    """A matrix in compressed rows. Torch's own sparse type is still in beta, and warns of it."""

    weights: Tensor
    columns: Tensor
    starts: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> _Sparse:
        return cls(
            tensor(matrix.data), *(torch.from_numpy(each).int() for each in (matrix.indices, matrix.indptr))
        )

    def times(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self.columns,
            dense.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )


class Sight(NamedTuple):
    """The linear operator from scenes (window, band, frequency, frequency) to frames (frame, band).

    Each band is blurred by its beam and read on one grid of nodes, magnified as that band is. A frame is
    then the mean, along its path, of the cubic spline through the nodes.
    """

    beams: Tensor  # (window, band, frequency, frequency)
    down: Tensor  # (window, band, node, frequency)
    across: Tensor
    sampling: _Sparse  # (frame, node)
    spreading: _Sparse  # its transpose

    @classmethod
    def of(cls, frames: Frames, window: Window) -> Sight:
        start, middle, end = np.moveaxis(frames.paths * window.nodes_per_cell, 1, 0)[:, :, None]
        moments = _MOMENTS[:, None]
        along = middle + (end - start) / 2 * moments + ((start + end) / 2 - middle) * moments**2
        first = np.floor(along.min(axis=(0, 1))) - 1
        nodes = (np.floor(along.max(axis=(0, 1))) + 3 - first).astype(int).tolist()
        sampling = _spline_means(along - first, nodes)
        # A cubic B-spline damps a wave of f cycles a node by sinc(f)^4, which is made up for here.
        down, across = (
            window.cosines(
                axis, np.outer(frames.magnification, (first[axis] + np.arange(count)) / window.nodes_per_cell)
            )
            / np.sinc(window.frequencies(axis) / window.nodes_per_cell) ** 4
            for axis, count in enumerate(nodes)
        )
        beams = window.beam(frames.beams)
        return cls(
            tensor(beams)[None],
            tensor(down)[None],
            tensor(across)[None],
            _Sparse.of(sampling),
            _Sparse.of(sampling.T.tocsr()),
        )

    @classmethod
    def joined(cls, sights: Sequence[Sight]) -> Sight:
        """Return one operator for windows of one size. Their frames follow each other."""
        rows, cols = max(each.down.shape[2] for each in sights), max(each.across.shape[2] for each in sights)
        blocks = []
        for each in sights:
            weights, nodes, starts = (part.numpy() for part in each.sampling)
            row, col = np.divmod(nodes, each.across.shape[2])
            blocks.append(csr_array((weights, row * cols + col, starts), (len(starts) - 1, rows * cols)))
        sampling = block_diag(blocks, "csr")
        return cls(
            torch.cat([each.beams for each in sights]),
            torch.cat([pad(each.down, (0, 0, 0, rows - each.down.shape[2])) for each in sights]),
            torch.cat([pad(each.across, (0, 0, 0, cols - each.across.shape[2])) for each in sights]),
            _Sparse.of(sampling),
            _Sparse.of(sampling.T.tocsr()),
        )

    def __call__(self, scenes: Tensor) -> Tensor:
        nodes = self.down @ (scenes * self.beams) @ self.across.mT
        return self.sampling.times(nodes.flatten(2).mT.flatten(0, 1))

    def adjoint(self, frames: Tensor) -> Tensor:
        windows, bands, rows = self.down.shape[:3]
        spread = self.spreading.times(frames).view(windows, -1, bands)
        nodes = spread.mT.contiguous().view(windows, bands, rows, -1)
        return self.down.mT @ (nodes @ self.across) * self.beams


def _spline_means(places: Array, nodes: list[int]) -> csr_array:
    """Return (frame, node) weights: the mean over (frame, moment, 2) places of the cubic B-spline's."""
    below = np.floor(places).astype(np.int32)
    taps = np.arange(-1, 3, dtype=np.int32)
    distance = np.abs((places - below).astype(np.float32)[..., None] - taps.astype(np.float32))
    spline = ((2 - distance) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    weights = spline[:, :, 0, :, None] * spline[:, :, 1, None, :] / places.shape[1]
    rows, cols = (below[:, :, axis, None] + taps for axis in (0, 1))
    columns = rows[..., None] * nodes[1] + cols[..., None, :]
    starts = np.arange(len(places) + 1, dtype=np.int32) * weights[0].size
    matrix = csr_array((weights.ravel(), columns.ravel(), starts), (len(places), nodes[0] * nodes[1]))
    matrix.sum_duplicates()
    return matrix
