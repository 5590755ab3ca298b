"""Turn a request into a plan: its grid, mode and exposures, and the time and space it will take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hscube.errors import InputError
from scanner.geometry.grid import Grid, grid_for
from scanner.geometry.motion import REFERENCE_LIMITS, MotionLimits, move_seconds
from scanner.geometry.path import SweepPlanner, stop_angles, stretches
from scanner.geometry.risley import Risley
from scanner.geometry.ties import TieLines, TiePlanner
from scanner.models import Config, Estimate, Mode, ScanSettings

LONGEST_SWEPT_BY_DEFAULT_MS = 50.0
PREVIEW_EXPOSURE_MS = 10.0
CALM_REVISIT_S = 12.0  # shorter than the passing of a small cloud, edges included
_SLOWEST_STEPS_S = 32.0  # Grbl runs any slower move at 30.5 steps a second
# What an estimate assumes of the light and the devices.
_SUNNY_AUTO_MS, _SUNNY_WHITE_MS, _DETECTOR_PIXELS = 200.0, 100.0, 3648
_CUBE_BYTES_PER_VALUE = 3  # compressed, with its noise and flags; about 1 is usual
_PANEL_TRIP_S, _PANEL_CHECKS_S, _COMMAND_S, _READOUT_S = 0.4, 1.0, 0.008, 0.002


@dataclass(frozen=True)
class Plan:
    request: ScanSettings
    config: Config
    limits: MotionLimits
    grid: Grid
    mode: Mode
    exposures_ms: tuple[float, ...]  # increasing; a guess where the request says "auto"

    @property
    def pixels_total(self) -> int:
        return int(self.grid.reachable.sum())

    def white_frames(self, white_exposure_ms: float) -> int:
        """Return how many whites open and close the scan, so that their noise stays far below a pixel's."""
        if self.request.preview:
            return 1
        return int(np.clip(3 * sum(self.exposures_ms) / white_exposure_ms, 2, 20))

    @cached_property
    def measuring_s(self) -> float:
        """The time on the scene itself."""
        risley = Risley(self.config.pointing)
        if self.mode == "sweep":
            planner = SweepPlanner(self.grid, risley, self.limits, self.exposures_ms[0] / 1000)
            return planner.path(stretches(self.grid.reachable), (0.0, 0.0)).timeline.duration_s
        rows, cols = self.grid.serpentine(self.grid.reachable).T
        stops = np.unwrap(stop_angles(self.grid, risley)[rows, cols], period=360, axis=0)
        travel_deg = np.abs(np.diff(stops, axis=0, prepend=stops[:1])).max(axis=1)
        moves_s = move_seconds(travel_deg, self.limits) + _COMMAND_S + _READOUT_S
        exposures_s, stale = np.array(self.exposures_ms) / 1000, self.config.spectrometer.stale_frames
        if stale:  # a free-running frame of the last exposure has to run out, and short ones after it
            waits_s = (
                exposures_s[-1]
                + np.ceil(np.maximum(moves_s - exposures_s[-1], 0) / exposures_s[0]) * exposures_s[0]
            )
            moves_s = waits_s + exposures_s[:-1].sum() + (stale - 1) * exposures_s.sum()
        return float(np.sum(moves_s + exposures_s.sum()))

    @cached_property
    def tie_lines(self) -> TieLines:
        pointing, stale_frames = self.config.pointing, self.config.spectrometer.stale_frames
        planner = TiePlanner(
            self.grid, pointing, self.limits, self.exposures_ms[-1], stale_frames, self.mode == "sweep"
        )
        return planner.plan(self._with_whites_s, self.measuring_s)

    @property
    def expected_s(self) -> float:
        """The scan's `duration_s` under a clear sky, with the panel where it is expected."""
        return self._with_whites_s + self.tie_lines.seconds

    @property
    def _with_whites_s(self) -> float:
        if self.request.white != "panel":
            return self.measuring_s
        white_s = _SUNNY_WHITE_MS / 1000
        ends_s = 2 * (self.white_frames(_SUNNY_WHITE_MS) * white_s + _PANEL_TRIP_S) + _PANEL_CHECKS_S
        return self.measuring_s + ends_s + self.measuring_s // CALM_REVISIT_S * (_PANEL_TRIP_S + white_s)

    @property
    def spare_frames(self) -> int:
        """Room for the frames that have no cell of their own: whites, tie lines, retakes and a sweep's."""
        swept = 1.1 * self.measuring_s * 1000 / self.exposures_ms[0] if self.mode == "sweep" else 0
        ties = self.tie_lines.seconds * 1000 / self.tie_lines.exposure_ms
        ties = ties if self.tie_lines.swept else 2 * sum(map(len, self.tie_lines.closing))
        return int(swept + ties + 0.1 * self.pixels_total + self.measuring_s / 3) + 128

    @property
    def disk_bytes(self) -> int:
        """Room for raw.h5, a second copy while it grows or is compacted, and both cubes."""
        cells = self.grid.rows * self.grid.cols
        raw = 2 * _DETECTOR_PIXELS * (cells * len(self.exposures_ms) + self.spare_frames)
        return 2 * raw + 2 * _CUBE_BYTES_PER_VALUE * _DETECTOR_PIXELS * cells

    @property
    def estimate(self) -> Estimate:
        return Estimate(
            rows=self.grid.rows,
            cols=self.grid.cols,
            pitch_deg=None if self.grid.points_deg else self.grid.pitch_deg,
            mode=self.mode,
            pixels_total=self.pixels_total,
            expected_s=round(self.expected_s, 1),
            disk_bytes=self.disk_bytes,
            reach_deg=self.grid.reach_deg,
        )


