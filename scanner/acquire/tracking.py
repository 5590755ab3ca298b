"""Where along a streamed path the prisms were at each moment.

The controller follows the planned timeline closely but runs late by a varying delay. Each position
report measures that delay, and a Kalman smoother carries it between reports: as a random walk that
wanders mostly while the motors change speed. When Grbl runs out of moves and stops, the delay jumps.

    predicted variance P = last variance + wander since;  gain K = P / (P + R)
    delay += K * (reported delay - delay);  variance = K * R

R is a report's own variance, from its jitter and from a motor step and a ramp's stair at the present speed.
The constants are assumed; `benchmarks.tracking` checks them against recordings of the real firmware.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, rank_filter

from hscube.cube import Array
from scanner.devices import PositionReport
from scanner.geometry import RUN_UP_S, Timeline

_REPORT_JITTER_S = 0.0005
# Stepping takes most of Grbl's processor near its 30 kHz, and it then answers this much later, or not.
_BUSY_LATENESS_S, _BUSY_STEPS_S = 0.012, 30_000
_WANDER_RAMPING, _WANDER_CRUISING = 1e-5, 2e-6  # variance of the delay, in s^2 per second
_STAIR_S = 0.01  # Grbl changes speed in stairs this long, which stray from a smooth ramp
_START_DOUBT_S = 0.03
_JUMP_SIGMAS = 4.0
_OFF_PATH_DEG = 0.2
_SMOOTHED_REPORTS = 8
_FRAMES_IN_STEP, _EARLY_RANK = 7, 1


@dataclass
class _Fix:
    planned_s: float
    wander: float  # the delay's variance, summed from the path's start
    delay_s: float
    variance: float
    jump_s: float  # how far the delay leapt since the fix before, if further than it can wander


class Tracker:
    def __init__(self, timeline: Timeline, step_deg: float, started_s: float) -> None:
        self._timeline, self._step_deg = timeline, step_deg
        self._fixes = [_Fix(0.0, 0.0, started_s, 0.0, 0.0)]
        self._times_s, self._strayed = [started_s], False

    @property
    def known_until_s(self) -> float:
        return self._times_s[-1]

    def _wander(self, planned_s: Array) -> Array:
        starting = _START_DOUBT_S**2 * np.minimum(planned_s / RUN_UP_S, 1)
        ramping = _WANDER_RAMPING * self._timeline.ramping_until(planned_s)
        return np.asarray(starting + ramping + _WANDER_CRUISING * planned_s)

    def observe(self, report: PositionReport) -> None:
        last, timeline = self._fixes[-1], self._timeline
        latest_s = report.asked_s - last.delay_s + 0.1
        planned_s, miss_deg = timeline.locate(np.array(report.angles_deg), last.planned_s, latest_s)
        before, after = timeline.angles_at(planned_s + np.array([-0.001, 0.001]))
        speed_deg_s = float(np.linalg.norm(after - before)) / 0.002
        if miss_deg > _OFF_PATH_DEG + 2 * self._step_deg:  # noise on the line has changed a target
            self._strayed = True
            return
        if not last.planned_s < planned_s < timeline.duration_s:
            return  # at rest, a position tells no time
        wander = float(self._wander(np.array(planned_s)))
        variance = last.variance + wander - last.wander
        surprise_s = report.asked_s - planned_s - last.delay_s
        stair = np.diff(timeline.angles_at(planned_s + np.array([-1, 0, 1]) * _STAIR_S), 2, axis=0)
        blur_deg = (self._step_deg + float(np.linalg.norm(stair))) / 2
        noise = _REPORT_JITTER_S**2 + (blur_deg / max(speed_deg_s, 1e-3)) ** 2
        if surprise_s < 0:  # a late answer makes the prisms seem early, and never late
            steps_per_s = np.abs(after - before).max() / 0.002 / self._step_deg
            noise += (_BUSY_LATENESS_S * (steps_per_s / _BUSY_STEPS_S) ** 2) ** 2
        jump_s = abs(surprise_s) if surprise_s**2 > _JUMP_SIGMAS**2 * (variance + noise) else 0.0
        if self._strayed:
            jump_s, self._strayed = np.inf, False
        gain = 1.0 if jump_s else variance / (variance + noise)
        self._fixes.append(_Fix(planned_s, wander, last.delay_s + gain * surprise_s, gain * noise, jump_s))
        self._times_s.append(max(planned_s + self._fixes[-1].delay_s, self._times_s[-1]))

    def planned_at(self, times_s: Array) -> tuple[Array, Array]:
        """Return the timeline's time at these increasing times of the rig's clock, and its doubt."""
        first = max(min(bisect_right(self._times_s, times_s[0]) - 1, len(self._fixes) - _SMOOTHED_REPORTS), 0)
        fixes = self._fixes[first:]
        delays_s = [fix.delay_s for fix in fixes]
        for index in reversed(range(len(fixes) - 1)):
            fix, following = fixes[index], fixes[index + 1]
            if not following.jump_s:
                share = fix.variance / (fix.variance + following.wander - fix.wander)
                delays_s[index] += share * (delays_s[index + 1] - fix.delay_s)
        fix_planned_s, wanders = np.array([(fix.planned_s, fix.wander) for fix in fixes]).T
        # Between two fixes the delay is gained where the path ramps.
        knots_s = np.linspace(fix_planned_s[0], fix_planned_s[-1] + 1, 64 * len(fixes) + 64)
        knots_s = np.union1d(knots_s, fix_planned_s)
        knot_times_s = np.maximum.accumulate(knots_s + np.interp(self._wander(knots_s), wanders, delays_s))
        planned_s = np.interp(times_s, knot_times_s, knots_s)

        after = np.searchsorted(fix_planned_s, planned_s)
        wander = self._wander(planned_s)
        behind = wander - wanders[np.maximum(after - 1, 0)]
        ahead = np.append(wanders, np.inf)[after] - wander
        doubt_s = np.sqrt(1 / (1 / np.maximum(behind, 1e-12) + 1 / np.maximum(ahead, 1e-12)))
        jumps_s = np.array([*(fix.jump_s for fix in fixes), np.inf if self._strayed else 0.0])
        # After a jump the controller is still speeding up again, so the next interval is in doubt too.
        return planned_s, doubt_s + np.maximum(jumps_s, np.append(0, jumps_s[:-1]) / 2)[after]


def frame_ends(received_s: Array, period_s: float) -> tuple[Array, Array]:
    """Return a run of frames' arrival times without their jitter, and which of them can be trusted.

    Frames carry no counter. One that is only late leaves the others in step, but a lost one shifts all
    that follow, and the first of those might be the lost frame arriving late.
    """
    in_step_s = period_s * np.arange(len(received_s))
    lags_s = received_s - in_step_s
    # A frame can be late but never early, so the lower of the lags around it are the truer ones.
    usual_s = rank_filter(lags_s, _EARLY_RANK, _FRAMES_IN_STEP, mode="reflect")
    settled_s = median_filter(lags_s, _FRAMES_IN_STEP, mode="reflect")
    shifts = np.abs(np.diff(settled_s, prepend=settled_s[:1])) > period_s / 2
    # Too few frames follow the last ones to show whether they are late or shifted.
    latest = np.arange(len(lags_s)) >= len(lags_s) - _FRAMES_IN_STEP // 2
    out_of_step = np.abs(lags_s - settled_s) > period_s * np.where(latest, 0.5, 0.9)
    beside_a_shift = settled_s - usual_s > period_s / 2
    return in_step_s + np.where(beside_a_shift, settled_s, usual_s), ~(shifts | out_of_step)
