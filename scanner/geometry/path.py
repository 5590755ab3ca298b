"""The prisms' paths over a grid: stops for a step scan, and rows without stops for a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.geometry.grid import Grid
from scanner.geometry.motion import MotionLimits, Timeline
from scanner.geometry.risley import Risley, nearest_turn

SHORTEST_LEG_S = 0.008  # Grbl parses a line in up to 5 ms while it steps fast
_LONGEST_LEG_DEG = 0.25  # of the beam; a longer straight move of the prisms bows away from the row
_SHORTEST_LEG_DEG = 0.05  # of the beam; shorter legs are a few steps long, and zigzag
_RUN_UP_LEGS, _RUN_UP_LEG_DEG = 4, 1.5
RUN_UP_S = _RUN_UP_LEGS * SHORTEST_LEG_S
_STILL_AT_A_TURN_S = 0.005  # so near a stop, the beam has not yet left its row


def _branch(u_deg: Array, v_deg: Array) -> Array:
    """Switch solutions on the axis's row, where that makes the path through the centre smooth."""
    return np.where(np.abs(v_deg) < 1e-9, np.where(u_deg < 0, 1, -1), np.where(v_deg > 0, 1, -1))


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
    period_s: float  # from frame to frame; the beam moves one pixel in this time where the motors can

    def path(self, wanted: list[Stretch], present_deg: tuple[float, float]) -> SweepPath:
        """Join the stretches into one path that starts within half a turn of the present angles."""
        corners: list[Array] = []
        speeds, ends, count = [], [], 0
        last = np.array(present_deg)
        for stretch in wanted:
            angles, leg_speeds = self._along(stretch)
            angles = self._in_steps(angles + (nearest_turn(angles[0], last) - angles[0]))
            if not corners:
                corners, speeds, count = (
                    [_run_up(angles)],
                    [[_RUN_UP_LEG_DEG / SHORTEST_LEG_S] * _RUN_UP_LEGS],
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

    def _in_steps(self, angles_deg: Array) -> Array:
        return np.round(angles_deg * self.limits.steps_per_deg) / self.limits.steps_per_deg

    @property
    def _margin_s(self) -> float:
        return max(self.period_s / 2 - _STILL_AT_A_TURN_S, 0)

    @property
    def _overrun(self) -> float:
        """Return the pixels to run past a stretch's end, so that a frame is sure to land in its last cell."""
        prism_speed = np.degrees(self.grid.pitch_deg / self.risley.reach_deg) * 2 / self.period_s
        braking_s = prism_speed / self.limits.acceleration_deg_s2 / 2
        return float(max(0.55 + (self._margin_s - braking_s) / self.period_s, 0))

    def _along(self, stretch: Stretch) -> tuple[Array, Array]:
        """Return the corners along a stretch and each leg's speed."""
        overrun = self._overrun * (1 if stretch.last_col >= stretch.first_col else -1)
        v_deg = float(self.grid.v_at(np.array(stretch.row)))
        limit_deg = np.sqrt((0.99 * self.risley.reach_deg) ** 2 - v_deg**2)
        ends_deg = self.grid.u_at(np.array([stretch.first_col - overrun, stretch.last_col + overrun]))
        first_deg, last_deg = np.clip(ends_deg, -limit_deg, limit_deg)
        u_deg = np.linspace(first_deg, last_deg, 2000)
        u_deg[np.abs(u_deg) < 1e-9] = 1e-9
        angles = self.risley.angles(
            np.column_stack([u_deg, np.full_like(u_deg, v_deg)]), _branch(u_deg, np.array(v_deg))
        )
        angles = np.unwrap(angles, period=360, axis=0)

        beam_speed = self.grid.pitch_deg / self.period_s
        leg_deg = np.clip(self.grid.pitch_deg, _SHORTEST_LEG_DEG, _LONGEST_LEG_DEG)
        leg_deg = max(leg_deg, min(beam_speed * SHORTEST_LEG_S, 2 * _LONGEST_LEG_DEG))
        turns_deg = np.abs(np.diff(angles, axis=0)).max(axis=1)
        legs = np.maximum(
            np.abs(np.diff(u_deg)) / leg_deg, turns_deg / (self.limits.speed_deg_s * SHORTEST_LEG_S)
        )
        legs_so_far = np.concatenate([[0], np.cumsum(legs)])
        cuts = np.linspace(0, legs_so_far[-1], max(round(legs_so_far[-1]), 1) + 1)
        u_deg, *columns = (np.interp(cuts, legs_so_far, each) for each in (u_deg, *angles.T))
        corners = self._in_steps(np.column_stack(columns))
        leg_s = np.maximum(np.abs(np.diff(u_deg)) / beam_speed, SHORTEST_LEG_S / 2)
        return corners, np.linalg.norm(np.diff(corners, axis=0), axis=1) / leg_s
