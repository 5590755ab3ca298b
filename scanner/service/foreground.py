"""One scan or one reference with no daemon: the same device process, recovery and worker, but no queue."""

import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Protocol

import restore
from hscube.errors import HsscanError, InputError
from scanner.devices import RigOptions
from scanner.geometry import plan_scan
from scanner.models import Control, Estimate, NeedsUser, ReferenceKind, ScanSettings, Stopped
from scanner.service.locks import own_rig
from scanner.service.logs import scan_log
from scanner.service.memory import require_memory
from scanner.service.outage import MAX_OUTAGE_S, real_time_s
from scanner.service.supervisor import DevicesMissing, DeviceSupervisor
from scanner.service.worker import Worker
from scanner.store import References, ScanFolder, nearest_existing, require_room

LOOK_AGAIN_S = 0.1

log = logging.getLogger(__name__)


def estimate(request: ScanSettings, options: RigOptions, can_stream: bool = True) -> Estimate:
    """Return what a scan would cover and cost, or refuse what the rig cannot do."""
    restore.method_named(request.method)
    references = References(options.data_dir)
    return plan_scan(request, references.apply(options.config), can_stream, references.limits()).estimate


class Operator(Control, Protocol):
    """Whoever sits at the terminal."""

    def has_seen_progress(self) -> bool: ...

    def announce(self, phase: str) -> None: ...

    def confirms(self, question: str) -> bool:
        """Ask for something to be done, and return whether the work may go on."""


def require_free_folder(path: Path) -> None:
    if not (existing := nearest_existing(path)).is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that you can write to. Choose another --out.")
    if ScanFolder(path).holds_data:
        raise InputError(
            f"{path} already holds a scan. Choose another --out, or finish it with `hsscan scan --resume`."
        )


def request_to_finish(folder: ScanFolder) -> ScanSettings:
    """Return an interrupted scan's settings, with the labels that it has now."""
    raw = folder.raw()
    if raw.is_complete and folder.results().is_whole:
        raise InputError(
            f"The scan in {folder.path} is complete. `hsscan process` computes its results again."
        )
    return raw.header.request.model_copy(update=dict(folder.labels(fallback=raw.header.request)))


def scan_into(
    folder: ScanFolder,
    request: ScanSettings,
    options: RigOptions,
    operator: Operator,
    confirmed: bool = False,
) -> None:
    """Make or finish the scan in `folder`, and process it."""
    plan = estimate(request, options)
    if not folder.has_raw:
        require_memory(plan, options.config)
        require_room(folder.path, "This scan", plan.disk_bytes, options.config.service.keep_free_mb)
    with own_rig(options), closing(Worker()) as worker, ThreadPoolExecutor(1) as warming:
        has_failed = threading.Event()
        warming.submit(worker.keep_warm, has_failed.is_set)  # torch loads while the rig scans
        try:
            _measure(folder, request, options, operator, confirmed, plan.disk_bytes)
        except BaseException:
            has_failed.set()
            raise
        operator.announce("restoring")
        warming.shutdown()
        with scan_log(folder):
            worker.process(folder, None, True, operator.stop_requested)
            if request.has_several_exposures:
                operator.announce("comparing the methods")
                try:
                    worker.compare(folder, operator.stop_requested)
                except (HsscanError, OSError) as error:  # the scan is done without it
                    log.warning("The methods were not compared: %s", error)


def _measure(
    folder: ScanFolder,
    request: ScanSettings,
    options: RigOptions,
    operator: Operator,
    confirmed: bool,
    disk_bytes: int,
) -> None:
    with folder.claimed(), scan_log(folder), closing(DeviceSupervisor(options)) as devices:
        if not folder.has_raw:
            folder.relabel(request.labels)
        while True:
            try:
                return devices.scan(
                    request, folder, disk_bytes, confirmed, operator.report, operator.stop_requested
                )
            except NeedsUser as question:
                confirmed = operator.confirms(str(question))
                if not confirmed:
                    raise
            except DevicesMissing:
                confirmed = False
                if not operator.has_seen_progress() or not _devices_return(devices, operator):
                    raise


def capture_now(kind: ReferenceKind, request: ScanSettings, options: RigOptions, operator: Control) -> None:
    with own_rig(options), closing(DeviceSupervisor(options)) as devices:
        devices.capture(kind, request, operator.report, operator.stop_requested)


def _devices_return(devices: DeviceSupervisor, operator: Operator) -> bool:
    until_s = real_time_s() + MAX_OUTAGE_S
    while not devices.connected and real_time_s() < until_s:
        if operator.stop_requested():
            raise Stopped
        operator.announce("waiting for the devices")
        time.sleep(LOOK_AGAIN_S)
        devices.tend(operator.stop_requested)
    return real_time_s() < until_s
