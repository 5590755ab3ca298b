"""The warm, low-priority process that turns raw scans into cubes. It alone loads torch."""

import logging
from collections.abc import Callable
from functools import partial

import restore
from hscube.errors import HsscanError
from scanner.models import RestorationFailed, WorkerState
from scanner.service.child import Child, ChildLost, Parent, Patience, lower_priority
from scanner.store import ScanFolder

ATTEMPTS = 3
PATIENCE = Patience(silence_s=3600)  # the largest scan takes minutes, at low priority on a busy laptop

log = logging.getLogger(__name__)


class _Host:
    """The child's side. Its imports are local, so that the daemon can name its methods without them."""

    def __init__(self, parent: Parent) -> None:
        lower_priority()

    def warm_up(self) -> None:
        import scanner.processing  # noqa: F401

        try:
            restore.warm_up()
        except Exception as error:  # a broken torch raises ImportError, OSError, RuntimeError and more
            raise RestorationFailed(
                f"Restoration cannot start: {error}. Scans are still measured and judged."
            ) from error

    def process(self, folder: ScanFolder, method: str | None, compact_raw: bool) -> None:
        from scanner.processing import ProcessingChoices, process_scan

        process_scan(folder, ProcessingChoices(method), compact_raw=compact_raw)

    def publish_measured(self, folder: ScanFolder) -> None:
        from scanner.processing import publish_measured

        publish_measured(folder)

    def compare(self, folder: ScanFolder) -> None:
        from scanner.processing import ProcessingChoices, compare_methods

        compare_methods(folder, ProcessingChoices())


def _start_child() -> Child[_Host]:
    return Child("The restoration worker", _Host)


class Worker:
    """One thread uses it, and any may read `state` and `problem`."""

    def __init__(self) -> None:
        self.state: WorkerState = "warming"
        self.problem = ""
        self._child = _start_child()

    def keep_warm(self, should_stop: Callable[[], bool]) -> None:
        """Load the denoiser, in a new process if the last has died. A failure is retried by the next scan."""
        if not self.problem and (self.state == "warming" or not self._child.is_alive()):
            self.state = "warming"
            try:
                self._call(_Host.warm_up, should_stop)
            except HsscanError as error:
                if not should_stop():
                    self._give_up(str(error))
            else:
                self.state = "ready"

    def process(
        self, folder: ScanFolder, method: str | None, compact_raw: bool, should_stop: Callable[[], bool]
    ) -> None:
        """Publish a scan's cubes. After `RestorationFailed` it has its measured cube and verdict."""
        job = partial(_Host.process, folder=folder, method=method, compact_raw=compact_raw)
        for _ in range(ATTEMPTS):
            try:
                self._work(job, should_stop)
                self.state, self.problem = "ready", ""
                return
            except ChildLost as error:
                if should_stop():
                    raise
                log.warning("%s", error)
        try:
            self._work(partial(_Host.publish_measured, folder=folder), should_stop)
        finally:
            self._give_up(f"The restoration worker died {ATTEMPTS} times. Is the computer short of memory?")
        raise RestorationFailed(self.problem)

    def compare(self, folder: ScanFolder, should_stop: Callable[[], bool]) -> None:
        self._work(partial(_Host.compare, folder=folder), should_stop)

    def close(self) -> None:
        self._child.kill()

    def _work(self, job: Callable[[_Host], None], should_stop: Callable[[], bool]) -> None:
        self.state = "busy"
        try:
            self._call(job, should_stop)
        finally:
            self.state = "down" if self.problem else "ready"
            if self.problem:  # a half-loaded torch cannot be loaded again in the same process
                self._child.kill()

    def _give_up(self, problem: str) -> None:
        log.warning("%s", problem)
        self.state, self.problem = "down", problem
        self._child.kill()

    def _call(self, job: Callable[[_Host], None], should_stop: Callable[[], bool]) -> None:
        if not self._child.is_alive():
            self._child.kill()
            self._child = _start_child()
        self._child.call(job, PATIENCE, should_stop)
