"""Stream a path to the controller while the spectrometer runs freely, and say where each frame looked."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe, Reading
from scanner.acquire.tracking import Tracker, frame_ends
from scanner.devices import Frame, StreamingMotors
from scanner.geometry import Grid, Risley, Stretch, SweepPath, SweepPlanner
from scanner.models import Stopped

_ASK_EVERY_S = 0.045
# A path's delay is unknown at its start, and reports are most exact while the prisms are still slow.
_STARTING_S, _ASK_AT_START_EVERY_S = 0.12, 0.01
_PLACE_EVERY_S, _HOLD_BACK_S = 0.07, 0.035  # with the writer's own delay, a frame is on disk within 0.25 s
_FEED_EVERY_S, _REQUEST_AHEAD_S = 0.01, 0.025
_PART_EVERY_S = 0.0025  # about twice what a part of the placing takes
_WORST_DOUBT = 0.5  # pixels; a frame whose place is less sure than this is dropped
_CONTEXT_FRAMES = 6


class Streamer:
    """Sweeps the rows of one grid at one exposure. `store` gets a row's frames as they are placed."""

    def __init__(
        self,
        probe: Probe,
        motors: StreamingMotors,
        geometry: tuple[Grid, Risley],
        exposure_ms: float,
        runs_freely: bool,
        store: Callable[[int, list[Reading]], None],
    ) -> None:
        self._probe, self._motors, self._geometry, self._store = probe, motors, geometry, store
        self._exposure_ms, self._runs_freely = exposure_ms, runs_freely
        self.period_s = exposure_ms / 1000  # refined as frames come; some models add their readout
        self._period_is_measured = False

    def path(self, wanted: list[Stretch]) -> SweepPath:
        planner = SweepPlanner(*self._geometry, self._motors.limits(), self.period_s)
        return planner.path(wanted, self._probe.angles_deg)

    def sweep(self, wanted: list[Stretch]) -> None:
        probe, motors = self._probe, self._motors
        if not self._period_is_measured:
            # Move first, since the white's last long frame has to run out anyway.
            probe.turn(self.path(wanted[:1]).timeline.corners_deg[0], self._exposure_ms)
            self._measure_period()
        path = self.path(wanted)
        probe.turn(path.timeline.corners_deg[0], self._exposure_ms)
        probe.expose(self._exposure_ms)
        try:
            self._follow(path)
        except Stopped, OSError:  # the rig stays open, so its motors must not run on
            motors.abort()
            probe.resynchronise()
            raise
        probe.resynchronise()

    def _measure_period(self) -> None:
        frames = int(np.clip(round(0.06 / self.period_s), 1 if self._runs_freely else 3, 6))
        middles_s = [reading.middle_s for reading in self._probe.expose(self._exposure_ms, frames)]
        # A readout lengthens every interval. A busy computer lengthens some, and shortens the next.
        if frames > 1 and np.diff(middles_s).min() > 1.1 * self.period_s:
            self.period_s = float(np.median(np.diff(middles_s)))
        self._period_is_measured = True

    def _follow(self, path: SweepPath) -> None:
        probe, motors, clock = self._probe, self._motors, self._probe.rig.clock
        self._tracker = Tracker(path.timeline, 1 / motors.limits().steps_per_deg, clock.now())
        self._frames, self._placed, self._intervals_s = list[Frame](), 0, list[float]()
        self._started_s = self._asked_s = placed_s = clock.now()
        placing: Iterator[None] = iter(())
        parts_a_frame = max(int(self.period_s / _PART_EVERY_S), 1)
        motors.stream(path.segments)
        while motors.streaming():
            probe.heartbeat.beat(self._exposure_ms)
            self._feed_until(clock.now() + self.period_s - _REQUEST_AHEAD_S if self._runs_freely else 0)
            self._frames.append(probe.rig.spectrometer.read_next())
            self._pump()
            if (now_s := clock.now()) - placed_s >= _PLACE_EVERY_S:
                before_s = min(self._tracker.known_until_s, now_s - _HOLD_BACK_S)
                list(placing)  # only a stalled computer has parts left
                placing, placed_s = self._place(path, before_s), now_s
            list(islice(placing, parts_a_frame))
        list(chain(placing, self._place(path, np.inf)))

    def _feed_until(self, time_s: float) -> None:
        """During a long exposure, the controller would starve if it were fed only once a frame."""
        clock = self._probe.rig.clock
        while clock.now() + _FEED_EVERY_S < time_s and self._motors.streaming():
            clock.sleep(_FEED_EVERY_S)
            self._pump()

    def _pump(self) -> None:
        now_s = self._probe.rig.clock.now()
        every_s = _ASK_AT_START_EVERY_S if now_s - self._started_s < _STARTING_S else _ASK_EVERY_S
        if ask := now_s - self._asked_s >= every_s:
            self._asked_s = now_s
        for report in self._motors.pump(ask):
            self._tracker.observe(report)

    def _place(self, path: SweepPath, before_s: float) -> Iterator[None]:
        """Give a direction to the frames exposed before this time, and store those that lie on a row.

        It yields between its parts. In one go it would outlast the shortest exposure, and lose a frame.
        """
        received_s = np.array([frame.received_s for frame in self._frames])
        ends_s, trusted = frame_ends(received_s, self.period_s)
        middles_s = ends_s - (self._exposure_ms / 2 + self._probe.pointing.frame_latency_ms) / 1000
        ready = np.arange(self._placed, np.searchsorted(middles_s, before_s))
        if not ready.size:
            return
        yield
        planned_s, doubts_s = self._tracker.planned_at(middles_s[ready])
        angles_deg, rows = path.timeline.angles_at(planned_s), path.row_at(planned_s)
        ends_deg = path.timeline.angles_at(planned_s[:, None] + np.array([-1, 1]) * self._exposure_ms / 2000)
        turns_deg = ends_deg - angles_deg[:, None]
        rows[~trusted[ready] | (doubts_s > _WORST_DOUBT * self.period_s)] = -1
        for row in dict.fromkeys(rows[rows >= 0].tolist()):
            yield
            on_row = rows == row
            readings = [
                Reading(self._frames[index].counts, self._exposure_ms, middles_s[index], tuple(angles), turn)
                for index, angles, turn in zip(
                    ready[on_row], angles_deg[on_row].tolist(), turns_deg[on_row], strict=True
                )
            ]
            self._store(row, readings)
        yield
        self._refine_period(np.diff(received_s[max(ready[0] - 1, 0) : ready[-1] + 1]))
        forgotten = max(int(ready[-1]) + 1 - _CONTEXT_FRAMES, 0)
        del self._frames[:forgotten]
        self._placed = int(ready[-1]) + 1 - forgotten

    def _refine_period(self, intervals_s: Array) -> None:
        self._intervals_s += intervals_s.tolist()
        if len(self._intervals_s) >= 100:
            # Over several frames the jitter cancels, and the median passes over lost frames.
            spans_s = np.convolve(self._intervals_s, np.ones(_CONTEXT_FRAMES), "valid")
            self.period_s, self._intervals_s = float(np.median(spans_s)) / _CONTEXT_FRAMES, []
