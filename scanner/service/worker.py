"""The warm, low-priority process that turns raw scans into reflectance and restores them."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hscube.atomic import discard_partials
from hscube.errors import HsscanError
from scanner.service.child import Child, ChildLost, Parent, Patience, lower_priority
from scanner.service.records import Summary, WorkerState
from scanner.store.folder import REFLECTANCE, RESTORED

ATTEMPTS = 3
PATIENCE = Patience(silence_s=3600)  # the largest scan takes minutes, at low priority on a busy laptop

log = logging.getLogger(__name__)


class _Host:
    """The child's side. Its imports are local, so that only the child pays for torch."""

    def __init__(self, parent: Parent) -> None:
        lower_priority()
        from scanner.processing.products import warm_up

        warm_up()

    def ping(self) -> None:
        """Return once the warm-up is over."""

    def process(self, folder: Path, method: str | None) -> Summary:
        from scanner.processing.products import process_scan

        return Summary.model_validate_json(process_scan(folder, method).model_dump_json())


class Worker:
    """Starts warming at once, and again if it dies. One thread uses it; any may read `state`."""

    state: WorkerState

    def __init__(self) -> None:
        self._start()

    def keep_warm(self, should_stop: Callable[[], bool]) -> None:
        """Wait for the warm-up, in a new process if the last one has died."""
        if not self._child.is_alive():
            self._child.kill()
            self._start()
        if self.state == "warming":
            self._call(_Host.ping, should_stop)

    def process(self, folder: Path, method: str | None, should_stop: Callable[[], bool] = bool) -> Summary:
        """Write a scan's derived files."""
        for _ in range(ATTEMPTS):
            for name in (REFLECTANCE, RESTORED):
                discard_partials(folder / name)
            try:
                self.keep_warm(should_stop)
                self.state = "busy"
                summary: Summary = self._call(
                    partial(_Host.process, folder=folder, method=method), should_stop
                )
                return summary
            except ChildLost as error:
                if should_stop():
                    raise
                log.warning("%s", error)
        raise HsscanError(f"The restoration worker died {ATTEMPTS} times. Is the computer short of memory?")

    def close(self) -> None:
        self._child.kill()

    def _start(self) -> None:
        self._child = Child("The restoration worker", _Host)
        self.state = "warming"

    def _call(self, work: Callable[[_Host], Any], should_stop: Callable[[], bool]) -> Any:
        try:
            return self._child.call(work, PATIENCE, should_stop)
        finally:
            self.state = "ready" if self._child.is_alive() else "down"
