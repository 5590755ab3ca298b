"""The daemon's scans: each one's record, in memory and in its folder, joined to its results on request."""

import logging
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from hscube.errors import InputError
from scanner.geometry import REFERENCE_LIMITS, Plan
from scanner.models import (
    Change,
    Config,
    Estimate,
    Labels,
    MethodComparison,
    NotFound,
    Scan,
    ScanRecord,
    ScanSettings,
    State,
)
from scanner.service.advice import fitted_verdict
from scanner.store import Results, ScanFolder

_SHORTEST_ID_PART = 6  # a plot's name, such as A7 or 12, occurs in many ids by chance
RESUME_IF_THERE = "Resume if the scanner stands at the right plot."
COPIED_IN_UNFINISHED = f"This scan is unfinished. {RESUME_IF_THERE}"

log = logging.getLogger(__name__)


class _FolderFacts(NamedTuple):
    """What was read from a scan's folder, which holds for as long as its signature stays the same."""

    signature: object
    labels: Labels
    results: Results
    comparison: MethodComparison | None
    files: tuple[str, ...]
    problems: list[str]


class Catalogue:
    """Records are immutable, so reading needs no lock. Whoever changes them holds the queue's."""

    def __init__(self, data_dir: Path) -> None:
        self.root, self._trash = data_dir / "scans", data_dir / "trash"
        self.root.mkdir(parents=True, exist_ok=True)
        self._scans: dict[str, ScanRecord] = {}
        self._active: dict[str, ScanRecord] = {}
        self._searchable: dict[str, str] = {}
        self._facts: dict[str, _FolderFacts] = {}
        self._unsaved: set[str] = set()
        self._inferred: dict[str, object] = {}  # the signature of each folder that has no readable record
        self.take_in(self.changed_folders()[0])

    def __getitem__(self, scan_id: str) -> ScanRecord:
        if scan := self._scans.get(scan_id):
            return scan
        raise NotFound(f"There is no scan {scan_id[:40]!r}.")

    def folder(self, scan_id: str) -> ScanFolder:
        return ScanFolder(self.root / scan_id)

    def all(self) -> list[ScanRecord]:
        """Return the scans, oldest first."""
        return list(self._scans.values())

    def active(self) -> list[ScanRecord]:
        """Return the few that are unfinished or have work left for the worker, oldest first."""
        return sorted(self._active.copy().values(), key=lambda scan: scan.number)

    @property
    def next_number(self) -> int:
        return max((scan.number for scan in self._scans.values()), default=0) + 1

    def search(self, text: str, state: State | None) -> list[ScanRecord]:
        """Return, newest first, the scans whose id and labels hold every word of `text`."""
        texts = self._searchable.copy()
        for word in set(text.casefold().split()):
            in_ids = len(word) >= _SHORTEST_ID_PART
            texts = {
                key: labels for key, labels in texts.items() if word in labels or (in_ids and word in key)
            }
        found = filter(None, map(self._scans.get, reversed(texts)))
        return [scan for scan in found if scan.state == state] if state else list(found)

    def with_results(self, record: ScanRecord) -> Scan:
        """Join a record to what its folder holds now. A running scan shows no earlier results."""
        facts, shown = self._facts_of(record), record.state != "running"
        message = " ".join([record.message, *facts.problems]).strip()
        verdict = facts.results.verdict if shown else None
        return Scan.model_construct(
            **dict(record.with_labels(facts.labels).with_message(message)),
            verdict=verdict and fitted_verdict(verdict, record),
            provenance=facts.results.provenance if shown else None,
            comparison=facts.comparison if shown else None,
            files=facts.files,
        )

    def is_finished_on_disk(self, record: ScanRecord) -> bool:
        """Return whether its folder has both cubes of a scan that ran to its end."""
        results = self._facts_of(record).results
        return results.is_whole and (
            record.measured or bool(results.provenance and results.provenance.complete)
        )

    def is_inferred(self, scan_id: str) -> bool:
        return scan_id in self._inferred

    def pixels_on_disk(self, scan_id: str) -> int:
        """Count a scan's pixels in its file, or keep the last count if that cannot be read."""
        try:
            return self.folder(scan_id).pixels_on_disk()
        except InputError as error:
            log.warning("%s", error)
            return self[scan_id].pixels_done

    def _facts_of(self, record: ScanRecord) -> _FolderFacts:
        folder = self.folder(record.id)
        signature, known = folder.signature(), self._facts.get(record.id)
        if known and known.signature == signature:
            return known
        results = folder.results()
        labels, problems = known.labels if known else record.labels, list(results.damaged.values())
        try:
            labels = folder.labels(fallback=record)
        except InputError as error:
            problems.append(f"{error} These are the last labels that could be read.")
        comparison = folder.comparison() if results.cubes else None
        facts = _FolderFacts(signature, labels, results, comparison, tuple(folder.files(results)), problems)
        self._facts[record.id] = facts
        if record.id in self._searchable:  # they may have been edited by hand
            self._searchable[record.id] = _searchable(labels)
        return facts

    def add(self, scan: ScanRecord) -> None:
        """Create a new scan's folder, or nothing at all."""
        folder = self.folder(scan.id)
        folder.path.mkdir()
        try:
            folder.relabel(scan.labels)
            folder.save_record(scan)
        except OSError:
            shutil.rmtree(folder.path)
            raise
        self.keep_in_memory(scan)

    def keep_in_memory(self, scan: ScanRecord) -> ScanRecord:
        """Change a record in memory only."""
        earlier, self._scans[scan.id] = self._scans.get(scan.id), scan
        if not earlier or earlier.labels != scan.labels:
            self._searchable[scan.id] = _searchable(scan)
        if scan.unfinished or scan.processing or scan.comparing:
            self._active[scan.id] = scan
        else:
            self._active.pop(scan.id, None)
        return scan

    def save(self, scan: ScanRecord) -> ScanRecord:
        """Change a record durably. With the disk full it changes in memory, and `save_again` catches up."""
        self._inferred.pop(scan.id, None)
        try:
            self.folder(scan.id).save_record(scan)
            self._unsaved.discard(scan.id)
        except OSError as error:
            if scan.id not in self._unsaved:
                log.warning("The state of scan %s could not be saved: %s", scan.id, error)
            self._unsaved.add(scan.id)
        return self.keep_in_memory(scan)

    def save_again(self) -> None:
        for scan_id in list(self._unsaved):
            self.save(self[scan_id])

    def trash(self, scan_id: str) -> None:
        folder = self.folder(scan_id)
        if folder.path.exists():
            with folder.locked():  # refuses while a command is processing it
                self._trash.mkdir(exist_ok=True)
            is_taken = (self._trash / scan_id).exists()  # it was copied back, and is deleted again
            folder.path.rename(self._trash / (f"{scan_id}-{secrets.token_hex(3)}" if is_taken else scan_id))
        self.forget(scan_id)

    def forget(self, scan_id: str) -> None:
        for index in (self._scans, self._searchable, self._active, self._facts, self._inferred):
            index.pop(scan_id, None)
        self._unsaved.discard(scan_id)

    def changed_folders(self) -> tuple[list[str], list[str]]:
        """Return the folders that are new or still being copied in, and the scans whose folder has gone."""
        known = set(self._scans)  # before the listing, so that a scan added meanwhile does not seem gone
        names = {path.name for path in self.root.iterdir()}
        new = [name for name in names - known if self.folder(name).has_record or self.folder(name).holds_data]
        changed = [
            name for name, seen in self._inferred.copy().items() if self.folder(name).signature() != seen
        ]
        return new + [name for name in changed if name in names], list(known - names)

    def take_in(self, names: Iterable[str]) -> list[ScanRecord]:
        """List the scans in these folders. Where one has no readable record, its files tell its state."""
        stored, others = list[ScanRecord](), dict[str, str]()
        for name in sorted(name for name in names if name not in self._scans or name in self._inferred):
            try:
                if record := self.folder(name).record():
                    stored.append(_as_in_folder(record, self.folder(name)))
                    self._inferred.pop(name, None)
                else:
                    others[name] = ""
            except InputError as error:
                log.warning("%s", error)
                others[name] = f"{error} Its state was worked out from its other files."
        taken = [self.keep_in_memory(record) for record in sorted(stored, key=lambda scan: scan.number)]
        return taken + [self._infer(name, problem) for name, problem in others.items()]

    def _infer(self, name: str, problem: str) -> ScanRecord:
        folder, earlier = self.folder(name), self._scans.get(name)
        signature = folder.signature()
        record = _inferred_record(folder, earlier.number if earlier else self.next_number)
        record = _as_in_folder(record.with_message(f"{problem} {record.message}".strip()), folder)
        if record.state == "done" and record.measured and not folder.has_record:
            return self.save(record)  # so that the next start need not open its raw.h5
        self._inferred[name] = signature
        return self.keep_in_memory(record)


