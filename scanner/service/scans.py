"""The daemon without its HTTP: the queue, the rig's thread and the worker's thread."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Literal, Self

import restore
from hscube.errors import HsscanError
from scanner.devices.connect import RigOptions
from scanner.request import ScanRequest, Strict
from scanner.service import admission
from scanner.service.catalogue import Catalogue
from scanner.service.errors import QueueFull
from scanner.service.locks import own_data, own_rig
from scanner.service.logs import scan_log
from scanner.service.outage import MAX_OUTAGE_S
from scanner.service.records import (
    DeviceStatus,
    Estimate,
    Scan,
    ScanOrder,
    State,
    White,
    WhiteOrder,
    WorkerState,
)
from scanner.service.rig_loop import RigLoop, count_pixels
from scanner.service.scan_queue import ScanQueue
from scanner.service.supervisor import DeviceSupervisor
from scanner.service.white_queue import WhiteQueue
from scanner.service.worker import Worker
from scanner.store.references import References, WhiteSummary

HEARTBEAT_S = 2.0
VERSION = version("hsscan")

log = logging.getLogger(__name__)


class Health(Strict):
    status: Literal["ok", "degraded"]
    version: str
    simulated: bool
    devices: DeviceStatus
    worker: WorkerState
    running: str | None
    queued: int
    light: float | None
    last_white: WhiteSummary | None
    last_white_age_s: float | None
    last_white_stale: bool
    disk_free_bytes: int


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
            self.queue.recover(
                self._outage_was_short(),
                lambda scan_id: count_pixels(self.folder(scan_id), self.scan(scan_id).pixels_done),
            )
            self._look_at_disk()
            self._devices = DeviceSupervisor(self._options)
            stack.callback(self._devices.close)
            self._worker = Worker()
            stack.callback(self._worker.close)
            rig = RigLoop(self._devices, self._catalogue, self.queue, self.whites, self.config, self.closing)
            for step in (rig.step, self._process_next, self._beat):
                thread = threading.Thread(target=self._repeat, args=(step,))
                thread.start()
                stack.callback(thread.join)
                stack.callback(self._wake_to_close)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def scan(self, scan_id: str) -> Scan:
        return self._catalogue[scan_id]

    def folder(self, scan_id: str) -> Path:
        return self._catalogue.root / self.scan(scan_id).id

    def scans(
        self, q: str = "", state: State | None = None, limit: int = 50, offset: int = 0
    ) -> tuple[list[Scan], int]:
        """Return one page of the matching scans, newest first, and how many match."""
        found = self._catalogue.search(q, state)
        return found[offset : offset + limit], len(found)

    def estimate(self, request: ScanRequest) -> Estimate:
        return admission.estimate(request, self._options, self._devices.status.can_stream)

    def submit(self, order: ScanOrder, idempotency_key: str | None = None) -> Scan:
        plan = self.estimate(order.request)
        return self.queue.add(order, lambda: self._admit(plan), idempotency_key)

    def process(self, scan_id: str, method: str | None = None, overwrite: bool = False) -> Scan:
        restore.method_named(method)
        return self.queue.ask_to_process(scan_id, method, overwrite)

    def capture(self, order: WhiteOrder) -> White:
        self.estimate(order.request)
        return self.whites.add(order.chosen_kind, order.request)

    def health(self) -> Health:
        scans, white = self._catalogue.active(), self._last_white
        running = next((scan for scan in scans if scan.state == "running"), None)
        devices, worker = self._devices.status, self._worker.state
        # A white from the future means that the clock was set, so its age is not small either.
        age_s = abs(time.time() + devices.clock_ahead_s - white.taken_at.timestamp()) if white else None
        return Health(
            status="degraded" if devices.state == "missing" or worker == "down" else "ok",
            version=VERSION,
            simulated=self._options.simulate,
            devices=devices,
            worker=worker,
            running=running.id if running else None,
            queued=sum(scan.state == "queued" for scan in scans),
            light=running.light if running else None,
            last_white=white,
            last_white_age_s=age_s,
            last_white_stale=(age_s or 0) > self.config.light.max_white_age_s,
            disk_free_bytes=self._disk_free_bytes,
        )

    def _admit(self, plan: Estimate) -> Estimate:
        limits = self.config.service
        waiting = [
            scan for scan in self._catalogue.active() if scan.state in ("queued", "running") or scan.held_by
        ]
        if len(waiting) >= limits.max_queue:
            raise QueueFull(f"{len(waiting)} scans are waiting, which is the limit. Wait, or cancel some.")
        promised_bytes = sum(scan.plan.disk_bytes for scan in waiting)
        admission.check_room(self.data_dir, plan.disk_bytes, limits.keep_free_mb, promised_bytes)
        return plan

    def _outage_was_short(self) -> bool:
        """A clock that has gone backwards says nothing of the outage, which then counts as long."""
        return (
            self._alive.exists() and -HEARTBEAT_S < time.time() - self._alive.stat().st_mtime < MAX_OUTAGE_S
        )

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.closing.is_set():
            try:
                step()
            except Exception as error:
                if not self.closing.is_set():
                    log.error("%s", error, exc_info=not isinstance(error, HsscanError))
                    self.closing.wait(HEARTBEAT_S)

    def _process_next(self) -> None:
        self._worker.keep_warm(self.closing.is_set)
        with self.queue.changed:
            self.queue.changed.wait_for(lambda: self.queue.next_to_process() or self.closing.is_set(), 1)
        if (waiting := self.queue.next_to_process()) and not self.closing.is_set():
            scan, method = waiting
            try:
                with scan_log(self.folder(scan.id)):
                    summary = self._worker.process(self.folder(scan.id), method, self.closing.is_set)
                    log.info("Scan %s has its verdict: %s", scan.id, summary.verdict)
                self.queue.processed(scan.id, summary)
            except (HsscanError, OSError) as error:
                if not self.closing.is_set():  # the next start does it again
                    self.queue.processing_failed(scan.id, error)

    def _beat(self) -> None:
        self.closing.wait(HEARTBEAT_S)
        with self.queue.changed:
            self._catalogue.save_again()
        self._look_at_disk()

    def _look_at_disk(self) -> None:
        """Gather here what `health` says of the disk, so that a busy disk cannot delay an answer."""
        with suppress(OSError):
            self._alive.touch()
        self._disk_free_bytes = shutil.disk_usage(self.data_dir).free
        self._last_white = References(self.data_dir).last_white()

    def _wake_to_close(self) -> None:
        self.closing.set()
        with self.queue.changed:
            self.queue.changed.notify_all()
