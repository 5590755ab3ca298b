"""The daemon's log, and the part of it that is kept with each scan."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from scanner.store import ScanFolder

FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s")

_log = logging.getLogger("scanner")
_log.setLevel(logging.INFO)


def log_daemon(data_dir: Path) -> None:
    """Log to standard error, which systemd keeps, and to a bounded file."""
    logging.raiseExceptions = False  # on a full disk each line would print a traceback
    data_dir.mkdir(parents=True, exist_ok=True)
    file = RotatingFileHandler(data_dir / "hsscan.log", maxBytes=2_000_000, backupCount=2, encoding="utf-8")
    for handler in (logging.StreamHandler(), file):
        handler.setFormatter(FORMAT)
        logging.getLogger().addHandler(handler)


class _ScanLog(logging.Handler):
    """Opens its file for each line: on Windows an open file would keep its folder from the trash."""

    def __init__(self, folder: ScanFolder) -> None:
        super().__init__()
        self._path, self._thread = folder.log_file, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
                print(FORMAT.format(record), file=file)


@contextmanager
def scan_log(folder: ScanFolder) -> Iterator[None]:
    """Copy what this thread, and the child that it is calling, log into the scan's folder."""
    handler = _ScanLog(folder)
    _log.addHandler(handler)
    try:
        yield
    finally:
        _log.removeHandler(handler)
