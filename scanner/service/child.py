"""A child process that takes one call at a time, can be killed, and never outlives its parent."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext
from queue import SimpleQueue
from typing import Any, NamedTuple

import psutil

from hscube.errors import HsscanError
from scanner.models import Stopped
from scanner.service.outage import real_time_s

POLL_S = 0.02
NICENESS = 10
_STOP = "stop"
_ALLOCATIONS_PER_COLLECTION = 50_000  # at Python's 700, collecting takes a tenth of the time to load torch

log = logging.getLogger(__name__)


def process_context() -> SpawnContext:
    """Start children as fresh interpreters: a fork would copy the threads' locks and the open files."""
    return multiprocessing.get_context("spawn")


class ChildLost(HsscanError):
    """The process died, or was killed because it fell silent or did not stop."""


class UnexpectedFault(HsscanError):
    """The work raised an unforeseen error, so the state of the child is unknown."""


@dataclass
class Patience:
    """How long a call may be silent, also once it is asked to stop, before its process is killed."""

    silence_s: float
    stop_s: float = 0.0


class _Result(NamedTuple):
    value: Any = None
    error: Exception | None = None


class Child[Host]:
    """The parent's end. The child makes one `host`, and each call is a function of that host."""

    def __init__(self, name: str, make_host: Callable[[Parent], Host]) -> None:
        self._name = name
        context = process_context()
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, make_host), name=name, daemon=True)
        self._process.start()
        far_end.close()
        log.info("%s is process %s.", name, self._process.pid)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def call[Value](
        self,
        work: Callable[[Host], Value],
        patience: Patience,
        should_stop: Callable[[], bool] = bool,
        on_report: Callable[[Any], None] = lambda report: None,
    ) -> Value:
        """Run `work` in the child, and return or raise what it does. Each report is a sign of life."""
        try:
            self._send(work)
            result = self._wait(patience, should_stop, on_report)
        except BaseException:
            self.kill()  # its answer would be taken for that of the next call
            raise
        if result.error:
            raise result.error
        value: Value = result.value
        return value

    def kill(self) -> None:
        self._process.kill()
        self._process.join(5)  # a process stuck in a driver cannot even be killed
        self._pipe.close()

    def _wait(
        self, patience: Patience, should_stop: Callable[[], bool], on_report: Callable[[Any], None]
    ) -> _Result:
        heard_s, stop_asked_s = real_time_s(), None
        while True:
            message, now_s = self._receive(), real_time_s()
            if isinstance(message, _Result):
                return message
            # Check the silence first: after a laptop's sleep, a waiting message must not hide the break.
            if now_s - heard_s > patience.silence_s:
                raise ChildLost(f"{self._name} gave no sign of life for {now_s - heard_s:.0f} s.")
            if isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
            elif message is not None:
                on_report(message)
                heard_s = now_s
            if stop_asked_s is None and should_stop():
                stop_asked_s = now_s
                self._send(_STOP)
            if stop_asked_s is not None and now_s - max(stop_asked_s, heard_s) >= patience.stop_s:
                raise ChildLost(f"{self._name} was ended to stop its work.")

    def _send(self, message: object) -> None:
        with suppress(OSError):  # a dead child shows at the next read
            self._pipe.send(message)

    def _receive(self) -> Any:
        try:
            return self._pipe.recv() if self._pipe.poll(POLL_S) else None
        except EOFError, OSError:
            self._process.join(1)
            raise ChildLost(f"{self._name} ended with status {self._process.exitcode}.") from None


class Parent:
    """The child's end."""

    def __init__(self, pipe: Connection[Any, Any]) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()
        self._stop = threading.Event()
        self.calls: SimpleQueue[Callable[[Any], Any]] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def stop_requested(self) -> bool:
        return self._stop.is_set()

    def report(self, message: object) -> None:
        with self._sending, suppress(OSError):  # with the parent gone, the listener ends this process
            self._pipe.send(message)

    put_nowait = report  # what a QueueHandler calls

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._pipe.recv()
                if message == _STOP:
                    self._stop.set()
                else:
                    self._stop.clear()
                    self.calls.put(message)
        os._exit(1)  # the only way out while the main thread hangs in a read


def lower_priority() -> None:
    """Make this process give way to the daemon and the devices."""
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(NICENESS)


def raise_priority() -> None:
    """Put this process before a browser, where the system allows: a late read loses a sweep's frame."""
    with suppress(psutil.AccessDenied):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.HIGH_PRIORITY_CLASS)
        else:
            psutil.Process().nice(-NICENESS)


def _serve(pipe: Connection[Any, Any], make_host: Callable[[Parent], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    parent = Parent(pipe)
    logging.getLogger().addHandler(QueueHandler(parent))  # type: ignore[arg-type]
    logging.getLogger("scanner").setLevel(logging.INFO)
    host = make_host(parent)
    while True:
        parent.report(_answer(parent.calls.get(), host))


def _where(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}, line {frame.lineno}"


def _answer(work: Callable[[Any], Any], host: Any) -> _Result:
    try:
        return _Result(work(host))
    except (HsscanError, OSError, Stopped) as error:
        return _Result(error=error)
    except Exception as error:
        log.exception("Unexpected fault")
        return _Result(error=UnexpectedFault(f"Unexpected fault {error!r} at {_where(error)}."))
