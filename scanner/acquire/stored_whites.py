"""The whites of a scan that has no panel to watch: stored beforehand, or held by hand."""

import numpy as np

from scanner.acquire.capture import capture_hand_white
from scanner.acquire.hand_white import is_in_front, watch_it_go
from scanner.acquire.panel_whites import STEADY_CHANGE, change_between
from scanner.acquire.probe import Probe
from scanner.acquire.recheck import LOOK_SHARE, sharpest_edges
from scanner.acquire.recorder import Recorder, stored_readings
from scanner.acquire.slips import check_by_homing
from scanner.models import Config, Need, NeedsUser, WhiteMode
from scanner.processing import MAX_UNWATCHED_DRIFT, check_scan
from scanner.store import EventName, References, StoredWhite

_TAKE_ONE = {
    "target": "Scan the white target (Take white on the page, or `hsscan white --kind target`)",
    "hand": "Capture a white held by hand (Take white on the page, or `hsscan white --kind hand`)",
}
_HOLD_IT = (
    "Hold the white in front of the scanner, then resume. Take it away when told, and leave the "
    "scanner where it is until the scan has checked itself."
)
_NEEDS: dict[WhiteMode, Need] = {"target": "target_white", "hand": "hand_white"}


def offer_another_closing(recorder: Recorder) -> None:
    """Allow one more try where the closing white could not be tied to the scan."""
    raw = recorder.snapshot()
    if len(raw.segments_with(EventName.TIE_LINES_DONE)) == 1 and not (check := check_scan(raw)).is_anchored:
        moved = "The scene differs. If the scanner has moved, put it back."
        reason = "The light changed just after the white." if check.scene_repeats else moved
        raise NeedsUser(f"{reason} {_HOLD_IT}", "closing_white")


class StoredWhites:
    """The whites of a scan in `target` or `hand` mode."""

    due_s = np.inf

    def __init__(
        self, probe: Probe, mode: WhiteMode, config: Config, references: References, confirmed: bool
    ) -> None:
        self._probe, self._mode, self._references, self._confirmed = probe, mode, references, confirmed
        self._can_home = config.motors.home_switches
        stored = references.white(probe.detector.info.serial_number, "hand" if mode == "hand" else None)
        if stored is None:
            kind = "hand-held white" if mode == "hand" else "white"
            raise NeedsUser(f"No {kind} is stored. {_TAKE_ONE[mode]}, then resume.", _NEEDS[mode])
        self.stored, self.white = stored, stored_readings(probe, stored)[-1]
        age_s = stored.summary.age_s(probe.rig.clock.utc())
        is_stale = age_s > config.light.max_white_age_s
        self._staleness = f"The stored white is {age_s / 60:.0f} minutes old." if is_stale else ""

    def begin(self, recorder: Recorder, frames: int) -> None:
        self._recorder = recorder
        if self._mode == "hand" and self._logged(EventName.ASKED_FOR_HAND_WHITE):
            return  # only the closing white is still wanted
        self._wait_until_it_has_gone()
        if self._staleness:
            # A resume counts as consent only once the user has been told that the white is stale.
            if not (self._confirmed and self._logged(EventName.TOLD_OF_STALE_WHITE)):
                recorder.log(EventName.TOLD_OF_STALE_WHITE)
                raise NeedsUser(
                    f"{self._staleness} {_TAKE_ONE[self._mode]}, then resume. "
                    "Resuming as it is flags the values.",
                    _NEEDS[self._mode],
                )
            recorder.log(EventName.DOUBTFUL_WHITE_ACCEPTED, self._staleness)
        if self._mode == "target" or not self._holds(self.stored):
            self._add(self.stored)

    def revisit(self) -> bool:
        self._recorder.coverage.judge(steady=True)  # the tie lines judge the light
        return True

    def before_closing_ties(self) -> bool:
        """Return False if the prisms had slipped. Otherwise take a hand-held white for the ties' light."""
        is_held = self._confirmed and self._logged(EventName.ASKED_FOR_HAND_WHITE)
        if not is_held and self._had_slipped():
            return False
        if self._mode == "hand":
            self._take_closing_white(is_held)
        return True

    def interrupt(self) -> bool:
        """Check the pointing of a run that stops early. That homes the prisms, so it holds afterwards."""
        self._had_slipped()
        return True

    def _had_slipped(self) -> bool:
        recorder = self._recorder
        if not (self._can_home and recorder.segment in recorder.snapshot().scene["segment"]):
            return False
        self._probe.heartbeat.phase = "checking the pointing"
        edges_deg = sharpest_edges(recorder.snapshot())
        exposure_ms = self._probe.possible_ms(LOOK_SHARE * self.white.exposure_ms)
        with recorder.homing():
            had_slipped, backlash_deg = check_by_homing(self._probe, edges_deg, exposure_ms)
        if had_slipped:
            recorder.log(EventName.POINTING_FAILED, "Homing moved the picture: a motor had lost steps.")
        if backlash_deg:
            recorder.log(EventName.BACKLASH_FOUND, values=(backlash_deg,))
        return had_slipped

    def _take_closing_white(self, is_held: bool) -> None:
        if not is_held:
            self._recorder.log(EventName.ASKED_FOR_HAND_WHITE)
            raise NeedsUser(f"Every pixel is measured. {_HOLD_IT}", "closing_white")
        self.stored = capture_hand_white(self._probe, self._references)
        self._add(self.stored)
        try:
            change = watch_it_go(self._probe, self.white)
        except NeedsUser:
            raise NeedsUser(f"The white was not taken away in time. {_HOLD_IT}", "closing_white") from None
        if change > STEADY_CHANGE:
            raise NeedsUser(f"The light changed while the white was held. {_HOLD_IT}", "closing_white")
        self._recorder.log(EventName.SAW_THE_WHITE_GO)

    def end(self) -> bool:
        """The tie lines have checked the pointing, against the opening one and against the switches."""
        self._recorder.log(EventName.POINTING_PASSED)
        return True

    def _wait_until_it_has_gone(self) -> None:
        """A user who has been told may scan the target itself, to see how even it is."""
        insists = (
            self._mode == "target" and self._confirmed and self._logged(EventName.TOLD_OF_WHITE_IN_FRONT)
        )
        if not insists and is_in_front(self._probe, self.white):
            self._recorder.log(EventName.TOLD_OF_WHITE_IN_FRONT)
            watch_it_go(self._probe, self.white)

    def _logged(self, name: EventName) -> bool:
        return bool(self._recorder.snapshot().segments_with(name))

    def _holds(self, white: StoredWhite) -> bool:
        return white.summary.taken_at.timestamp() in self._recorder.snapshot().whites["utc_s"]

    def _add(self, white: StoredWhite) -> None:
        raw = self._recorder.snapshot()
        self.white = stored_readings(self._probe, white)[-1]
        last = [
            self.white._replace(counts=counts, exposure_ms=record["exposure_ms"])
            for counts, record in zip(raw.counts(raw.whites[-1:]), raw.whites[-1:], strict=True)
        ]
        del raw
        steady = all(
            change_between(self._probe.broad(each), self._probe.broad(self.white)) <= MAX_UNWATCHED_DRIFT
            for each in last
        )
        self._recorder.add_stored_white(white, steady)
