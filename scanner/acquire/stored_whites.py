"""The whites of a scan that has no panel to watch: stored beforehand, or held by hand."""

import numpy as np

from scanner.acquire.capture import capture_hand_white
from scanner.acquire.panel_whites import change_between
from scanner.acquire.probe import Probe
from scanner.acquire.recorder import Recorder, stored_readings
from scanner.models import Config, Need, NeedsUser, WhiteMode
from scanner.processing import MAX_UNWATCHED_DRIFT
from scanner.store import EventName, References, StoredWhite

_TAKE_ONE = {
    "target": "Scan the white target (Take white on the page, or `hsscan white --kind target`)",
    "hand": "Capture a white held by hand (Take white on the page, or `hsscan white --kind hand`)",
}
_NEEDS: dict[WhiteMode, Need] = {"target": "target_white", "hand": "hand_white"}


class StoredWhites:
    """The whites of a scan in `target` or `hand` mode."""

    due_s = np.inf

    def __init__(
        self, probe: Probe, mode: WhiteMode, config: Config, references: References, confirmed: bool
    ) -> None:
        self._probe, self._mode, self._references, self._confirmed = probe, mode, references, confirmed
        stored = references.white(probe.detector.info.serial_number, "hand" if mode == "hand" else None)
        if stored is None:
            raise NeedsUser(f"No white is stored. {_TAKE_ONE[mode]}, then resume.", _NEEDS[mode])
        self.stored, self.white = stored, stored_readings(probe, stored)[-1]
        age_s = stored.summary.age_s(probe.rig.clock.utc())
        is_stale = age_s > config.light.max_white_age_s
        self._staleness = f"The stored white is {age_s / 60:.0f} minutes old." if is_stale else ""

    def begin(self, recorder: Recorder, frames: int) -> None:
        self._recorder, raw = recorder, recorder.snapshot()
        if self._mode == "hand" and raw.segments_with(EventName.ASKED_FOR_HAND_WHITE):
            return  # only the closing white is still wanted
        if self._staleness:
            # A resume counts as consent only once the user has been told that the white is stale.
            if not (self._confirmed and raw.segments_with(EventName.TOLD_OF_STALE_WHITE)):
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
        return True

    def end(self) -> None:
        if self._mode == "target":
            return
        if self._holds(self.stored):
            if not (
                self._confirmed and self._recorder.snapshot().segments_with(EventName.ASKED_FOR_HAND_WHITE)
            ):
                self._recorder.log(EventName.ASKED_FOR_HAND_WHITE)
                raise NeedsUser(
                    "Every pixel is measured. Hold the white in front of the scanner, then resume.",
                    "closing_white",
                )
            self.stored = capture_hand_white(self._probe, self._references)
        self._add(self.stored)

    def _holds(self, white: StoredWhite) -> bool:
        return white.summary.taken_at.timestamp() in self._recorder.snapshot().whites["utc_s"]

    def _add(self, white: StoredWhite) -> None:
        raw = self._recorder.snapshot()
        self.white = stored_readings(self._probe, white)[-1]
        last = [
            self.white._replace(counts=counts, exposure_ms=record["exposure_ms"])
            for counts, record in zip(raw.counts(raw.whites[-1:]), raw.whites[-1:], strict=True)
        ]
        steady = all(
            change_between(self._probe.broad(each), self._probe.broad(self.white)) <= MAX_UNWATCHED_DRIFT
            for each in last
        )
        self._recorder.add_stored_white(white, steady)
