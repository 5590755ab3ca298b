"""Sweep the cells that are wanted, and step those that sweeping has left out."""

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe
from scanner.acquire.recorder import Recorder
from scanner.acquire.step import Stepper
from scanner.acquire.streaming import Streamer
from scanner.devices import StreamingMotors
from scanner.geometry import Stretch, stretches

_SHORTEST_SWEPT = 4  # cells; fewer are quicker to step
_LONGEST_PATH_S = 60.0  # where no white is ever due


class Sweeper:
    def __init__(self, probe: Probe, recorder: Recorder, motors: StreamingMotors, runs_freely: bool) -> None:
        self._probe, self._stepper = probe, Stepper(probe, recorder)
        self._grid, (exposure_ms,) = recorder.header.grid, recorder.header.exposures_ms
        geometry = self._grid, probe.risley
        self._streamer = Streamer(probe, motors, geometry, exposure_ms, runs_freely, recorder.add_swept)
        self._attempts = np.zeros((self._grid.rows, self._grid.cols), int)

    def measure(self, cells: Array, until_s: float) -> None:
        """Sweep the marked cells in order, for about the time until `until_s`. Gaps are stepped."""
        span_s = min(until_s - self._probe.rig.clock.now(), _LONGEST_PATH_S)
        budget = max(round(span_s / self._streamer.period_s), _SHORTEST_SWEPT)
        # Where sweeping has failed twice, a third try would too.
        wanted = _within(stretches(cells & (self._attempts < 2)), budget, self._grid.cols)
        if not wanted:
            self._stepper.measure(cells, until_s)
            return
        # The prisms may need far longer than a frame for each cell.
        middles_s = self._streamer.path(wanted).spans_s.mean(axis=1)
        wanted = wanted[: max(int(np.searchsorted(middles_s, span_s)), 1)]
        for row, *ends in wanted:
            self._attempts[row, min(ends) : max(ends) + 1] += 1
        self._streamer.sweep(wanted)

    def retake(self, cells: Array, until_s: float) -> None:
        self._attempts[:] = 0
        self.measure(cells, until_s)


def _within(wanted: list[Stretch], budget: int, cols: int) -> list[Stretch]:
    """Return the first stretches worth sweeping, of about `budget` cells in all."""
    chosen = list[Stretch]()
    for row, first, last in wanted:
        length = abs(last - first) + 1
        if length < min(_SHORTEST_SWEPT, cols):
            continue
        if length > 2 * budget and chosen:
            break
        if length > budget + _SHORTEST_SWEPT and not chosen:
            length, last = budget, first + (budget - 1) * (1 if last > first else -1)
        chosen.append(Stretch(row, first, last))
        budget -= length
    return chosen
