"""One owner for a data folder, and one for a rig. The system frees a lock when its owner dies."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from hscube.errors import InputError
from scanner.devices.connect import RigOptions

SCAN_LOCK = ".lock"


def own_data(data_dir: Path) -> AbstractContextManager[None]:
    refusal = f"Another hsscan daemon is using {data_dir}. Stop it, or choose another --data-dir."
    return _owning(data_dir / "daemon.lock", refusal)


@contextmanager
def own_scan(folder: Path) -> Iterator[None]:
    with _owning(folder / SCAN_LOCK, f"Another hsscan is scanning into {folder}."):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file, and removes it on release
                (folder / SCAN_LOCK).unlink()


def own_rig(options: RigOptions) -> AbstractContextManager[None]:
    """Hold the rig even while its devices are unplugged or being reopened."""
    if options.simulate:
        refusal = (
            f"Another hsscan is driving the simulated rig of {options.data_dir}. Stop it, or use its page."
        )
        return _owning(options.data_dir / "simulator.lock", refusal)
    port = options.config.motors.port
    path = platformdirs.user_cache_path("hsscan") / f"{hashlib.sha256(port.encode()).hexdigest()[:16]}.lock"
    return _owning(path, f"Another hsscan is driving the rig on {port}. Stop it, or use its page.")


@contextmanager
def _owning(path: Path, refusal: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None
    try:
        yield
    finally:
        lock.release()
