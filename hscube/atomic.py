"""Replace a file so that a crash leaves either the old one or the whole new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hscube.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same extension; on success it durably becomes `path`."""
    temporary = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def discard_partials(path: Path) -> None:
    """Remove what a killed process left of its attempts to replace `path`, whose writer the caller is."""
    for leftover in path.parent.glob(f".partial-*-{path.name}"):
        leftover.unlink(missing_ok=True)


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Refuse to replace `path` unless the user asked for that, and a scan's measurement even then."""
    if path.name.lower() == "raw.h5" and path.exists():
        raise InputError(f"{path} is a scan's measurement and is never replaced. Choose another name.")
    if file := next((folder for folder in path.parents if folder.is_file()), None):
        raise InputError(f"Cannot write {path}: {file} is a file, not a folder.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")
