"""The daemon without its HTTP: the queue, the rig's thread and the worker's thread."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.metadata import version
from typing import Self

import restore
from hscube.errors import HsscanError
from scanner.devices import RigOptions
from scanner.models import (
    Conflict,
    Estimate,
    Health,
    Queue,
    QueueFull,
    Scan,
    ScanOrder,
    ScanRecord,
    ScanSettings,
    State,
    White,
    WhiteOrder,
)
from scanner.service.catalogue import Catalogue
from scanner.service.foreground import estimate
from scanner.service.locks import own_data, own_rig
from scanner.service.logs import scan_log
from scanner.service.memory import require_memory
from scanner.service.outage import MAX_OUTAGE_S
from scanner.service.rig_loop import RigLoop
from scanner.service.scan_queue import ScanQueue
from scanner.service.supervisor import DeviceSupervisor
from scanner.service.white_queue import WhiteQueue
from scanner.service.worker import Worker
from scanner.store import References, ScanFolder, require_room, spare_bytes

HEARTBEAT_S = 1.0
CLOCK_SLACK_S = 2.0  # a FAT disk rounds a file's time up by this much
VERSION = version("hsscan")

log = logging.getLogger(__name__)


class ScanService:
    """A context manager. Its methods may be called from any thread, and none waits for a device."""

    def __init__(self, options: RigOptions) -> None:
        self._options = options
        self.config, self.data_dir = options.config, options.data_dir
        self.closing = threading.Event()
        self._alive = self.data_dir / "alive"  # its time of change tells a restart how long it took

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(own_data(self.data_dir))
            stack.enter_context(own_rig(self._options))
            self._catalogue = Catalogue(self.data_dir)
            self.queue = ScanQueue(self._catalogue)
            self.whites = WhiteQueue(self.queue.changed)
            self.queue.recover(self._outage_was_short())
            self._scans_folder = self._catalogue.root.stat()
            self._look_at_disk()
            self._devices = DeviceSupervisor(self._options)
            stack.callback(self._devices.close)
            self._worker = Worker()
            stack.callback(self._worker.close)
            rig = RigLoop(self._devices, self._catalogue, self.queue, self.whites, self.config, self.closing)
            for step in (rig.step, self._work_next, self._look_after_files):
                thread = threading.Thread(target=self._repeat, args=(step,))
                thread.start()
                stack.callback(thread.join)
                stack.callback(self._wake_to_close)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def record(self, scan_id: str) -> ScanRecord:
        return self._catalogue[scan_id]

    def with_results(self, record: ScanRecord) -> Scan:
        return self._catalogue.with_results(record)

    def folder(self, scan_id: str) -> ScanFolder:
        return self._catalogue.folder(self.record(scan_id).id)

    def search(self, text: str = "", state: State | None = None) -> list[ScanRecord]:
        """Return the matching scans, newest first, with any that have just been copied in."""
        if not self._folder_problem():
            self.queue.follow_folders()
        return self._catalogue.search(text, state)

    def estimate(self, request: ScanSettings) -> Estimate:
        plan = estimate(request, self._options, self._devices.status.can_stream)
        require_memory(plan, self.config)
        return plan

    def submit(self, order: ScanOrder, idempotency_key: str | None = None) -> Scan:
        plan = self.estimate(order)
        return self.with_results(self.queue.add(order, lambda: self._admit(plan), idempotency_key))

    def process(self, scan_id: str, method: str | None = None, overwrite: bool = False) -> Scan:
        restore.method_named(method)
        return self.with_results(self.queue.ask_to_process(scan_id, method, overwrite))

    def capture(self, order: WhiteOrder) -> White:
        estimate(request := order.as_request(), self._options, self._devices.status.can_stream)
        self._require_data_folder()
        return self.whites.add(order.chosen_kind, request)

    def work_ahead(self) -> Queue:
        references = self.whites.unfinished()  # first, since a white's scans change before it ends
        scans = [scan for scan in self._catalogue.active() if scan.unfinished]
        return Queue(scans=scans, references=references)

    def health(self) -> Health:
        scans, white = self._catalogue.active(), self._last_white
        running = next((scan for scan in scans if scan.state == "running"), None)
        devices, worker = self._devices.status, self._worker.state
        age_s = white.age_s(time.time() + devices.clock_ahead_s) if white else None
        missing = devices.message if devices.state == "missing" else ""
        problems = " ".join(filter(None, [self._disk_problem, missing, self._worker.problem]))
        return Health(
            status="degraded" if problems else "ok",
            message=problems,
            version=VERSION,
            simulated=self._options.simulate,
            devices=devices,
            worker=worker,
            running=running.id if running else None,
            waiting=self.queue.first_waiting(),
            queued=sum(scan.state == "queued" for scan in scans),
            light=running.light if running else None,
            last_white=white,
            last_white_age_s=age_s,
            last_white_stale=(age_s or 0) > self.config.light.max_white_age_s,
            disk_free_bytes=self._disk_free_bytes,
        )

    def _admit(self, plan: Estimate) -> Estimate:
        self._require_data_folder()
        limits = self.config.service
        waiting = [
            scan for scan in self._catalogue.active() if scan.state in ("queued", "running") or scan.held_by
        ]
        if len(waiting) >= limits.max_queue:
            raise QueueFull(f"{len(waiting)} scans are waiting, which is the limit. Wait, or cancel some.")
        promised_bytes = sum(scan.plan.disk_bytes for scan in waiting)
        require_room(self.data_dir, "This scan", plan.disk_bytes, limits.keep_free_mb, promised_bytes)
        return plan

    def _outage_was_short(self) -> bool:
        """If the clock has gone backwards, the outage's length is unknown, so it counts as long."""
        return (
            self._alive.exists() and -CLOCK_SLACK_S < time.time() - self._alive.stat().st_mtime < MAX_OUTAGE_S
        )

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.closing.is_set():
            try:
                step()
            except Exception as error:
                if not self.closing.is_set():
                    log.error("%s", error, exc_info=not isinstance(error, HsscanError))
                    self.closing.wait(HEARTBEAT_S)

    def _work_next(self) -> None:
        self._worker.keep_warm(self.closing.is_set)
        with self.queue.changed:
            self.queue.changed.wait_for(lambda: self.queue.next_for_worker() or self.closing.is_set(), 1)
        if (waiting := self.queue.next_for_worker()) and not self.closing.is_set():
            scan, method = waiting
            with scan_log(folder := self._catalogue.folder(scan.id)):
                if scan.processing:
                    self._process(scan, folder, method)
                else:
                    self._compare(scan, folder)

    def _process(self, scan: ScanRecord, folder: ScanFolder, method: str | None) -> None:
        try:
            self._worker.process(folder, method, not scan.unfinished, self.closing.is_set)
        except (HsscanError, OSError) as error:
            if not self.closing.is_set():  # the next start does it again
                self.queue.processing_failed(scan.id, error)
        else:
            log.info("Scan %s has its verdict: %s", scan.id, " ".join(folder.results().verdict_lines()))
            self.queue.processed(scan.id)

    def _compare(self, scan: ScanRecord, folder: ScanFolder) -> None:
        try:
            self._worker.compare(folder, self.closing.is_set)
        except (HsscanError, OSError) as error:
            if self.closing.is_set():
                return
            log.warning("The methods were not compared on scan %s: %s", scan.id, error)
        self.queue.compared(scan.id)

    def _look_after_files(self) -> None:
        self.closing.wait(HEARTBEAT_S)
        self._look_at_disk()
        if not self._disk_problem:
            with self.queue.changed:
                self._catalogue.save_again()
            self.queue.follow_folders()
            self.queue.follow_results()

    def _require_data_folder(self) -> None:
        if problem := self._folder_problem():
            raise Conflict(problem)

    def _folder_problem(self) -> str:
        with suppress(OSError):
            if os.path.samestat(self._catalogue.root.stat(), self._scans_folder):
                return ""
        return (
            f"The data folder {self.data_dir} has been moved, deleted or unplugged. Put it back, or start "
            "the daemon again."
        )

    def _look_at_disk(self) -> None:
        """Gather here what `health` says of the disk, so that a busy disk cannot delay an answer."""
        self._disk_problem = self._folder_problem()
        if not self._disk_problem:
            with suppress(OSError):
                self._alive.touch()
            self._disk_free_bytes = spare_bytes(self.data_dir)
            self._last_white = References(self.data_dir).last_white()

    def _wake_to_close(self) -> None:
        self.closing.set()
        with self.queue.changed:
            self.queue.changed.notify_all()
