"""Every scan's record, in memory for quick answers and in its folder to outlive the daemon."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hscube.atomic import replacing
from hscube.errors import InputError
from scanner.request import explain
from scanner.service.errors import NotFound
from scanner.service.logs import SCAN_LOG
from scanner.service.records import Scan, State
from scanner.store.folder import COMPARISON, LABELS, RAW, REFLECTANCE, RESTORED, read_labels

RECORD = "scan.json"
_SHORTEST_ID_PART = 6  # a plot's name, such as A7 or 12, occurs in many ids by chance
FILES = (RAW, REFLECTANCE, RESTORED, COMPARISON, LABELS, SCAN_LOG)

log = logging.getLogger(__name__)


class Catalogue:
    """Records are immutable, so reading needs no lock and never waits for the disk. Writers take turns."""

    def __init__(self, data_dir: Path) -> None:
        self.root, self._trash = data_dir / "scans", data_dir / "trash"
        self.root.mkdir(parents=True, exist_ok=True)
        found = filter(None, map(_read, self.root.glob(f"*/{RECORD}")))
        self._scans: dict[str, Scan] = {}
        self._active: dict[str, Scan] = {}
        self._searchable: dict[str, str] = {}
        for scan in sorted(found, key=lambda scan: scan.number):
            self._keep(scan)
        self._unsaved: set[str] = set()

    def __getitem__(self, scan_id: str) -> Scan:
        if scan := self._scans.get(scan_id):
            return scan
        raise NotFound(f"There is no scan {scan_id[:40]!r}.")

    def all(self) -> list[Scan]:
        """Return the scans, oldest first."""
        return list(self._scans.values())

    def active(self) -> list[Scan]:
        """Return the few that are unfinished or being processed, oldest first."""
        return sorted(self._active.copy().values(), key=lambda scan: scan.number)

    def search(self, text: str, state: State | None) -> list[Scan]:
        """Return, newest first, the scans whose id and labels hold every word of `text`."""
        texts = self._searchable.copy()
        for word in set(text.casefold().split()):
            in_ids = len(word) >= _SHORTEST_ID_PART
            texts = {
                key: labels for key, labels in texts.items() if word in labels or (in_ids and word in key)
            }
        found = filter(None, map(self._scans.get, reversed(texts)))
        return [scan for scan in found if scan.state == state] if state else list(found)

    def add(self, scan: Scan) -> None:
        self._write(scan)
        self._keep(scan)

    def show(self, scan_id: str, **changes: Any) -> Scan:
        """Change a record in memory only."""
        return self._keep(self[scan_id].model_copy(update=changes))

    def save(self, scan_id: str, **changes: Any) -> Scan:
        """Change a record durably. With the disk full it changes in memory, and `save_again` catches up."""
        files = tuple(name for name in FILES if (self.root / scan_id / name).exists())
        scan = self[scan_id].model_copy(update={**changes, "files": files})
        try:
            self._write(scan)
            self._unsaved.discard(scan_id)
        except OSError as error:
            if scan_id not in self._unsaved:
                log.warning("The state of scan %s could not be saved: %s", scan_id, error)
            self._unsaved.add(scan_id)
        return self._keep(scan)

    def save_again(self) -> None:
        for scan_id in list(self._unsaved):
            self.save(scan_id)

    def trash(self, scan_id: str) -> None:
        folder = self.root / scan_id
        if folder.exists():
            self._trash.mkdir(exist_ok=True)
            folder.rename(self._trash / scan_id)
        del self._scans[scan_id], self._searchable[scan_id]
        self._active.pop(scan_id, None)
        self._unsaved.discard(scan_id)

    def _keep(self, scan: Scan) -> Scan:
        self._scans[scan.id], self._searchable[scan.id] = scan, _searchable(scan)
        if scan.unfinished or scan.processing:
            self._active[scan.id] = scan
        else:
            self._active.pop(scan.id, None)
        return scan

    def _write(self, scan: Scan) -> None:
        with replacing(self.root / scan.id / RECORD) as temporary:
            temporary.write_text(scan.model_dump_json(indent=1), encoding="utf-8")


def _searchable(scan: Scan) -> str:
    return f"{scan.name} {scan.plot} {scan.site} {scan.crop} {scan.operator} {scan.notes}".casefold()


def _read(path: Path) -> Scan | None:
    try:
        scan = Scan.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        log.warning("Left out %s, whose record cannot be read: %s", path.parent, reason)
        return None
    edits: dict[str, Any] = {"id": path.parent.name}  # the folder's name and its labels are the user's
    if (path.parent / LABELS).exists():
        with suppress(InputError):
            edits |= dict(read_labels(path.parent))
    return scan.model_copy(update=edits)
