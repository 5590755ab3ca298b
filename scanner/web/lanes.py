"""Low-priority processes for results, so that no picture or export can delay the daemon or the rig."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import ParamSpec, TypeVar

from scanner.service.child import Child, ChildLost, Parent, Patience, lower_priority
from scanner.service.errors import QueueFull

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

MAX_WAITING = 32


class Lane:
    """One process, started when first wanted, that does one job at a time."""

    def __init__(self, name: str, modules: list[str], limit_s: float, closing: threading.Event) -> None:
        self._name, self._modules, self._limit_s, self._closing = name, modules, limit_s, closing
        self._child: Child[None] | None = None
        self._turn = asyncio.Lock()  # waited for on the event loop, so that a queue holds no threads
        self._waiting = 0

    async def run(
        self, job: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value:
        if self._waiting >= MAX_WAITING:
            raise QueueFull(f"{self._name} has {MAX_WAITING} requests waiting, which is the limit.")
        self._waiting += 1
        try:
            async with self._turn:
                return await asyncio.to_thread(self._call, partial(job, *args, **kwargs))
        finally:
            self._waiting -= 1

    async def warm_up(self) -> None:
        if self._child is None and not self._waiting:
            await self.run(bool)

    def close(self) -> None:
        if self._child:
            self._child.kill()

    def _call(self, job: Callable[[], Value]) -> Value:
        order = partial(_do, job), Patience(self._limit_s), self._closing.is_set
        if self._child:
            try:
                return self._child.call(*order)
            except ChildLost:  # it may have died while idle, so a new one gets one try
                if self._closing.is_set():
                    raise
        self._child = Child(self._name, partial(_prepare, self._modules))
        return self._child.call(*order)


class Lanes:
    """Apart, so that a long export holds up no click, and a slow map no live picture."""

    def __init__(self, closing: threading.Event) -> None:
        self.live = Lane(
            "The live picture", ["scanner.processing.live", "scanner.processing.pictures"], 60, closing
        )
        self.views = Lane("The viewer", ["scanner.processing.pictures"], 300, closing)
        self.files = Lane("The exporter", [], 3600, closing)

    def close(self) -> None:
        for lane in (self.live, self.views, self.files):
            lane.close()


def _prepare(modules: list[str], parent: Parent) -> None:
    lower_priority()
    for module in modules:
        import_module(module)


def _do(job: Callable[[], Value], host: None) -> Value:
    return job()