def plan_scan(
    request: ScanSettings, config: Config, can_stream: bool, limits: MotionLimits = REFERENCE_LIMITS
) -> Plan:
    """Plan the scan, or raise `InputError` if this rig cannot do it."""
    grid = grid_for(request, Risley(config.pointing).usable_reach_deg)
    if request.preview:
        exposures_ms = [PREVIEW_EXPOSURE_MS]
    else:
        exposures_ms = [_SUNNY_AUTO_MS] if request.exposures_ms == "auto" else sorted(request.exposures_ms)
    obstacle = _obstacle_to_sweeping(grid, exposures_ms, can_stream, config)
    if request.mode == "sweep" and obstacle:
        raise InputError(f"A sweep needs {obstacle}. Step mode does not.")
    sweeps_by_default = not obstacle and exposures_ms[0] <= LONGEST_SWEPT_BY_DEFAULT_MS
    mode: Mode = request.mode or ("sweep" if sweeps_by_default else "step")
    return Plan(request, config, limits, grid, mode, tuple(exposures_ms))


def finest_sweep_deg(config: Config) -> float:
    """Return the pitch below which one motor step is over a tenth of a pixel.

    Near the axis, a degree of one 10 degree wedge moves the beam by a little under 0.1 degrees.
    """
    return round(0.8 / config.motors.steps_per_deg, 3)


def _obstacle_to_sweeping(grid: Grid, exposures_ms: list[float], can_stream: bool, config: Config) -> str:
    finest_deg = finest_sweep_deg(config)
    # The prisms turn least for a pixel on the axis: by pitch / reach, in radians.
    least_steps = np.degrees(grid.pitch_deg / Risley(config.pointing).reach_deg) * config.motors.steps_per_deg
    longest_ms = 1000 * least_steps // _SLOWEST_STEPS_S
    needs = {
        f"one exposure, not {len(exposures_ms)}": len(exposures_ms) == 1,
        "a motor controller that can stream a path": can_stream,
        "a calibrated rig: run `hsscan calibrate`": config.pointing.calibrated,
        "rows of at least 2 pixels": grid.cols > 1 and not grid.points_deg,
        f"a pitch of at least {finest_deg:g} degrees": grid.pitch_deg >= finest_deg,
        f"an exposure of at most {longest_ms:.0f} ms at this pitch": exposures_ms[0] <= longest_ms,
    }
    return next((need for need, met in needs.items() if not met), "")
