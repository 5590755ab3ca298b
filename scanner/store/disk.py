"""Room on a disk, and locks on its files. The system frees a lock when its owner dies."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hscube.errors import InputError
from scanner.models import DiskFull

MB = 1_000_000


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def spare_bytes(folder: Path, keep_free_mb: int = 0) -> int:
    """Return what may still be written on the disk of `folder`, which need not exist yet."""
    return max(shutil.disk_usage(nearest_existing(folder)).free - keep_free_mb * MB, 0)


def require_room(
    folder: Path, what: str, needed_bytes: int, keep_free_mb: int, promised_bytes: int = 0
) -> None:
    """Refuse work that would not fit on the disk, beside what has been promised to other work."""
    room_bytes = max(spare_bytes(folder, keep_free_mb) - promised_bytes, 0)
    if needed_bytes > room_bytes:
        raise DiskFull(
            f"{what} needs {needed_bytes / MB:,.1f} MB, and the disk has {room_bytes / MB:,.1f} MB to spare. "
            "Free some space."
        )


@contextmanager
def locking(path: Path, refusal: InputError, wait_s: float = 0) -> Iterator[None]:
    """Hold the lock file `path`, or raise `refusal` if another process keeps it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise refusal from None
    try:
        yield
    finally:
        lock.release()
