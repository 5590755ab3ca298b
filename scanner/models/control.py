"""How a running acquisition talks to whoever started it."""

from typing import NamedTuple, Protocol

from hscube.errors import HsscanError


class Stopped(Exception):
    """A pause or a cancel was asked for. Everything measured is on disk."""


class NeedsUser(HsscanError):
    """The work cannot go on until someone does what the message says."""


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
