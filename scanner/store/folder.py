"""A scan's folder. This module alone knows its files' names, and which of them are up to date."""

import json
import math
import secrets
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import h5py
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from hscube.atomic import discard_leftovers, replacing, replacing_together
from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import hdf5
from hscube.formats.stored_numbers import plain_attrs
from scanner.models import (
    FORMAT_VERSION,
    Conflict,
    Labels,
    MethodComparison,
    NotFound,
    Provenance,
    ScanRecord,
    Source,
    Verdict,
    explain,
)
from scanner.store.disk import locking
from scanner.store.raw import RawScan

_RAW, _LABELS, _RECORD, _LOG = "raw.h5", "labels.json", "scan.json", "scan.log"
_COMPARISON, _PANEL, _LOCK = "comparison.json", "panel", ".lock"
CUBE_FILES: dict[Source, str] = {"measured": "reflectance.h5", "restored": "restored.h5"}
_OWN_FILES = (_RAW, *CUBE_FILES.values(), _COMPARISON, _LABELS, _LOG, _RECORD)
_LOCK_WAIT_S = 1.0  # outlasts the writing of a small file, but not a scan or its processing
_COMPARISON_JSON = TypeAdapter(MethodComparison)


class _LabelsFile(Labels):
    """Keys that a user or a later release has added are kept when the file is written again."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)  # a plot typed as 12 is "12"
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Results:
    """What a folder holds of its scan's results. Those that later frames have outdated do not count."""

    cubes: dict[Source, Path] = field(default_factory=dict)
    damaged: dict[Source, str] = field(default_factory=dict)  # the problem with each unreadable cube
    provenance: Provenance | None = None
    verdict: Verdict | None = None
    is_outdated: bool = False

    @property
    def is_whole(self) -> bool:
        return len(self.cubes) == len(CUBE_FILES)

    def verdict_lines(self) -> list[str]:
        return self.verdict.lines() if self.verdict else []


