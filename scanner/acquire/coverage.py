"""Which cells have been measured, and which of those can be trusted."""

from collections import defaultdict

import numpy as np

from hscube.cube import Array
from scanner.geometry import Grid
from scanner.store import RawScan, frame_cols


class _Cells:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._cols: dict[int, Array] = defaultdict(lambda: np.empty(0))
        self.mask = np.zeros((grid.rows, grid.cols), bool)

    def add(self, records: Array) -> None:
        for row in set(records["row"].tolist()):
            cols = frame_cols(records[records["row"] == row], self._grid)
            self._cols[row] = np.concatenate([self._cols[row], cols])
            self.mask[row] = self._grid.covered(self._cols[row])


class Coverage:
    def __init__(self, raw: RawScan) -> None:
        self._grid, self._measured = raw.header.grid, _Cells(raw.header.grid)
        self._measured.add(raw.scene)
        self.trust_only(raw.scene[raw.is_sound(raw.scene)])
        self._unjudged: list[Array] = []

    def add(self, records: Array) -> None:
        self._measured.add(records)
        self._unjudged.append(records)

    def judge(self, steady: bool) -> None:
        """Trust the frames since the last white if the new one found the light steady."""
        if steady and self._unjudged:
            self._trusted.add(np.concatenate(self._unjudged))
        self._unjudged = []

    def trust_only(self, records: Array) -> None:
        self._trusted = _Cells(self._grid)
        self._trusted.add(records)

    @property
    def measured(self) -> Array:
        return self._measured.mask

    @property
    def trusted(self) -> Array:
        return self._trusted.mask
