"""Apply both repairs, a part of the cube at a time. A sound cube is passed on as it is, without a copy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from hscube.cube import Array
from restore.defects.stripes import find_stripes
from restore.defects.stuck_values import replacements

_FEWEST_BANDS, _FEWEST_PIXELS_A_SIDE = 12, 8  # with fewer, the others say too little about each one
_MOST_COLS, _MOST_VALUES = 256, 12_000_000  # at once


@dataclass
class Repair:
    """The repaired values, and the variance that each repair leaves at an index into them."""

    values: Array
    doubts: list[tuple[tuple[slice | Array, ...], Array]] = field(default_factory=list)

    def widen(self, sigma: Array) -> None:
        for index, variance in self.doubts:
            sigma[index] = np.sqrt(sigma[index] ** 2 + variance)


def repaired(values: Array) -> Repair:
    """Return float32 (row, col, band) without stuck values and column stripes. Gaps stay NaN."""
    repair = Repair(values)
    rows, cols, bands = values.shape
    if bands < _FEWEST_BANDS or min(rows, cols) < _FEWEST_PIXELS_A_SIDE:
        return repair

    def writable() -> Array:
        if repair.values is values:
            repair.values = values.copy()
        return repair.values

    for across in _spans(cols, _MOST_COLS):
        width = across.stop - across.start
        for down in _spans(rows, max(_MOST_VALUES // (width * bands), 32)):
            for _ in range(2):  # where they are dense, some show only once their neighbours are gone
                if not (found := replacements(repair.values[down, across])):
                    break
                places = found.places[0] + down.start, found.places[1] + across.start, found.places[2]
                writable()[places] = found.values
                repair.doubts.append((places, found.sigma**2))
        if stripes := find_stripes(repair.values[:, across]):
            writable()[:, across] -= stripes.offsets
            repair.doubts.append(((slice(None), across), stripes.variance))
    return repair


def _spans(length: int, longest: int) -> Iterator[slice]:
    edges = np.linspace(0, length, -(-length // longest) + 1).astype(int).tolist()
    return (slice(start, stop) for start, stop in pairwise(edges))
