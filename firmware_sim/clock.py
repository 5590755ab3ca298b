"""The rig's time, which carries on across a restart."""

import time
from collections.abc import Callable

from firmware_sim.controls import Memory


class FastClock:
    """A clock that stands still while code runs, and jumps to the end of every wait."""

    def __init__(self, memory: Memory, jump_s: Callable[[], float]) -> None:
        self._memory, self._jump_s = memory, jump_s

    def now(self) -> float:
        return float(self._memory.time_s)

    def utc(self) -> float:
        """Return the time of day. It advances with the rig's time, and never falls behind the computer's."""
        now_s = self.now()
        self._memory.utc_at_zero_s = max(self._memory.utc_at_zero_s, time.time() - now_s)
        return float(self._memory.utc_at_zero_s + now_s + self._jump_s())

    def sleep(self, seconds: float) -> None:
        self.wait_until(self.now() + seconds)

    def wait_until(self, time_s: float) -> None:
        self._memory.time_s = max(self._memory.time_s, time_s)


class RealTimeClock(FastClock):
    def __init__(self, memory: Memory, jump_s: Callable[[], float]) -> None:
        super().__init__(memory, jump_s)
        self._origin_s = time.perf_counter() - float(memory.time_s)

    def now(self) -> float:
        self._memory.time_s = now_s = time.perf_counter() - self._origin_s
        return now_s

    def wait_until(self, time_s: float) -> None:
        while (left_s := time_s - self.now()) > 0:
            time.sleep(left_s)
