"""Stop at each cell, and take every exposure there before moving on."""

from collections.abc import Sequence
from functools import cached_property

from hscube.cube import Array
from scanner.acquire.probe import Probe
from scanner.acquire.recorder import Recorder
from scanner.geometry import stop_angles

_RETAKE_MS = 50.0  # enough to put a longer frame from unsteady light at its right level


class Stepper:
    def __init__(self, probe: Probe, recorder: Recorder) -> None:
        self._probe, self._recorder = probe, recorder
        self._grid, self._exposures_ms = recorder.header.grid, recorder.header.exposures_ms

    @cached_property
    def _angles_deg(self) -> Array:
        return stop_angles(self._grid, self._probe.risley)

    def measure(self, cells: Array, until_s: float) -> None:
        """Measure the marked cells in order, at least one, until the rig's clock passes `until_s`."""
        self._visit(cells, self._exposures_ms, until_s)

    def retake(self, cells: Array, until_s: float) -> None:
        longest_ms = self._exposures_ms[-1]
        self._visit(
            cells, [self._probe.possible_ms(max(min(longest_ms, _RETAKE_MS), longest_ms / 4))], until_s
        )

    def _visit(self, cells: Array, exposures_ms: Sequence[float], until_s: float) -> None:
        probe = self._probe
        for row, col in self._grid.serpentine(cells).tolist():
            probe.turn(self._angles_deg[row, col], exposures_ms[0])
            self._recorder.add_cell(row, col, [probe.expose(exposure_ms)[0] for exposure_ms in exposures_ms])
            if probe.rig.clock.now() >= until_s:
                return
