"""Low-priority processes for pictures and exports, so that none can delay the daemon or the rig."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from hscube.errors import HsscanError
from scanner.models import QueueFull
from scanner.service.child import lower_priority, process_context

MAX_WAITING = 32

log = logging.getLogger(__name__)


class WorkerPool:
    """One process, started when first wanted. With one, every job finds the cubes that it has cached."""

    def __init__(self, name: str, modules: list[str], limit_s: float) -> None:
        self._name, self._modules, self._limit_s = name, modules, limit_s
        self._pool: ProcessPoolExecutor | None = None
        self._turn = asyncio.Lock()  # so that the time limit counts from the start of a job
        self._waiting = 0

    async def run[**Arguments, Value](
        self, job: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value:
        if self._waiting >= MAX_WAITING:
            raise QueueFull(f"{self._name} has {MAX_WAITING} requests waiting, which is the limit.")
        self._waiting += 1
        try:
            async with self._turn, asyncio.timeout(self._limit_s):
                for _ in range(2):  # it may have died while idle, so a new one gets one try
                    try:
                        return await self._submit(partial(job, *args, **kwargs))
                    except BrokenProcessPool:
                        self.close()
        except TimeoutError:
            self.close()
            raise HsscanError(f"{self._name} took more than {self._limit_s:g} s, and was stopped.") from None
        finally:
            self._waiting -= 1
        raise HsscanError(f"{self._name} died. Is the computer short of memory?")

    async def warm_up(self) -> None:
        if self._pool is None and not self._waiting:
            await self.run(os.getpid)  # any job starts the process

    def close(self) -> None:
        if self._pool:
            self._lifeline.close()
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    async def _submit[Value](self, job: Callable[[], Value]) -> Value:
        if self._pool is None:
            context = process_context()
            far_end, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, _prepare, (far_end, self._modules))
            log.info("%s is process %s.", self._name, await asyncio.wrap_future(self._pool.submit(os.getpid)))
        return await asyncio.wrap_future(self._pool.submit(job))


class WorkerPools:
    """Apart, so that a long export holds up no click, and a slow map no live picture."""

    def __init__(self) -> None:
        self.live = WorkerPool("The live picture", ["scanner.outputs", "scanner.processing"], 60)
        self.views = WorkerPool("The viewer", ["scanner.outputs", "matplotlib"], 300)
        self.files = WorkerPool("The exporter", [], 3600)

    def close(self) -> None:
        for pool in (self.live, self.views, self.files):
            pool.close()


def _prepare(lifeline: Connection[Any, Any], modules: list[str]) -> None:
    """Start a worker. It ends at once when the daemon closes the other end of `lifeline`, or dies."""

    def end_with_the_daemon() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the daemon decides
    threading.Thread(target=end_with_the_daemon, daemon=True).start()
    lower_priority()
    for module in modules:
        import_module(module)
