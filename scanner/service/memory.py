"""Refuse a scan that this computer could measure but not process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from hscube.errors import InputError
from scanner.models import Config, Estimate

# Processing peaks at a fixed amount, and this much more for each pixel's channel.
PROCESSING_BASE_BYTES, PROCESSING_BYTES_PER_VALUE = 900e6, 22
# A FLAME-T's, since a scan may be admitted while no spectrometer is connected.
_CHANNELS_PER_NM, _MOST_CHANNELS = 2500 / 600, 3648
_USABLE_SHARE = 0.8  # the rest is for the system, the daemon and the next scan
# Where each version of cgroups keeps its limit, by the controller's name in /proc/self/cgroup.
_CGROUP_FILES = {
    "": ("/sys/fs/cgroup", "memory.max"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def require_memory(plan: Estimate, config: Config) -> None:
    """Memory in use now is not counted: it may be free again by the time that the scan is processed."""
    low_nm, high_nm = config.processing.range_nm
    pixel_bytes = PROCESSING_BYTES_PER_VALUE * min((high_nm - low_nm) * _CHANNELS_PER_NM, _MOST_CHANNELS)
    needed_bytes = PROCESSING_BASE_BYTES + plan.rows * plan.cols * pixel_bytes
    if config.service.memory_mb:
        room_bytes, source = config.service.memory_mb * 1e6, "service.memory_mb in the config allows"
    else:
        room_bytes = _USABLE_SHARE * min([psutil.virtual_memory().total, *_cgroup_limits()])
        source = "this computer can spare"
    if needed_bytes <= room_bytes:
        return
    pixels = int((room_bytes - PROCESSING_BASE_BYTES) // pixel_bytes)
    advice = (
        f"Scan at most {pixels:,} pixels, or narrow processing.range_nm in the config."
        if pixels > 0
        else f"Even the smallest scan needs {PROCESSING_BASE_BYTES / 1e9:.2f} GB."
    )
    raise InputError(
        f"Processing {plan.rows} x {plan.cols} pixels needs {needed_bytes / 1e9:.2f} GB of memory, and "
        f"{source} {room_bytes / 1e9:.2f} GB. {advice}"
    )


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits that a container or a systemd unit sets, which psutil does not know."""
    with suppress(OSError):  # only Linux has the file
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUP_FILES:
                root, name = _CGROUP_FILES[controller]
                own = PurePosixPath(group.lstrip("/"))
                for each in (own, *own.parents):
                    with suppress(OSError, ValueError):  # no limit reads "max"
                        yield int(Path(root, each, name).read_text())
