"""Run one scan, or what is left of it: whites, pixels, retakes."""

import logging
from contextlib import closing, suppress

import numpy as np

from hscube.cube import Array
from scanner.acquire.heartbeat import Heartbeat
from scanner.acquire.panel_search import locate_panel
from scanner.acquire.panel_whites import PanelWhites
from scanner.acquire.probe import Probe
from scanner.acquire.recheck import Recheck, in_known_light, recheck, well_aimed
from scanner.acquire.recorder import Recorder
from scanner.acquire.setup import create_raw, plan_for, stored_dark
from scanner.acquire.step import Stepper
from scanner.acquire.stored_whites import StoredWhites
from scanner.acquire.sweep import Sweeper
from scanner.devices import Rig, StreamingMotors
from scanner.geometry import Plan
from scanner.models import Config, Control, NeedsUser, ScanSettings, Stopped
from scanner.store import EventName, RawScan, References, ScanFolder, require_room

Whites = PanelWhites | StoredWhites

_RECHECKED_PIXELS, _RECHECK_TRIES = 24, 12
_BEYOND_A_CLOUDS_EDGE = 1.3
_LEAST_RETAKING_S, _RETAKING_SHARE = 45.0, 0.22  # of the time on the scene; after that, pixels stay flagged
_FURTHEST_TURN_DEG = 20_000  # Grbl's 32-bit numbers lose steps far beyond this

log = logging.getLogger(__name__)


def run_scan(
    rig: Rig,
    config: Config,
    request: ScanSettings,
    folder: ScanFolder,
    references: References,
    control: Control,
    confirmed: bool = False,
) -> None:
    """Measure what the folder's raw.h5 still lacks, creating it if need be. The caller holds its lock.

    Raises `Stopped`, `NeedsUser` or `DeviceError` with everything measured on disk; call again to go on.
    `confirmed` says that the user has resumed after reading a `NeedsUser` message.
    """
    earlier = folder.raw() if folder.has_raw else None
    if earlier and earlier.is_complete:
        return
    if earlier:
        config = config.with_pointing(earlier.header.pointing)
    plan = plan_for(rig, config, request, references, earlier)
    if not earlier:  # the disk may have filled since the scan was admitted
        require_room(folder.path, "This scan", plan.disk_bytes, config.service.keep_free_mb)
    heartbeat = Heartbeat(control, int(earlier.done.sum()) if earlier else 0, plan.expected_s)
    probe = Probe(rig, config.pointing, stored_dark(rig, references), heartbeat)
    if config.motors.home_switches and max(map(abs, probe.angles_deg)) > _FURTHEST_TURN_DEG:
        probe.home()

    started_s = rig.clock.now()
    whites: Whites
    if request.white == "panel":
        warned = confirmed and earlier is not None and bool(earlier.segments_with(EventName.PANEL_WAS_SHADED))
        whites = PanelWhites(probe, locate_panel(probe, plan.config, references), accepts_doubt=warned)
    else:
        whites = StoredWhites(probe, request.white, config, references, confirmed)
    if not earlier:
        plan = create_raw(folder, plan, probe, whites.white, references)
    del earlier  # it maps raw.h5, which Windows cannot then replace by a larger file
    with closing(Recorder(folder, probe, started_s)) as recorder:
        whites.begin(recorder, plan.white_frames(whites.white.exposure_ms))
        _Acquisition(plan, probe, recorder, whites).run()
    heartbeat.report()


class _Acquisition:
    def __init__(self, plan: Plan, probe: Probe, recorder: Recorder, whites: Whites) -> None:
        self._plan, self._probe, self._recorder, self._whites = plan, probe, recorder, whites
        self._measurer: Stepper | Sweeper = Stepper(probe, recorder)
        if plan.mode == "sweep" and isinstance(motors := probe.rig.motors, StreamingMotors):
            self._measurer = Sweeper(probe, recorder, motors, plan.config.spectrometer.stale_frames > 0)
        self._to_retake = 0
        probe.heartbeat.progress = self._progress

    def _progress(self) -> tuple[int, float]:
        plan, done = self._plan, self._recorder.pixels_on_disk
        # Under the sky that spoilt them, about every other retake fails too.
        retake_share = 2 if plan.mode == "sweep" or len(plan.exposures_ms) == 1 else 0.5
        pixels_left = plan.pixels_total - done + retake_share * self._to_retake
        return done, plan.expected_s * pixels_left / plan.pixels_total

    def run(self) -> None:
        recorder, whites = self._recorder, self._whites
        watched = isinstance(whites, PanelWhites)
        retakes = watched and not self._plan.request.preview  # a preview is wanted at once
        if recorder.missing.any() or (retakes and recorder.untrusted.any()):
            self._require_same_scene()
        try:
            self._measure()
            if retakes:
                self._retake()
        except Stopped:
            if watched:  # or the last pixels would have no white after them, and no check of their pointing
                with self._probe.heartbeat.unstoppable(), suppress(NeedsUser):
                    whites.revisit()
                    self._end()
            raise
        with self._probe.heartbeat.unstoppable():
            self._end()
        recorder.log(EventName.COMPLETE)

    def _end(self) -> None:
        self._probe.heartbeat.phase = "white"
        self._whites.end()
        slipped = self._recorder.segment in self._recorder.snapshot().segments_with(EventName.POINTING_FAILED)
        if slipped and self._plan.config.motors.home_switches:
            self._probe.home()

    def _measure(self) -> None:
        while (cells := self._recorder.missing).any():
            self._probe.heartbeat.phase = "scanning"
            self._measurer.measure(cells, self._whites.due_s)
            # A sweep's gaps are filled under the same white, if there is time.
            if self._probe.rig.clock.now() > self._whites.due_s - 1 or not self._recorder.missing.any():
                self._revisit()

    def _retake(self) -> None:
        clock = self._probe.rig.clock
        give_up_s = clock.now() + max(_LEAST_RETAKING_S, _RETAKING_SHARE * self._plan.measuring_s)
        while (cells := self._recorder.untrusted).any() and clock.now() < give_up_s:
            self._probe.heartbeat.phase = "retaking"
            self._measurer.retake(cells, self._whites.due_s)
            self._revisit()
        if cells.any():
            log.warning("The light did not settle, so %d pixels stay flagged.", cells.sum())

    def _revisit(self) -> None:
        if not self._whites.revisit():
            log.info("The light changed, so the last pixels will be measured again.")
        if isinstance(self._whites, PanelWhites):
            self._to_retake = int(np.sum(self._recorder.untrusted & ~self._recorder.missing))

    def _require_same_scene(self) -> None:
        """Never splice two plots: the truck may have moved since the last pixel."""
        raw = self._recorder.snapshot()
        frames = well_aimed(raw)
        if not len(frames):
            return
        steady = raw.in_steady_light(frames)
        found = self._recheck(raw, frames[steady] if steady.any() else frames)
        if isinstance(self._whites, PanelWhites) and not steady.any():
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
        self._probe.heartbeat.phase = "checking the scene"
        for _ in range(_RECHECK_TRIES):
            found = recheck(self._probe, raw, frames, _RECHECKED_PIXELS, self._whites.white)
            if self._whites.revisit():
                break
        return found
