"""One scan or one reference with no daemon: the same device process, recovery and worker, but no queue."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from hscube.errors import InputError
from scanner.acquire.control import Control, NeedsUser, Stopped
from scanner.devices.connect import RigOptions
from scanner.request import ScanRequest
from scanner.service.admission import check_room, estimate, nearest_existing
from scanner.service.locks import SCAN_LOCK, own_rig, own_scan
from scanner.service.logs import SCAN_LOG, scan_log
from scanner.service.outage import MAX_OUTAGE_S, real_time_s
from scanner.service.records import ReferenceKind, Summary
from scanner.service.supervisor import DevicesMissing, DeviceSupervisor
from scanner.service.worker import Worker
from scanner.store.folder import LABELS, RAW, RESTORED, holds_scan, write_labels
from scanner.store.raw import RawScan

LOOK_AGAIN_S = 0.1


class Operator(Control, Protocol):
    """Whoever sits at the terminal."""

    def has_seen_progress(self) -> bool: ...

    def announce(self, phase: str) -> None: ...

    def confirms(self, question: str) -> bool:
        """Ask for something to be done, and return whether the work may go on."""


def check_free(folder: Path) -> None:
    if not (existing := nearest_existing(folder)).is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that you can write to. Choose another --out.")
    if holds_scan(folder):
        raise InputError(
            f"{folder} already holds a scan. Choose another --out, or finish it with `hsscan scan --resume`."
        )


def request_to_finish(folder: Path) -> ScanRequest:
    raw = RawScan(folder)
    if raw.segments_with("complete") and (folder / RESTORED).exists():
        raise InputError(f"The scan in {folder} is complete. `hsscan process` computes its results again.")
    return raw.header.request


def scan_into(
    folder: Path, request: ScanRequest, options: RigOptions, operator: Operator, confirmed: bool = False
) -> Summary:
    """Make or finish the scan in `folder`, and process it."""
    disk_bytes = estimate(request, options, can_stream=True).disk_bytes
    if not (folder / RAW).exists():
        check_room(folder, disk_bytes, options.config.service.keep_free_mb)
    with own_rig(options), _working_in(folder), closing(Worker()) as worker:
        if not (folder / RAW).exists():
            write_labels(folder, request.labels)
        with closing(DeviceSupervisor(options)) as devices:

            def attempt(confirmed: bool) -> None:
                devices.scan(request, folder, disk_bytes, confirmed, operator.report, operator.stop_requested)

            _persist(attempt, devices, operator, confirmed)
        operator.announce("restoring")
        return worker.process(folder, request.method, operator.stop_requested)


def capture(kind: ReferenceKind, request: ScanRequest, options: RigOptions, operator: Control) -> None:
    with own_rig(options), closing(DeviceSupervisor(options)) as devices:
        devices.capture(kind, request, operator.report, operator.stop_requested)


def _persist(
    attempt: Callable[[bool], None], devices: DeviceSupervisor, operator: Operator, confirmed: bool
) -> None:
    while True:
        try:
            return attempt(confirmed)
        except NeedsUser as question:
            confirmed = operator.confirms(str(question))
            if not confirmed:
                raise
        except DevicesMissing:
            confirmed = False
            if not operator.has_seen_progress() or not _devices_return(devices, operator):
                raise


def _devices_return(devices: DeviceSupervisor, operator: Operator) -> bool:
    until_s = real_time_s() + MAX_OUTAGE_S
    while not devices.connected and real_time_s() < until_s:
        if operator.stop_requested():
            raise Stopped
        operator.announce("waiting for the devices")
        time.sleep(LOOK_AGAIN_S)
        devices.tend(operator.stop_requested)
    return real_time_s() < until_s


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Own the folder and log into it. A scan that never began leaves nothing behind."""
    absent = [folder / name for name in (LABELS, SCAN_LOG) if not (folder / name).exists()]
    is_new = not folder.exists()
    try:
        with own_scan(folder), scan_log(folder):
            yield
    finally:
        if not (folder / RAW).exists() and not (folder / SCAN_LOCK).exists():
            with suppress(OSError):
                for path in absent:
                    path.unlink(missing_ok=True)
                if is_new:
                    folder.rmdir()
