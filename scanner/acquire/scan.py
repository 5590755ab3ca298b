"""Run one scan, or what is left of it: whites, pixels, retakes."""

import logging
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from hscube.cube import Array
from scanner.acquire.control import Control, NeedsUser, Stopped
from scanner.acquire.panel import locate_panel
from scanner.acquire.probe import Probe
from scanner.acquire.pulse import Pulse
from scanner.acquire.recheck import Recheck, in_known_light, recheck, well_aimed
from scanner.acquire.recorder import Recorder
from scanner.acquire.setup import create_raw, plan_for, stored_dark
from scanner.acquire.step import Stepper
from scanner.acquire.sweep import Sweeper
from scanner.acquire.unwatched import StoredWhites
from scanner.acquire.watch import PanelWatch
from scanner.config import Config
from scanner.devices.interfaces import Rig, StreamingMotors
from scanner.geometry.plan import Plan
from scanner.request import ScanRequest
from scanner.store.folder import RAW
from scanner.store.raw import RawScan
from scanner.store.references import References

Whites = PanelWatch | StoredWhites

_RECHECKED_PIXELS, _RECHECK_TRIES = 24, 12
_BEYOND_A_CLOUDS_EDGE = 1.3
_LEAST_RETAKING_S, _RETAKING_SHARE = 45.0, 0.22  # of the time on the scene; after that, pixels stay flagged
_FURTHEST_TURN_DEG = 20_000  # Grbl's 32-bit numbers lose steps far beyond this

log = logging.getLogger(__name__)


def run_scan(
    rig: Rig,
    config: Config,
    request: ScanRequest,
    folder: Path,
    references: References,
    control: Control,
    confirmed: bool = False,
) -> None:
    """Measure what the folder's raw.h5 still lacks, creating it if need be.

    Raises `Stopped`, `NeedsUser` or `DeviceError` with everything measured on disk; call again to go on.
    `confirmed` says that the user has resumed after reading a `NeedsUser` message.
    """
    earlier = RawScan(folder) if (folder / RAW).exists() else None
    if earlier and earlier.segments_with("complete"):
        return
    if earlier:
        config = config.model_copy(update={"pointing": earlier.header.pointing})
    plan = plan_for(rig, config, request, references, earlier)
    pulse = Pulse(control, int(earlier.done.sum()) if earlier else 0, plan.expected_s)
    probe = Probe(rig, config.pointing, stored_dark(rig, references), pulse)
    if config.motors.home_switches and max(map(abs, probe.angles_deg)) > _FURTHEST_TURN_DEG:
        probe.home()

    started_s = rig.clock.now()
    whites: Whites
    if request.white == "panel":
        warned = confirmed and earlier is not None and bool(earlier.segments_with("whites void"))
        whites = PanelWatch(probe, locate_panel(probe, plan.config, references), accepts_doubt=warned)
    else:
        whites = StoredWhites(probe, request.white, config, references, confirmed)
    if not earlier:
        plan = create_raw(folder, plan, probe, whites.white, references)
    with closing(Recorder(folder, probe, started_s)) as recorder:
        whites.begin(recorder, plan.white_frames(whites.white.exposure_ms))
        _Acquisition(plan, probe, recorder, whites).run()
    pulse.report()


class _Acquisition:
    def __init__(self, plan: Plan, probe: Probe, recorder: Recorder, whites: Whites) -> None:
        self._plan, self._probe, self._recorder, self._whites = plan, probe, recorder, whites
        self._measurer: Stepper | Sweeper = Stepper(probe, recorder)
        if plan.mode == "sweep" and isinstance(motors := probe.rig.motors, StreamingMotors):
            self._measurer = Sweeper(probe, recorder, motors, plan.config.spectrometer.stale_frames > 0)
        self._to_retake = 0
        probe.pulse.standing = self._standing

    def _standing(self) -> tuple[int, float]:
        plan, done = self._plan, self._recorder.pixels_on_disk
        # Under the sky that spoilt them, about every other retake fails too.
        retake_share = 2 if plan.mode == "sweep" or len(plan.exposures_ms) == 1 else 0.5
        pixels_left = plan.pixels_total - done + retake_share * self._to_retake
        return done, plan.expected_s * pixels_left / plan.pixels_total

    def run(self) -> None:
        recorder, whites = self._recorder, self._whites
        watched = isinstance(whites, PanelWatch)
        retakes = watched and not self._plan.request.preview  # a preview is wanted at once
        if recorder.missing.any() or (retakes and recorder.untrusted.any()):
            self._require_same_scene()
        try:
            self._measure()
            if retakes:
                self._retake()
        except Stopped:
            if watched:  # or the last pixels would have no white after them, and no check of their pointing
                with self._probe.pulse.unstoppable(), suppress(NeedsUser):
                    whites.revisit()
                    self._end()
            raise
        with self._probe.pulse.unstoppable():
            self._end()
        recorder.log("complete")

    def _end(self) -> None:
        self._probe.pulse.phase = "white"
        self._whites.end()
        slipped = self._recorder.segment in self._recorder.snapshot().segments_with("pointing failed")
        if slipped and self._plan.config.motors.home_switches:
            self._probe.home()

    def _measure(self) -> None:
        while (cells := self._recorder.missing).any():
            self._probe.pulse.phase = "scanning"
            self._measurer.measure(cells, self._whites.due_s)
            # A sweep's gaps are filled under the same white, if there is time.
            if self._probe.rig.clock.now() > self._whites.due_s - 1 or not self._recorder.missing.any():
                self._revisit()

    def _retake(self) -> None:
        clock = self._probe.rig.clock
        give_up_s = clock.now() + max(_LEAST_RETAKING_S, _RETAKING_SHARE * self._plan.measuring_s)
        while (cells := self._recorder.untrusted).any() and clock.now() < give_up_s:
            self._probe.pulse.phase = "retaking"
            self._measurer.retake(cells, self._whites.due_s)
            self._revisit()
        if cells.any():
            log.warning("The light did not settle, so %d pixels stay flagged.", cells.sum())

    def _revisit(self) -> None:
        if not self._whites.revisit():
            log.info("The light changed, so the last pixels will be measured again.")
        if isinstance(self._whites, PanelWatch):
            self._to_retake = int(np.sum(self._recorder.untrusted & ~self._recorder.missing))

    def _require_same_scene(self) -> None:
        """Never splice two plots: the truck may have moved since the last pixel."""
        raw = self._recorder.snapshot()
        frames = well_aimed(raw)
        if not len(frames):
            return
        steady = raw.in_steady_light(frames)
        found = self._recheck(raw, frames[steady] if steady.any() else frames)
        if isinstance(self._whites, PanelWatch) and not steady.any():
            # A cloud may have passed unseen, but the first few frames still show a white that is wrong.
            found, opening = found.in_any_light(), in_known_light(raw)
            if len(opening) and (first := self._recheck(raw, opening)).level_differs_by(
                _BEYOND_A_CLOUDS_EDGE
            ):
                found = first
        if not found.is_same_scene:
            raise NeedsUser(
                f"The scene differs: only {found.matching} of {len(found.now)} finished pixels look as they "
                "did, so the scanner has moved or the white is wrong. Put that right and resume, or cancel "
                "and keep what was measured."
            )

    def _recheck(self, raw: RawScan, frames: Array) -> Recheck:
        self._probe.pulse.phase = "checking the scene"
        for _ in range(_RECHECK_TRIES):
            found = recheck(self._probe, raw, frames, _RECHECKED_PIXELS, self._whites.white)
            if self._whites.revisit():
                break
        return found
