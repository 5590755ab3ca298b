"""The prisms' paths over a grid: stops for a step scan, and rows without stops for a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.geometry.grid import Grid
from scanner.geometry.legs import cut_into_legs, in_steps
from scanner.geometry.motion import MotionLimits, Timeline
from scanner.geometry.risley import Risley, nearest_turn

_EASY_LEG_S = 0.01  # Grbl reads legs this long with time to spare, which it needs to refill its queue
# Of the beam. A longer straight move of the prisms bows away from the row, and moves the beam unevenly.
_LONGEST_LEG_DEG, _LONGEST_FAST_LEG_DEG = 0.25, 0.75
_SHORTEST_LEG_DEG = 0.05  # of the beam; shorter legs are a few steps long, and zigzag
_RUN_UP_LEGS, _RUN_UP_LEG_DEG, _RUN_UP_LEG_S = 4, 1.5, 0.008
RUN_UP_S = _RUN_UP_LEGS * _RUN_UP_LEG_S
_LONGEST_STRIDE = 1.3  # pixels a frame; more would save little time, and come close to `WIDEST_GAP`
_HURRIED_SHARES = (0.6, 0.75)  # of the prisms' top speed; the stride grows from one to the other
_STILL_AT_A_TURN_S = 0.005  # so near a stop, the beam has not yet left its row


def stop_angles(grid: Grid, risley: Risley) -> Array:
    """Return each cell's angles modulo 360, (row, col, 2).

    One solution serves all, so an uncalibrated rig gives a bent picture and not a torn one.
    """
    return risley.angles(grid.directions_deg)


class Stretch(NamedTuple):
    """Adjacent cells of one row, in the order of travel."""

    row: int
    first_col: int
    last_col: int


def stretches(cells: Array) -> list[Stretch]:
    """Return the runs of marked cells in serpentine order."""
    found = []
    for row in np.flatnonzero(cells.any(axis=1)).tolist():
        edges = np.flatnonzero(np.diff(cells[row], prepend=False, append=False)).reshape(-1, 2) - [0, 1]
        found += [Stretch(row, *ends) for ends in (edges[::-1, ::-1] if row % 2 else edges).tolist()]
    return found


def _run_up(angles_deg: Array) -> Array:
    """Return corners that lead up to a row from the side, so that no position is passed twice.

    Grbl runs a stream's first legs before it has read the rest, so their timing cannot be foreseen.
    """
    side = np.eye(2)[np.abs(angles_deg[1] - angles_deg[0]).argmin()]
    return np.asarray(angles_deg[0] - np.arange(_RUN_UP_LEGS, 0, -1)[:, None] * _RUN_UP_LEG_DEG * side)


@dataclass(frozen=True)
class SweepPath:
    timeline: Timeline
    rows: Array  # (stretch,)
    spans_s: Array  # (stretch, 2): a frame whose middle falls in a span lies on that stretch's row

    @property
    def segments(self) -> list[tuple[float, float, float]]:
        table = np.column_stack([self.timeline.corners_deg[1:], self.timeline.speeds_deg_s])
        return [(first, second, speed) for first, second, speed in table.tolist()]

    def row_at(self, times_s: Array) -> Array:
        """Return the row being swept at each time, or -1 between rows."""
        index = np.searchsorted(self.spans_s[:, 0], times_s) - 1
        return np.where((index >= 0) & (times_s <= self.spans_s[index, 1]), self.rows[index], -1)


@dataclass(frozen=True)
class SweepPlanner:
    grid: Grid
    risley: Risley
    limits: MotionLimits
    period_s: float  # from frame to frame

    def path(self, wanted: list[Stretch], present_deg: tuple[float, float]) -> SweepPath:
        """Join the stretches into one path that starts within half a turn of the present angles."""
        corners: list[Array] = []
        speeds, ends, count = [], [], 0
        last = np.array(present_deg)
        for stretch in wanted:
            angles, leg_speeds = self._along(stretch)
            entry = angles[0] if corners else _run_up(angles)[0]
            angles = in_steps(angles + (nearest_turn(entry, last) - entry), self.limits)
            if not corners:
                corners, speeds, count = (
                    [_run_up(angles)],
                    [[_RUN_UP_LEG_DEG / _RUN_UP_LEG_S] * _RUN_UP_LEGS],
                    _RUN_UP_LEGS,
                )
            elif np.array_equal(angles[0], last):
                angles, count = angles[1:], count - 1
            else:
                speeds.append([np.inf])
            corners.append(angles)
            speeds.append(list(leg_speeds))
            ends.append((count, count + len(leg_speeds)))
            count, last = count + len(leg_speeds) + 1, angles[-1]
        timeline = Timeline(np.concatenate(corners), np.concatenate(speeds), self.limits)
        spans_s = timeline.corner_times_s[np.array(ends)] + [self._margin_s, -self._margin_s]
        return SweepPath(timeline, np.array([stretch.row for stretch in wanted]), spans_s)

    def _branch(self, row: int, u_deg: Array) -> Array:
        """Switch solutions where a row passes through the axis, which makes the path smooth there."""
        axis_row, axis_col = float(self.grid.row_at(np.array(0))), float(self.grid.col_at(np.array(0)))
        if abs(axis_row - round(axis_row)) > 1e-6 or not 0 <= axis_col <= self.grid.cols - 1:
            return np.ones_like(u_deg)
        is_past = (u_deg > 0) != row % 2 if row == round(axis_row) else np.array(row > axis_row)
        return np.where(is_past, -1, 1)

    @property
    def _stride(self) -> float:
        """Return the most pixels that the beam may move in a frame.

        Where a pixel a frame is nearly more than the prisms can do, they hold much of each row back. The
        frames crowd there, and the rest of the row wins some of the time back.
        """
        usual_speed = 2 * np.degrees(self.grid.pitch_deg / self.risley.reach_deg) / self.period_s
        return float(np.interp(usual_speed / self.limits.speed_deg_s, _HURRIED_SHARES, (1, _LONGEST_STRIDE)))

    @property
    def _margin_s(self) -> float:
        return max(self.period_s / 2 - _STILL_AT_A_TURN_S, 0)

    def _overruns(self, stretch: Stretch) -> Array:
        """Return the pixels to run past each end, so that a frame is sure to land in the cell there."""
        u_deg = self.grid.u_at(np.array([stretch.first_col, stretch.last_col]))
        deviation_deg = np.hypot(u_deg, self.grid.v_at(np.array(stretch.row)))
        # The prisms turn at least this fast there, so braking leaves at least this much time in the cell.
        least_turn = self.grid.pitch_deg / np.sqrt(self.risley.reach_deg**2 - deviation_deg**2)
        braking_s = np.degrees(least_turn) / self.period_s / self.limits.acceleration_deg_s2 / 2
        pixels = 0.55 + (self._margin_s - braking_s) / self.period_s
        overruns: Array = np.maximum(pixels, 0)
        return overruns

    def _along(self, stretch: Stretch) -> tuple[Array, Array]:
        """Return the corners along a stretch and each leg's speed."""
        before, after = self._overruns(stretch) * (1 if stretch.last_col >= stretch.first_col else -1)
        v_deg = float(self.grid.v_at(np.array(stretch.row)))
        limit_deg = np.sqrt((0.99 * self.risley.reach_deg) ** 2 - v_deg**2)
        ends_deg = self.grid.u_at(np.array([stretch.first_col - before, stretch.last_col + after]))
        first_deg, last_deg = np.clip(ends_deg, -limit_deg, limit_deg)
        u_deg = np.linspace(first_deg, last_deg, 2000)
        u_deg[np.abs(u_deg) < 1e-9] = 1e-9
        angles = self.risley.angles(
            np.column_stack([u_deg, np.full_like(u_deg, v_deg)]), self._branch(stretch.row, u_deg)
        )
        angles = np.unwrap(angles, period=360, axis=0)

        beam_speed = self._stride * self.grid.pitch_deg / self.period_s
        leg_deg = np.clip(self.grid.pitch_deg, _SHORTEST_LEG_DEG, _LONGEST_LEG_DEG)
        leg_deg = max(leg_deg, min(beam_speed * _EASY_LEG_S, _LONGEST_FAST_LEG_DEG))
        return cut_into_legs(
            angles, np.abs(u_deg - first_deg) / beam_speed, leg_deg / beam_speed, self.limits
        )
