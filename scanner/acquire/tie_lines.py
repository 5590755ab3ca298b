"""Measure a scan's tie lines, swept or stepped as its plan says."""

from math import ceil

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe
from scanner.acquire.recorder import Recorder
from scanner.acquire.streaming import Streamer
from scanner.devices import StreamingMotors
from scanner.geometry import Plan, as_stretch, transposed

_LONGEST_PIECE_S = 2.0  # a longer line is cut, so that whites can come between its pieces


class TieMeasurer:
    def __init__(self, plan: Plan, probe: Probe, recorder: Recorder) -> None:
        self._probe, self._recorder, self._lines = probe, recorder, plan.tie_lines
        self._exposure_ms, self._directions_deg = (
            probe.possible_ms(self._lines.exposure_ms),
            plan.grid.directions_deg,
        )
        self._cell_s = self._lines.seconds / sum(map(len, [self._lines.opening, *self._lines.closing]))
        self._streamer: Streamer | None = None
        if self._lines.swept and isinstance(motors := probe.rig.motors, StreamingMotors):
            geometry, runs_freely = (
                transposed(plan.grid, probe.pointing),
                plan.config.spectrometer.stale_frames > 0,
            )
            self._streamer = Streamer(
                probe, motors, geometry, self._exposure_ms, runs_freely, recorder.add_ties
            )

    def open(self) -> None:
        self.measure([self._lines.opening], np.inf)

    def closing_pieces(self) -> list[Array]:
        return [
            piece
            for line in self._lines.closing
            for piece in np.array_split(
                line, min(ceil(len(line) * self._cell_s / _LONGEST_PIECE_S), len(line))
            )
        ]

    def measure(self, pieces: list[Array], until_s: float) -> list[Array]:
        """Measure the first piece, and those that can begin by this time. Return the others."""
        probe = self._probe
        starts_s = probe.rig.clock.now() + self._cell_s * np.cumsum([0, *map(len, pieces[:-1])])
        count = max(int(np.searchsorted(starts_s, until_s)), 1)
        if self._streamer:
            self._streamer.sweep([as_stretch(piece) for piece in pieces[:count]])
        else:
            for row, col in np.concatenate(pieces[:count]).tolist():
                reading = probe.look(self._directions_deg[row, col], self._exposure_ms, branch=1)
                self._recorder.add_ties(col, [reading], at_row=row)
        return pieces[count:]
