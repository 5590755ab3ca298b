"""How a running acquisition talks to whoever started it."""

from typing import Literal, NamedTuple, Protocol

from hscube.errors import HsscanError

# A white to be taken by hand or on the target, a hand-held white to close a scan, or one to be taken away.
Need = Literal["hand_white", "target_white", "closing_white", "white_away"]
# The phases in which the user must act at once.
HOLD_THE_WHITE, TAKE_THE_WHITE_AWAY = "hold the white", "take the white away"


class Stopped(Exception):
    """A pause or a cancel was asked for. Everything measured is on disk."""


class NeedsUser(HsscanError):
    """The work cannot go on until someone does what the message says."""

    def __init__(self, message: str, need: Need | None = None) -> None:
        super().__init__(message)
        self.need = need  # lets the page offer the step itself


class Progress(NamedTuple):
    phase: str
    pixels_done: int  # safely on disk
    seconds_left: float
    light: float | None  # the last white relative to the first
    exposure_ms: float  # the longest in use, which bounds a healthy silence


class Control(Protocol):
    def stop_requested(self) -> bool: ...

    def report(self, progress: Progress) -> None: ...


class Unattended:
    """The control of work that nobody watches or stops."""

    def stop_requested(self) -> bool:
        return False

    def report(self, progress: Progress) -> None:
        pass
