"""The queue, the device supervisor and the workers."""

from scanner.service.daemon import VERSION, ScanService
from scanner.service.doctor import run_checks
from scanner.service.foreground import (
    capture_now,
    estimate,
    request_to_finish,
    require_free_folder,
    scan_into,
)
from scanner.service.locks import own_data, own_rig
from scanner.service.logs import log_daemon
from scanner.service.supervisor import DeviceSupervisor
from scanner.service.worker_pool import WorkerPools

__all__ = [
    "VERSION",
    "DeviceSupervisor",
    "ScanService",
    "WorkerPools",
    "capture_now",
    "estimate",
    "log_daemon",
    "own_data",
    "own_rig",
    "request_to_finish",
    "require_free_folder",
    "run_checks",
    "scan_into",
]
