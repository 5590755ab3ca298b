"""Cut a large cube into overlapping tiles, so that time and memory grow only with its size."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hscube.cube import Array

_SIDE = 90
_MARGIN = 3


class Tile(NamedTuple):
    """The pixels to read, the pixels to write, and where those lie among the ones read."""

    read: tuple[slice, ...]
    written: tuple[slice, ...]
    inner: tuple[slice, ...]


def tiles(measured: Array) -> Iterator[Tile]:
    """Cover the measured pixels of a (row, col) mask."""
    if not measured.any():
        return
    rows, cols = (np.flatnonzero(measured.any(axis=axis)) for axis in (1, 0))
    shorter = min(np.ptp(rows), np.ptp(cols)) + 1
    side = int(np.clip(_SIDE**2 / shorter, _SIDE, 3 * _SIDE))
    for spans in product(*(_spans(int(each[0]), int(each[-1]) + 1, side) for each in (rows, cols))):
        tile = Tile(*zip(*spans, strict=True))
        if measured[tile.written].any():
            yield tile


def _spans(first: int, last: int, side: int) -> Iterator[tuple[slice, slice, slice]]:
    edges = np.linspace(first, last, -(-(last - first) // side) + 1).astype(int).tolist()
    for start, stop in pairwise(edges):
        outer = max(first, start - _MARGIN)
        yield slice(outer, min(last, stop + _MARGIN)), slice(start, stop), slice(start - outer, stop - outer)
