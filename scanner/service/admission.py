"""What is checked before any work: the grid, the method and the room on the disk."""

import shutil
from pathlib import Path

import restore
from hscube.errors import InputError
from scanner.devices.connect import RigOptions
from scanner.geometry.plan import plan_scan
from scanner.request import ScanRequest
from scanner.service.records import Estimate
from scanner.store.references import References

MB = 1_000_000


def estimate(request: ScanRequest, options: RigOptions, can_stream: bool) -> Estimate:
    """Return what a scan would cover and cost, or refuse what the rig cannot do."""
    restore.method_named(request.method)
    references = References(options.data_dir)
    plan = plan_scan(request, references.apply(options.config), can_stream, references.limits())
    return Estimate(
        rows=plan.grid.rows,
        cols=plan.grid.cols,
        pitch_deg=None if request.points_deg else plan.grid.pitch_deg,
        mode=plan.mode,
        pixels_total=plan.pixels_total,
        expected_s=round(plan.expected_s, 1),
        disk_bytes=plan.disk_bytes,
    )


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def check_room(folder: Path, needed_bytes: int, keep_free_mb: int, promised_bytes: int = 0) -> None:
    """Refuse a scan that would not fit on the disk of `folder`, beside what other scans were promised."""
    room_bytes = max(shutil.disk_usage(nearest_existing(folder)).free - keep_free_mb * MB - promised_bytes, 0)
    if needed_bytes > room_bytes:
        raise InputError(
            f"This scan needs {needed_bytes / MB:,.1f} MB, and the disk has {room_bytes / MB:,.1f} MB "
            "to spare. Free some space or scan fewer pixels."
        )
