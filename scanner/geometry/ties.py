"""Tie lines: columns along which a scan crosses its own rows again, so that it can check itself.

One line opens the scan, and so records which scene it is of. The closing lines include that one.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from hscube.cube import Array
from scanner.geometry.grid import Grid
from scanner.geometry.motion import MotionLimits, move_seconds
from scanner.geometry.path import Stretch, SweepPlanner, stop_angles
from scanner.geometry.risley import Risley
from scanner.models import StoredPointing

_TIME_SHARE = 0.07  # of a scan; the estimate may be an eighth too low, and they still take under 8%
_LEAST_S = 1.0  # a small scan gets more than that share, or its check would show next to nothing
# Broad bands need little light. A stop's time goes mostly on moving, and a step scan has more to lose.
_SWEPT_MS, _STEPPED_MS, _EXPOSURE_SHARE = 10.0, 20.0, 0.2
_SHORTEST_INTERVAL_S = 0.3  # between a row's crossings; no cloud's edge is quicker
_ENOUGH_CROSSINGS, _ENOUGH_LINES = 300, 4
_FEWEST_CELLS, _FEWEST_SWEPT_ROWS = 2, 6
_OFF_CENTRE = 0.2  # of the spacing; the prisms are slow near the axis, so a middle line passes beside it
_DETOUR_S, _STARTING_S, _COMMAND_S = 0.2, 0.06, 0.01


def transposed(grid: Grid, pointing: StoredPointing) -> tuple[Grid, Risley]:
    """Return the same cells and prisms seen in the mirror (u, v) -> (-v, -u), in which columns are rows."""
    (u_deg, v_deg), (first_deg, second_deg) = grid.centre_deg, pointing.zero_deg
    columns = Grid(
        rows=grid.cols,
        cols=grid.rows,
        pitch_deg=grid.pitch_deg,
        centre_deg=(-v_deg, -u_deg),
        reach_deg=grid.reach_deg,
    )
    mirror = {"zero_deg": (-90 - first_deg, -90 - second_deg), "mirrored": not pointing.mirrored}
    return columns, Risley(pointing.model_copy(update=mirror))


@dataclass(frozen=True)
class TieLines:
    """Each line is a (cell, 2) array of rows and columns, in the order of travel."""

    opening: Array
    closing: list[Array]
    swept: bool
    exposure_ms: float
    seconds: float  # of all of them


def as_stretch(line: Array) -> Stretch:
    """Return a line as a stretch of the transposed grid."""
    return Stretch(int(line[0, 1]), int(line[0, 0]), int(line[-1, 0]))


@dataclass(frozen=True)
class TiePlanner:
    grid: Grid
    pointing: StoredPointing
    limits: MotionLimits
    longest_exposure_ms: float
    stale_frames: int
    can_sweep: bool

    @property
    def _exposure_ms(self) -> float:
        usual_ms = min(self.longest_exposure_ms, _SWEPT_MS if self.can_sweep else _STEPPED_MS)
        return max(usual_ms, round(_EXPOSURE_SHARE * self.longest_exposure_ms))

    def plan(self, scan_s: float, measuring_s: float) -> TieLines:
        """Return as many lines as are of use and fit into their share of a scan, whites included."""
        grid, budget_s = self.grid, max(_TIME_SHARE / (1 - _TIME_SHARE) * scan_s, _LEAST_S)
        useful = min(
            round(measuring_s / grid.rows / _SHORTEST_INTERVAL_S),
            max(ceil(_ENOUGH_CROSSINGS / grid.rows), _ENOUGH_LINES),
            grid.cols // 3,
        )
        swept = self.can_sweep and grid.rows >= _FEWEST_SWEPT_ROWS
        count = max(useful, 1)
        while (lines := self._lines(count, grid.rows, swept)).seconds > budget_s and count > 1:
            count = max(min(count - 1, int((count + 1) * budget_s / lines.seconds)), 1)
        cells = grid.rows
        while lines.seconds > budget_s and cells > _FEWEST_CELLS:  # even one whole line takes too long
            cells = max(int(0.7 * cells), _FEWEST_CELLS)
            lines = min(lines, self._lines(1, cells, swept=False), key=lambda each: each.seconds)
        return lines

    def _lines(self, count: int, cells: int, swept: bool) -> TieLines:
        grid = self.grid
        cols = (np.arange(count) + 0.5 - _OFF_CENTRE * (count % 2)) * grid.cols // count
        rows = np.unique((np.arange(cells) + 0.5) * grid.rows // cells).astype(int)
        upward = [np.array([(row, col) for row in rows[::-1]], int) for col in cols]
        upward = [line[grid.reachable[line[:, 0], line[:, 1]]] for line in upward]
        # The first row starts at the upper left, and the last ends on the side that its direction gives.
        across = upward[::-1] if grid.rows % 2 else upward
        closing = [line[::-1] if index % 2 else line for index, line in enumerate(across)]
        seconds = _DETOUR_S + sum(self._seconds(each, swept) for each in ([upward[0]], closing))
        return TieLines(upward[0], closing, swept, self._exposure_ms, seconds)

    def _seconds(self, lines: list[Array], swept: bool) -> float:
        exposure_s = self._exposure_ms / 1000
        if swept:
            planner = SweepPlanner(*transposed(self.grid, self.pointing), self.limits, exposure_s)
            path = planner.path([as_stretch(line) for line in lines], (0.0, 0.0))
            return path.timeline.duration_s + _STARTING_S
        rows, cols = np.concatenate(lines).T
        stops = np.unwrap(stop_angles(self.grid, Risley(self.pointing))[rows, cols], period=360, axis=0)
        moves_s = move_seconds(np.abs(np.diff(stops, axis=0)).max(axis=1), self.limits)
        return float(moves_s.sum() + len(rows) * (_COMMAND_S + (1 + self.stale_frames / 2) * exposure_s))
