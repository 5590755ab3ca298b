"""Replace a file so that a crash leaves either the old one or the whole new one."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hscube.errors import InputError

_TEMPORARY_NAME = re.compile(r"\.partial-((?P<process>\d{1,9})\.)?[0-9a-f]{8}-")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same extension; on success it durably becomes `path`."""
    with replacing_together(path) as (temporary,):
        yield temporary


@contextmanager
def replacing_together(*paths: Path) -> Iterator[list[Path]]:
    """Do the same for files of one folder. None is renamed until all are on the disk; then each in turn."""
    folder = paths[0].parent
    discard_leftovers(folder)
    temporaries = [folder / f".partial-{os.getpid()}.{secrets.token_hex(4)}-{path.name}" for path in paths]
    try:
        yield temporaries
        for temporary in temporaries:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        for temporary, path in zip(temporaries, paths, strict=True):
            temporary.replace(path)
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def discard_leftovers(folder: Path) -> None:
    """Remove the temporary files of processes that were killed while they wrote in this folder."""
    for leftover in folder.glob(".partial-*-*"):
        ours = _TEMPORARY_NAME.match(leftover.name)
        if ours and not (ours["process"] and _is_running(int(ours["process"]))):
            with suppress(OSError):
                leftover.unlink()


def _is_running(process_id: int) -> bool:
    import psutil  # rarely needed, and every command loads this module

    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be a file, and an existing file unless the user asked to replace it."""
    if file := next((folder for folder in path.parents if folder.is_file()), None):
        raise InputError(f"Cannot write {path}: {file} is a file, not a folder.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")
