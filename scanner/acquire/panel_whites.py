"""Watch the light on the panel: the more it changes, the more often."""

import numpy as np

from hscube.cube import Array
from scanner.acquire.exposure import outshines, white_exposure_ms
from scanner.acquire.panel_search import edges_in_place
from scanner.acquire.probe import Probe, Reading
from scanner.acquire.recheck import flat_landmarks, recheck
from scanner.acquire.recorder import Recorder
from scanner.geometry import CALM_REVISIT_S
from scanner.models import NeedsUser
from scanner.store import EventName, PanelPlace

STEADY_CHANGE = 0.02  # between two whites; within this, a straight line between them is right
_RESTLESS_REVISIT_S = 3.5
_RESTLESS_FOR_S = 60.0  # longer than the lulls between fair-weather clouds
_NEW_LEVEL = 1.04  # a white this many times brighter or darker than the last confirmed one is checked
_MOST_DISAGREEMENTS = 3
_SHADED = (
    "The scene is brighter than the white panel, so the panel is probably in shade. Light it as the crop is "
    "lit, then resume. Resuming as it is flags the values."
)


def change_between(first: Array, second: Array) -> float:
    """Return the fractional change between two broad whites."""
    return float(abs(second.sum() / first.sum() - 1))


class PanelWhites:
    """The whites of a scan in `panel` mode. Each says whether the light was steady since the last."""

    def __init__(self, probe: Probe, place: PanelPlace, reflectance: float, accepts_doubt: bool) -> None:
        self._reflectance = reflectance
        self._probe, self._place, self._accepts_doubt = probe, place, accepts_doubt
        self._changed_s, self._disagreements, self._is_doubtful = -np.inf, 0, False
        self._face_panel(probe.glance_ms)
        self._exposure_ms = white_exposure_ms(probe)
        self.white = self._read()
        self._first = self._confirmed = probe.broad(self.white)

    def begin(self, recorder: Recorder, frames: int) -> None:
        self._recorder, self._frames = recorder, frames
        recorder.log(EventName.PANEL_FOUND, values=(*self._place.centre_deg, *self._place.size_deg))
        whites = [self.white, *self._more(frames - 1)]
        self.white = whites[-1]
        recorder.add_whites(whites, steady=False)

    @property
    def due_s(self) -> float:
        restless = self.white.middle_s - self._changed_s < _RESTLESS_FOR_S
        return self.white.middle_s + (_RESTLESS_REVISIT_S if restless else CALM_REVISIT_S)

    def revisit(self) -> bool:
        """Take a white, and return whether the light has been steady since the last."""
        probe, recorder = self._probe, self._recorder
        self._face_panel(probe.glance_ms)  # the frame under way on arrival is lost, so keep it short
        before, white = probe.broad(self.white), self._read()
        level = probe.broad(white)
        steady = change_between(before, level) <= STEADY_CHANGE
        if not steady:
            self._changed_s = white.middle_s
        trusted = steady and self._lights_the_scene_too(white, level)
        self.white, probe.heartbeat.light = white, float(level.sum() / self._first.sum())
        recorder.add_whites([white], trusted)
        if trusted and recorder.latest:
            self._require_unshaded(level)
        recorder.latest.clear()
        return trusted

    def before_closing_ties(self) -> bool:
        """Nothing is needed: the panel gives their light, and its edges their pointing."""
        return True

    def interrupt(self) -> bool:
        """Close a run that stops early, and return whether the pointing holds."""
        self._probe.heartbeat.phase = "white"
        self.revisit()
        return self.end()

    def end(self) -> bool:
        """Right after a revisit: add whites to lower their noise, and return whether the pointing holds."""
        self._face_panel(self._exposure_ms)
        if more := self._more(self._frames - 1):
            self._recorder.add_whites(more, steady=False)
        # Two pairs of prism angles give each direction, and a real rig aims them a little differently.
        if any(edges_in_place(self._probe, self._place, branch) for branch in (None, 1, -1)):
            self._recorder.log(EventName.POINTING_PASSED)
            return True
        self._recorder.log(EventName.POINTING_FAILED, "The panel's edges moved: a motor lost steps.")
        return False

    def _face_panel(self, exposure_ms: float) -> None:
        self._probe.turn(self._probe.nearest_angles(self._place.centre_deg), exposure_ms)

    def _read(self) -> Reading:
        white = self._probe.expose(self._exposure_ms)[0]
        if self._probe.is_saturated(white) or self._probe.peak_per_ms(white) * white.exposure_ms < 1000:
            self._exposure_ms = white_exposure_ms(self._probe)
            white = self._probe.expose(self._exposure_ms)[0]
        return white

    def _more(self, frames: int) -> list[Reading]:
        return [
            each
            for each in self._probe.expose(self._exposure_ms, frames)
            if not self._probe.is_saturated(each)
        ]

    def _lights_the_scene_too(self, white: Reading, level: Array) -> bool:
        """Tell a cloud, which dims the scene as well, from a shadow on the panel or a panel that has gone."""
        factor = float(np.exp(abs(np.log(level.sum() / self._confirmed.sum()))))
        if factor < _NEW_LEVEL:
            return True
        landmarks = flat_landmarks(self._recorder.snapshot())
        if landmarks is None or not recheck(self._probe, landmarks, white).level_differs:
            self._confirmed, self._disagreements = level, 0
            return True
        self._disagreements += 1  # a cloud's edge may have come just now
        if self._disagreements >= _MOST_DISAGREEMENTS:
            raise NeedsUser(
                "The white changed but the light on the scene did not, so the panel is shaded or has moved. "
                "Put that right, then resume."
            )
        return False

    def _require_unshaded(self, level: Array) -> None:
        if self._is_doubtful or not outshines(
            np.array([self._probe.broad(each) for each in self._recorder.latest]), level / self._reflectance
        ):
            return
        if not self._accepts_doubt:
            self._recorder.log(EventName.PANEL_WAS_SHADED)
            raise NeedsUser(_SHADED)
        self._is_doubtful = True
        self._recorder.log(
            EventName.DOUBTFUL_WHITE_ACCEPTED,
            "The scene was brighter than the white, which may have been shaded.",
        )
