"""Keep whoever started an acquisition informed, and notice when they want it stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scanner.models import Control, Progress, Stopped

_REPORT_EVERY_S = 0.1  # of real time, whichever clock the rig has


class Heartbeat:
    def __init__(self, control: Control, pixels_done: int = 0, seconds_left: float = 0.0) -> None:
        self._control = control
        # Gives the pixels done and the seconds left. Each stage of the work puts in its own.
        self.progress: Callable[[], tuple[int, float]] = lambda: (pixels_done, seconds_left)
        self.phase = "white"
        self.light: float | None = None
        self._longest_ms, self._reported_s, self._stoppable = 0.0, -_REPORT_EVERY_S, True

    def beat(self, exposure_ms: float) -> None:
        """Call before each wait for a frame. Raises `Stopped` if that has been asked for."""
        if exposure_ms > self._longest_ms or time.monotonic() - self._reported_s >= _REPORT_EVERY_S:
            self._longest_ms = max(self._longest_ms, exposure_ms)
            self.report()
        if self._stoppable and self._control.stop_requested():
            raise Stopped

    def report(self, silent_ms: float = 0.0) -> None:
        """`silent_ms` announces a wait that is longer than any exposure."""
        self._reported_s = time.monotonic()
        longest_ms = max(self._longest_ms, silent_ms)
        self._control.report(Progress(self.phase, *self.progress(), self.light, longest_ms))

    @contextmanager
    def unstoppable(self) -> Iterator[None]:
        self._stoppable = False
        try:
            yield
        finally:
            self._stoppable = True
