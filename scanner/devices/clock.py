"""The clock of a real rig."""

import time


class SystemClock:
    def now(self) -> float:
        return time.perf_counter()  # on Windows, `monotonic` may tick only every 16 ms

    def utc(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))