@dataclass(frozen=True)
class ScanFolder:
    """The one way to a scan's files. Whoever changes the frames or the results holds `locked`."""

    path: Path

    @classmethod
    def owning(cls, file: Path) -> Self | None:
        """Return the scan that keeps one of its own files at this path, whether or not it exists yet."""
        file = file.resolve()
        candidates = [file.parent] if file.name.lower() in _OWN_FILES else []
        candidates += [file.parent.parent] if file.parent.name == _PANEL else []
        return next((cls(folder) for folder in candidates if _has_any(folder, _RAW, _LABELS, _RECORD)), None)

    @property
    def name(self) -> str:
        """The scan's id."""
        return self.path.resolve().name

    @property
    def raw_file(self) -> Path:
        return self.path / _RAW

    @property
    def log_file(self) -> Path:
        return self.path / _LOG

    @property
    def has_raw(self) -> bool:
        return self.raw_file.exists()

    @property
    def has_record(self) -> bool:
        return _has_any(self.path, _RECORD)

    @property
    def holds_data(self) -> bool:
        return _has_any(self.path, _RAW, *CUBE_FILES.values())

    def signature(self) -> tuple[tuple[int, int, int] | None, ...]:
        """Return a value that changes whenever any of the scan's files does."""
        return tuple(file_signature(self.path / name) for name in _OWN_FILES)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other hsscan from scanning into the folder or processing it."""
        if not self.path.is_dir():
            raise InputError(f"The scan's folder {self.path} is gone.")
        busy = Conflict(f"Another hsscan is scanning or processing {self.path}. Wait until it has finished.")
        with locking(self.path / _LOCK, busy, _LOCK_WAIT_S):
            try:
                discard_leftovers(self.path)
                yield
            finally:
                with suppress(OSError):  # Windows cannot remove an open file, and removes it on release
                    (self.path / _LOCK).unlink()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder if need be, and lock it. A scan that never began leaves nothing behind."""
        is_new = not self.path.exists()
        absent = [self.path / name for name in (_LABELS, _LOG) if not (self.path / name).exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self.locked():
                try:
                    yield
                finally:
                    for path in [] if self.has_raw else absent:
                        path.unlink(missing_ok=True)
        finally:
            if is_new and not self.has_raw:
                with suppress(OSError):
                    self.path.rmdir()

    # The frames.

    def raw(self, verify: bool = True) -> RawScan:
        if not self.raw_file.is_file():
            raise InputError(f"{self.path} holds no {_RAW}, so it is not a scan's folder.")
        return RawScan(self.raw_file, verify=verify)

    def pixels_on_disk(self) -> int:
        return int(self.raw().done.sum()) if self.has_raw else 0

    # The user's labels, and the daemon's record.

    def labels(self, fallback: Labels | None = None) -> Labels:
        """Return the labels, or `fallback` where the folder has none."""
        return (self._read_json(_LABELS, _LabelsFile) or fallback or Labels()).labels

    def relabel(self, changes: Labels, fallback: Labels | None = None) -> Labels:
        """Store the labels that are set in `changes`, and keep the others. A damaged file is set aside."""
        try:
            stored = self._read_json(_LABELS, _LabelsFile)
        except InputError:
            stored = None
            (self.path / _LABELS).rename(self.path / f"labels-damaged-{secrets.token_hex(3)}.json")
        stored = stored or _LabelsFile(**dict((fallback or Labels()).labels))
        changed = changes.model_fields_set & set(Labels.model_fields)
        stored = stored.model_copy(update={name: getattr(changes, name) for name in changed})
        self._write_text(_LABELS, stored.model_dump_json(indent=1))
        return stored.labels

    def record(self) -> ScanRecord | None:
        return self._read_json(_RECORD, ScanRecord)

    def save_record(self, record: ScanRecord) -> None:
        self._write_text(_RECORD, record.model_dump_json(indent=1))

    def _read_json[Model: BaseModel](self, name: str, model: type[Model]) -> Model | None:
        path = self.path / name
        try:
            return model.model_validate_json(path.read_bytes().removeprefix(BOM_UTF8))
        except FileNotFoundError:
            return None
        except (ValidationError, OSError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else error.strerror
            raise InputError(f"{path} cannot be read ({reason}). It must be JSON in UTF-8.") from error

    def _write_text(self, name: str, text: str) -> None:
        with replacing(self.path / name) as temporary:
            temporary.write_text(text, "utf-8")

    # The results.

    def results(self) -> Results:
        cubes, damaged, attrs = dict[Source, Path](), dict[Source, str](), dict[str, Any]()
        provenance = None
        for source, name in CUBE_FILES.items():
            if not (path := self.path / name).exists():
                continue
            try:
                with h5py.File(path, "r", locking=False) as file:
                    own_attrs = plain_attrs(file.attrs)
                own = Provenance.model_validate(own_attrs)
            except OSError, KeyError, ValueError, RuntimeError:
                damaged[source] = f"{path} is damaged. Process the scan again."
                continue
            if provenance is None:
                provenance, attrs = own, own_attrs
            if own.results_id == provenance.results_id:  # they differ after a crash between two renames
                cubes[source] = path
        if provenance and self._has_frames_beyond(provenance):
            return Results(is_outdated=True)
        return Results(cubes, damaged, provenance, Verdict.from_attrs(attrs))

    def _has_frames_beyond(self, made: Provenance) -> bool:
        """Frames are only ever added. Cubes of format 1 do not count them, but give their duration."""
        if made.complete or made.duration_s is None:
            return False
        try:
            raw = self.raw()
        except InputError:
            return False  # with raw.h5 lost, the cubes are the best that is left
        return raw.frame_count > (made.raw_frames or math.inf) or raw.duration_s > made.duration_s + 1e-3

    def cube_file(self, source: Source = "best") -> Path:
        """Return the file of an up-to-date cube. The best is the restored one, where there is one."""
        results = self.results()
        if results.is_outdated:
            raise self._outdated()
        for wanted in ("restored", "measured") if source == "best" else (source,):
            if wanted in results.damaged:
                raise InputError(results.damaged[wanted])
            if wanted in results.cubes:
                return results.cubes[wanted]
        cube = "cube" if source == "best" else f"{source} cube"
        raise Conflict(f"{self.path} has no {cube}. If it is a scan, run `hsscan process` on it.")

    def source_of(self, file: Path) -> Source | None:
        """Return which of the scan's cubes has this file's name."""
        return next((source for source, name in CUBE_FILES.items() if name == file.name), None)

    def comparison(self) -> MethodComparison | None:
        try:
            return _COMPARISON_JSON.validate_json((self.path / _COMPARISON).read_bytes())
        except OSError, ValidationError:
            return None

    def files(self, results: Results) -> dict[str, Path]:
        """Return the files that may be handed out, by name: no outdated results, and not the record."""
        names = [_RAW, *(path.name for path in results.cubes.values()), _LABELS, _LOG]
        names += [_COMPARISON] if results.cubes else []
        return {
            name: self.path / name for name in _OWN_FILES if name in names and (self.path / name).is_file()
        }

    def file(self, name: str) -> Path:
        """Return one of `files`, or say why it cannot be had."""
        results = self.results()
        if name in (files := self.files(results)):
            return files[name]
        if results.is_outdated and name in (*CUBE_FILES.values(), _COMPARISON):
            raise self._outdated()
        raise NotFound(f"Scan {self.name} has no such file. It has: {', '.join(files) or 'none yet'}.")

    def _outdated(self) -> Conflict:
        return Conflict(f"The scan in {self.path} was resumed after it was processed. Process it again.")

    def panel_file(self) -> Path | None:
        """Return the panel calibration that was given after the scan, which outranks the one in raw.h5."""
        files = sorted((self.path / _PANEL).glob("[!.]*"))
        if len(files) > 1:  # the results say which came last; a file's time does not survive a copy
            made = self.results().provenance
            files = [file for file in files if made and file.name == made.panel_calibration] or files
        if len(files) > 1:
            raise InputError(
                f"{self.path / _PANEL} holds {len(files)} panel files. Delete all but one, or give --panel."
            )
        return files[0] if files else None

    def publish(self, cube: Cube, panel_file: Path | None = None) -> None:
        with self.publishing([_source_of(cube)], panel_file) as write:
            write(cube)

    @contextmanager
    def publishing(
        self, sources: Sequence[Source], panel_file: Path | None = None
    ) -> Iterator[Callable[[Cube], None]]:
        """Yield a function that writes a new cube. The old ones and their panel file stay until the end."""
        with replacing_together(*(self.path / CUBE_FILES[source] for source in sources)) as temporaries:
            yield lambda cube: hdf5.create(temporaries[sources.index(_source_of(cube))], cube, compact=True)
            if panel_file:
                (self.path / _PANEL).mkdir(exist_ok=True)
                with replacing(self.path / _PANEL / panel_file.name) as copy:
                    copy.write_bytes(panel_file.read_bytes())
            (self.path / _COMPARISON).unlink(missing_ok=True)
        if "restored" not in sources:
            (self.path / CUBE_FILES["restored"]).unlink(missing_ok=True)
        if panel_file:
            for earlier in (self.path / _PANEL).glob("[!.]*"):
                if not earlier.samefile(self.path / _PANEL / panel_file.name):
                    earlier.unlink()

    def publish_comparison(self, comparison: MethodComparison) -> None:
        self._write_text(_COMPARISON, json.dumps(comparison, indent=1))


def _source_of(cube: Cube) -> Source:
    return "restored" if cube.is_restored else "measured"


def _has_any(folder: Path, *names: str) -> bool:
    """A folder that may not be read, such as lost+found, has none."""
    return any(file_signature(folder / name) for name in names)


def file_signature(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes when the file is written or replaced, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def find_scans(path: Path) -> list[ScanFolder]:
    """Return the scan in a folder, or else those in its subfolders or in a daemon's data folder."""
    if ScanFolder(path).holds_data:
        return [ScanFolder(path)]
    inside = map(ScanFolder, sorted([*path.glob("*/"), *path.glob("scans/*/")]))
    return [folder for folder in inside if folder.holds_data]
