"""When a controller that plans like Grbl will be where."""

from typing import NamedTuple

import numpy as np

from hscube.cube import Array


class MotionLimits(NamedTuple):
    """A streaming controller's own settings, the stricter of its two axes."""

    steps_per_deg: float
    speed_deg_s: float
    acceleration_deg_s2: float
    junction_deviation_deg: float
    acceleration_factors: tuple[float, float] = (1.0, 1.0)  # each axis's own, over the stricter one

    def acceleration_along(self, directions: Array) -> Array:
        """Return the most that both axes allow along each of these (n, 2) directions."""
        largest = (np.abs(directions) / self.acceleration_factors).max(axis=1)
        return np.asarray(self.acceleration_deg_s2 * np.linalg.norm(directions, axis=1) / largest)


REFERENCE_LIMITS = MotionLimits(40, 720, 13_000, 0.01)
LEAST_STEPS_S = 10_000  # slower steps are smoothed, so Grbl's step timer still ticks about this often
_LOST_EACH_STEP_S = 1.5 / 16e6  # the timer's period is rounded up, and then runs one cycle over


def move_seconds(travel_deg: Array, limits: MotionLimits) -> Array:
    """Return the time from rest to rest, for the larger of the two prisms' travels."""
    speed, acceleration = limits.speed_deg_s, limits.acceleration_deg_s2
    reaches_top_speed = travel_deg > speed**2 / acceleration
    cruising_s = travel_deg / speed + speed / acceleration
    return np.asarray(np.where(reaches_top_speed, cruising_s, 2 * np.sqrt(travel_deg / acceleration)))


def within_acceleration(speeds_squared: Array, gain: Array) -> Array:
    """Lower n + 1 squared speeds until each differs from the next by no more than its `gain` (n,)."""
    gained = np.concatenate([[0], np.cumsum(gain)])
    squared = np.minimum.accumulate(speeds_squared - gained) + gained
    backward = (squared + gained)[::-1]
    squared = np.minimum.accumulate(backward)[::-1] - gained
    lowered: Array = np.maximum(squared, 0)
    return lowered


class Timeline:
    """Trapezoidal motion from rest to rest through `corners` (n + 1, 2), at no more than `speeds` (n,)."""

    def __init__(self, corners_deg: Array, speeds_deg_s: Array, limits: MotionLimits) -> None:
        self.corners_deg = corners_deg
        legs = np.diff(corners_deg, axis=0)
        self._lengths = np.linalg.norm(legs, axis=1)
        self._headings = legs / self._lengths[:, None]
        larger_share = np.abs(self._headings).max(axis=1)
        self.speeds_deg_s = np.minimum(speeds_deg_s, limits.speed_deg_s / larger_share)
        acceleration = limits.acceleration_along(legs)
        self._corner_distances = np.concatenate([[0], np.cumsum(self._lengths)])

        squared = self._corner_speeds_squared(2 * acceleration * self._lengths, limits)
        entry, leave = np.sqrt(squared[:-1]), np.sqrt(squared[1:])
        top = np.sqrt((squared[:-1] + squared[1:]) / 2 + acceleration * self._lengths)
        top = np.minimum(self.speeds_deg_s, top)
        rise_s, fall_s = np.maximum(top - entry, 0) / acceleration, np.maximum(top - leave, 0) / acceleration
        ramps_deg = rise_s * (entry + top) / 2 + fall_s * (leave + top) / 2
        cruise_s = np.maximum(self._lengths - ramps_deg, 0) / top
        # Each leg is a rise, a cruise and a fall; sampling each four times makes interpolation exact enough.
        phase_s = np.repeat(np.column_stack([rise_s, cruise_s, fall_s]).ravel() / 4, 4)
        start, end = np.column_stack([entry, top, top]), np.column_stack([top, top, leave])
        mean_speeds = (start[..., None] + (end - start)[..., None] * (np.arange(4) + 0.5) / 4).ravel()
        steps_s = np.maximum(mean_speeds * np.repeat(larger_share, 12) * limits.steps_per_deg, LEAST_STEPS_S)
        self._times_s = np.concatenate([[0], np.cumsum(phase_s * (1 + _LOST_EACH_STEP_S * steps_s))])
        self._distances = np.concatenate([[0], np.cumsum(phase_s * mean_speeds)])
        self._ramping_s = np.concatenate([[0], np.cumsum(phase_s * np.repeat((start != end).ravel(), 4))])
        self.corner_times_s = self._times_s[::12]
        self.duration_s = float(self._times_s[-1])

    def _corner_speeds_squared(self, gain: Array, limits: MotionLimits) -> Array:
        """Return the speed^2 at each corner, as Grbl's planner.c chooses it.

        A corner that turns by t allows v^2 = a * deviation * cos(t/2) / (1 - cos(t/2)). From one corner to
        the next, v^2 can change by at most `gain` = 2 * a * length.
        """
        before, after = self._headings[:-1], self._headings[1:]
        half_turn_cosine = np.sqrt(np.clip((1 + np.sum(before * after, axis=1)) / 2, 0, 1 - 1e-9))
        acceleration = limits.acceleration_along(after - before + 1e-12)
        junction = acceleration * limits.junction_deviation_deg * half_turn_cosine / (1 - half_turn_cosine)
        slower = np.minimum(self.speeds_deg_s[:-1], self.speeds_deg_s[1:])
        return within_acceleration(np.concatenate([[0], np.minimum(junction, slower**2), [0]]), gain)

    def angles_at(self, times_s: Array) -> Array:
        distances = np.interp(times_s, self._times_s, self._distances)
        return np.stack(
            [np.interp(distances, self._corner_distances, each) for each in self.corners_deg.T], -1
        )

    def ramping_until(self, times_s: Array) -> Array:
        """Return the seconds spent changing speed so far: that is where a real controller strays."""
        return np.asarray(np.interp(times_s, self._times_s, self._ramping_s))

    def locate(self, angles_deg: Array, earliest_s: float, latest_s: float) -> tuple[float, float]:
        """Return the time in this span at which the path is nearest these angles, and how near."""
        first, last = np.searchsorted(self.corner_times_s, [earliest_s, latest_s]).tolist()
        first = min(max(first - 1, 0), len(self._lengths) - 1)
        legs = slice(first, max(last, first + 1))
        offsets = angles_deg - self.corners_deg[:-1][legs]
        headings, lengths = self._headings[legs], self._lengths[legs]
        along = np.vecdot(offsets, headings).clip(0, lengths)
        misses = np.linalg.norm(offsets - along[:, None] * headings, axis=1)
        best = misses.argmin()
        distance = self._corner_distances[first + best] + along[best]
        return float(np.interp(distance, self._distances, self._times_s)), float(misses[best])