def _searchable(labels: Labels) -> str:
    return " ".join(
        [labels.name, labels.plot, labels.site, labels.crop, labels.operator, labels.notes]
    ).casefold()


def _as_in_folder(record: ScanRecord, folder: ScanFolder) -> ScanRecord:
    """The folder's name and its labels are the user's to change, so they outrank the record's."""
    with suppress(InputError):
        record = record.with_labels(folder.labels(fallback=record))
    facts: dict[str, object] = {"id": folder.path.name}
    if "holds_queue" not in record.model_fields_set:  # format 1 tells such a pause only by its message
        own_pause = record.state == "paused" and not (record.held_by or record.measured)
        facts["holds_queue"] = own_pause and bool(record.message)
    return record.model_copy(update=facts)


def _inferred_record(folder: ScanFolder, number: int) -> ScanRecord:
    """Work out a record for a scan that the command line made, or whose record is lost."""
    results = folder.results()
    settings, created_at, pixels_done, measured = ScanSettings(), datetime.now(UTC), 0, False
    plan = Estimate(rows=1, cols=1, pitch_deg=None, mode="step", pixels_total=0, expected_s=0, disk_bytes=0)
    try:
        raw = folder.raw()
    except InputError as error:
        change = Change("done" if results.is_whole else "failed", str(error))
    else:
        header = raw.header
        settings, created_at = header.request, datetime.fromisoformat(header.started_utc)
        pixels_done, measured = int(raw.done.sum()), raw.is_complete
        config, exposures_ms = Config().with_pointing(header.pointing), tuple(header.exposures_ms)
        plan = Plan(settings, config, REFERENCE_LIMITS, header.grid, header.mode, exposures_ms).estimate
        if not measured:
            change = Change("paused", COPIED_IN_UNFINISHED)
        elif results.is_whole:
            change = Change("done")
        else:
            change = Change("failed", "This scan is measured, but has no results yet. Process it.")
    record = ScanRecord(
        **dict(settings),
        id=folder.path.name,
        number=number,
        created_at=created_at,
        plan=plan,
        pixels_total=plan.pixels_total,
    )
    return record.counted(pixels_done, measured).entered(change)
