"""Run one scan, or what is left of it: whites, pixels, tie lines, retakes."""

import logging
from contextlib import closing, suppress
from functools import partial

import numpy as np

from hscube.cube import Array
from scanner.acquire.exposure import panel_reflectance
from scanner.acquire.heartbeat import Heartbeat
from scanner.acquire.panel_search import locate_panel
from scanner.acquire.panel_whites import PanelWhites
from scanner.acquire.previous_plot import same_scene_as
from scanner.acquire.probe import Probe
from scanner.acquire.recorder import Recorder
from scanner.acquire.same_scene import require_same_scene
from scanner.acquire.setup import create_raw, plan_for, stored_dark
from scanner.acquire.step import Stepper
from scanner.acquire.stored_whites import StoredWhites, offer_another_closing
from scanner.acquire.sweep import Sweeper
from scanner.acquire.tie_lines import TieMeasurer
from scanner.devices import Rig, StreamingMotors
from scanner.geometry import Plan
from scanner.models import Config, Control, NeedsUser, ScanSettings, Stopped
from scanner.processing import check_scan
from scanner.store import EventName, References, ScanFolder, require_room

Whites = PanelWhites | StoredWhites

_MENDING_ROUNDS = 4
_TIES_OVERRUN_S = 2.0  # they may delay a white by this much, which saves a trip to the panel
_LEAST_PATIENCE_S = 90.0  # longer than a cloud stays; after that, pixels stay flagged
CHECKING_ITSELF = "checking itself"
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
    run_segment = partial(_run_segment, rig, config, request, folder, references, control, confirmed)
    # A slip that shows at the end is homed away. The scan then goes on once more, to mend what it spoilt.
    if not run_segment(is_last=False):
        run_segment(is_last=True)


def _run_segment(
    rig: Rig,
    config: Config,
    request: ScanSettings,
    folder: ScanFolder,
    references: References,
    control: Control,
    confirmed: bool,
    is_last: bool,
) -> bool:
    """Return whether the scan is complete."""
    earlier = folder.raw() if folder.has_raw else None
    if earlier and earlier.is_complete:
        return True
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
        whites = PanelWhites(
            probe, locate_panel(probe, plan.config, references), panel_reflectance(config), warned
        )
    else:
        whites = StoredWhites(probe, request.white, config, references, confirmed)
    if not earlier:
        plan = create_raw(folder, plan, probe, whites.white, references)
    del earlier  # it maps raw.h5, which Windows cannot then replace by a larger file
    with closing(Recorder(folder, probe, started_s)) as recorder:
        whites.begin(recorder, plan.white_frames(whites.white.exposure_ms))
        is_complete = _Acquisition(plan, probe, recorder, whites).run() or is_last
        if is_complete:
            plot = "" if request.preview else request.plot
            if plot and (before := same_scene_as(recorder.snapshot(), plot, references)):
                recorder.log(EventName.SAME_SCENE, before)
            recorder.log(EventName.COMPLETE)
    heartbeat.report()
    return is_complete


