"""How long work may be interrupted before it needs the user's word to go on."""

import sys
import time

MAX_OUTAGE_S = 600.0  # long enough to drive to the next plot
TOO_LONG = (
    f"Work stopped for more than {MAX_OUTAGE_S / 60:g} minutes, so the scanner may have been moved. "
    "Resume if it still stands at this plot; otherwise cancel."
)


def real_time_s() -> float:
    """Return seconds that setting the clock does not change, and that go on while a laptop sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    else:  # noqa: RET505 (the type checker follows platforms through `else` only)
        return time.monotonic()
