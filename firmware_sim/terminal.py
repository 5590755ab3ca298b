"""The simulated controller on a pseudo-terminal, in real time, where any Grbl sender can reach it."""

import os
import select
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from serial import SerialException

from firmware_sim.serial_line import SerialLine

_LONGEST_WAIT_S = 0.05


@contextmanager
def on_terminal(line: SerialLine) -> Iterator[str]:
    """Serve a line that has a real-time clock, and yield the terminal's path. POSIX only."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    stop = threading.Event()
    thread = threading.Thread(target=_serve, args=(line, ours, stop))
    line.connect()
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        stop.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def _serve(line: SerialLine, terminal: int, stop: threading.Event) -> None:
    with suppress(SerialException):  # an unplugged controller falls silent
        while not stop.is_set():
            if arrived := line.read():
                with suppress(BlockingIOError):  # nobody has been reading
                    os.write(terminal, arrived)
            wait_s = min(max(line.next_event_s - line.clock.now(), 0), _LONGEST_WAIT_S)
            if select.select([terminal], [], [], wait_s)[0]:
                line.write(os.read(terminal, 4096))