class _Acquisition:
    def __init__(self, plan: Plan, probe: Probe, recorder: Recorder, whites: Whites) -> None:
        self._plan, self._probe, self._recorder, self._whites = plan, probe, recorder, whites
        self._measurer: Stepper | Sweeper = Stepper(probe, recorder)
        if plan.mode == "sweep" and isinstance(motors := probe.rig.motors, StreamingMotors):
            self._measurer = Sweeper(probe, recorder, motors, plan.config.spectrometer.stale_frames > 0)
        self._ties, self._is_watched = TieMeasurer(plan, probe, recorder), isinstance(whites, PanelWhites)
        self._to_retake, self._ties_left_s, self._agrees = 0, plan.tie_lines.seconds, True
        probe.heartbeat.progress = self._progress

    def _progress(self) -> tuple[int, float]:
        plan, done = self._plan, self._recorder.pixels_on_disk
        # Under the sky that spoilt them, about every other retake fails too.
        retake_share = 2 if plan.mode == "sweep" or len(plan.exposures_ms) == 1 else 0.5
        share_left = (plan.pixels_total - done + retake_share * self._to_retake) / plan.pixels_total
        return done, (plan.expected_s - plan.tie_lines.seconds) * share_left + self._ties_left_s

    def run(self) -> bool:
        """Return False if the prisms had slipped and have been homed, so that going on could mend it."""
        recorder, whites, is_preview = self._recorder, self._whites, self._plan.request.preview
        # A closing white may be in front now. The tie lines that follow it will check the scene.
        is_closing = bool(recorder.snapshot().segments_with(EventName.ASKED_FOR_HAND_WHITE))
        is_same_scene = is_closing or require_same_scene(self._probe, recorder, whites)
        try:
            self._measure()
            if not whites.before_closing_ties():
                return False
            self._cross()
            if is_same_scene and not is_preview:  # a preview is wanted at once
                self._mend()
        except Stopped:
            # Or the last pixels would have no white after them, and no check of their pointing.
            with self._probe.heartbeat.unstoppable(), suppress(NeedsUser):
                self._home_unless(whites.interrupt())
            raise
        with self._probe.heartbeat.unstoppable():
            self._probe.heartbeat.phase = "white"
            is_well_aimed = whites.end()
            self._home_unless(is_well_aimed and self._agrees)
        if is_closing and not self._agrees:
            offer_another_closing(recorder)
        return is_well_aimed or is_preview or not self._plan.config.motors.home_switches

    def _home_unless(self, is_well_aimed: bool) -> None:
        if self._plan.config.motors.home_switches and not is_well_aimed:
            with self._recorder.homing():  # or the next scan would inherit a slip
                self._probe.home()

    def _measure(self) -> None:
        recorder, clock = self._recorder, self._probe.rig.clock
        self._probe.heartbeat.phase = "scanning"
        if not recorder.coverage.measured.any():
            self._ties.open()
        while (cells := recorder.missing).any():
            self._probe.heartbeat.phase = "scanning"
            self._measurer.measure(cells, self._whites.due_s)
            # A sweep's gaps are filled under the same white, if there is time.
            if clock.now() > self._whites.due_s - 1:
                self._revisit()

    def _patience_s(self) -> float:
        """Return when to stop waiting for steady light."""
        patience_s = max(_LEAST_PATIENCE_S, self._plan.measuring_s)
        return self._probe.rig.clock.now() + (0 if self._plan.request.preview else patience_s)

    def _cross(self) -> None:
        """Measure the closing tie lines, each piece again until the light was steady over it."""
        pieces, give_up_s = self._ties.closing_pieces(), self._patience_s()
        while pieces:
            self._probe.heartbeat.phase = CHECKING_ITSELF
            left = self._ties.measure(pieces, self._whites.due_s + _TIES_OVERRUN_S)
            if self._revisit():
                pieces = left
            elif self._probe.rig.clock.now() > give_up_s:
                return
        self._ties_left_s = 0
        self._recorder.log(EventName.TIE_LINES_DONE)

    def _mend(self) -> None:
        """Measure again what unsteady light or a slip spoilt, and then what the tie lines doubt."""
        crossed_again = not self._is_watched  # the light of a second crossing would not be known
        if not self._is_watched:
            self._trust_the_sound()
        self._retake()
        for _ in range(_MENDING_ROUNDS):
            self._probe.heartbeat.phase = CHECKING_ITSELF
            self._probe.heartbeat.report()
            self._agrees, can_be_retaken = self._distrust_the_doubted()
            if self._agrees or (crossed_again and not can_be_retaken):
                return
            if can_be_retaken:
                self._retake()
            else:  # the tie lines themselves may have lain in a passing shadow
                self._cross()
                crossed_again = True

    def _trust_the_sound(self) -> None:
        raw = self._recorder.snapshot()
        self._recorder.coverage.trust_only(raw.scene[raw.is_sound(raw.scene)])

    def _distrust_the_doubted(self) -> tuple[bool, bool]:
        """Return whether no cell is in doubt, and whether any that are can be retaken."""
        raw, recorder = self._recorder.snapshot(), self._recorder
        if not (check := check_scan(raw)).crossings:
            return True, False
        is_sound = raw.is_sound(raw.scene)

        def untrusted_without(frames: Array) -> Array:
            recorder.coverage.trust_only(raw.scene[is_sound & ~frames])
            return recorder.untrusted

        if untrusted_without(np.zeros_like(is_sound)).any():  # the light has not settled, and time is up
            return True, False
        return not untrusted_without(check.doubts > 0).any(), bool(
            untrusted_without(check.worth_retaking).any()
        )

    def _retake(self) -> None:
        clock, give_up_s = self._probe.rig.clock, self._patience_s()
        while (cells := self._recorder.untrusted).any() and clock.now() < give_up_s:
            self._probe.heartbeat.phase = "retaking"
            self._measurer.retake(cells, self._whites.due_s)
            self._revisit()
        if cells.any():
            log.warning("The light did not settle, so %d pixels stay flagged.", cells.sum())

    def _revisit(self) -> bool:
        if not (steady := self._whites.revisit()):
            log.info("The light changed, so the last pixels will be measured again.")
        self._to_retake = int(np.sum(self._recorder.untrusted & ~self._recorder.missing))
        return steady
