"""Never splice two plots: before a scan goes on, see that the scanner still looks at the same one."""

from scanner.acquire.panel_whites import PanelWhites
from scanner.acquire.probe import Probe
from scanner.acquire.recheck import Landmarks, Recheck, first_landmarks, recheck, scattered_landmarks
from scanner.acquire.recorder import Recorder
from scanner.acquire.stored_whites import StoredWhites
from scanner.models import NeedsUser

_TRIES = 12  # for light that is steady during the look


def require_same_scene(probe: Probe, recorder: Recorder, whites: PanelWhites | StoredWhites) -> bool:
    """Return True, or raise. A scan whose opening line may have slipped can match no scene.

    If it lacks no pixel, return False: it can end as it is, but nothing may be measured again.
    """

    def seen_again(landmarks: Landmarks) -> Recheck:
        for _ in range(_TRIES):
            found = recheck(probe, landmarks, whites.white)
            if whites.revisit():
                break
        return found

    if (first := first_landmarks(recorder.snapshot())) is None:
        return True
    probe.heartbeat.phase = "checking the scene"
    found = seen_again(first)
    if found.matches and not found.level_differs:
        return True
    # In wind no pixel looks just as it did, but many together still show the same plot.
    if (scattered := scattered_landmarks(recorder.snapshot())) and not found.level_differs:
        found = seen_again(scattered)
        if found.correlates and not found.level_differs:
            return True
    if recorder.missing.any() or recorder.snapshot().well_aimed(first.records).all():
        raise NeedsUser(
            "The scene differs from the one that this scan began with, so the scanner has moved or the white "
            "is wrong. Put that right and resume, or cancel and keep what was measured."
        )
    return False
