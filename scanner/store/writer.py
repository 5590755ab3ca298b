"""Stream frames into raw.h5 so that no crash loses or changes a pixel marked done."""

import math
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array
from scanner.store.layout import (
    JOURNAL_BYTES,
    RECORD,
    Event,
    FrameKind,
    counts_crcs,
    create_raw_file,
    group_of,
    note_closing,
    record_crcs,
)
from scanner.store.raw import RawScan, all_spectrometers

FLUSH_EVERY_S = 0.05
_MOST_WAITING_FRAMES = 4096  # a disk that has stalled stops the scan instead of filling the memory
Write = tuple[str, int, bytes]  # dataset, bytes from its start, content


@dataclass
class _Batch:
    """Each list reaches the disk before the next is written, so a marker never outruns its data."""

    spectra: list[Write] = field(default_factory=list)
    records: list[Write] = field(default_factory=list)
    done: list[Write] = field(default_factory=list)


@dataclass
class _Table:
    """Where one spectrometer's next frame goes."""

    group: str
    pixels: int
    next_record: int
    next_slot: int
    records: int
    slots: int

    @classmethod
    def of(cls, raw: RawScan) -> Self:
        in_slots = raw.table[raw.readable & (raw.table["kind"] != FrameKind.PIXEL)]
        in_cells = 0 if raw.spectrometer else math.prod(raw.header.counts_shape[:3])
        next_slot, pixels = int(in_slots["slot"].max(initial=-1)) + 1, raw.slot_counts.shape[1]
        return cls(
            group_of(raw.spectrometer), pixels, raw.frame_count, next_slot, in_cells + raw.slots, raw.slots
        )


class RawWriter:
    """Appends to an existing raw.h5. A thread does the writing, so acquisition never waits for the disk.

    Values go straight to their offsets in the file, so a viewer's HDF5 lock is not in the way.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        if not RawScan(path).can_append:
            _rewrite(path)
        self._open()
        self._batch, self._failure = _Batch(), list[OSError]()
        self._batch_lock, self._file_lock = threading.Lock(), threading.Lock()
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_often, name="raw.h5", daemon=True)
        self._flusher.start()

    def _open(self) -> None:
        raws = all_spectrometers(self._path)
        self._offsets = {name: offset for raw in raws for name, offset in raw.offsets.items() if offset}
        self._tables = [_Table.of(raw) for raw in raws]
        self._shape, self._done = raws[0].header.counts_shape, raws[0].done
        self.pixels_on_disk, self._journal_end = int(self._done.sum()), len(raws[0].journal)
        self._file = self._path.open("r+b", buffering=0)

    def add_pixel(self, records: Array, counts: Array) -> None:
        """Store one cell's frames, (exposure,) and (exposure, pixel), and mark it done."""
        records["kind"], records["slot"] = FrameKind.PIXEL, np.arange(len(records))
        self._make_room(0, len(records))
        self.fill_cell(int(records["row"][0]), int(records["col"][0]), counts, records)

    def fill_cell(self, row: int, col: int, counts: Array, records: Array | None = None) -> None:
        """Put (exposure, pixel) counts in a cell and mark it done. A cell that is done never changes."""
        if self._done[row, col]:
            return
        self._done[row, col] = True
        _, rows, cols, pixels = self._shape
        cell = row * cols + col
        with self._batch_lock:
            for plane, spectrum in enumerate(counts):
                self._batch.spectra.append(
                    ("counts", 2 * pixels * (plane * rows * cols + cell), _bytes(spectrum))
                )
            if records is not None:
                self._append(self._tables[0], records, counts)
            self._batch.done.append(("done", cell, b"\1"))

    def add_frames(self, records: Array, counts: Array, spectrometer: int = 0) -> None:
        """Store frames that have no cell of their own."""
        self._make_room(spectrometer, len(records))
        table = self._tables[spectrometer]
        records["slot"] = table.next_slot + np.arange(len(records))
        with self._batch_lock:
            start = 2 * table.pixels * table.next_slot
            self._batch.spectra.append((f"{table.group}frames/counts", start, _bytes(counts)))
            self._append(table, records, counts)
        table.next_slot += len(records)

    def log(self, event: Event) -> None:
        line = event.model_dump_json(exclude_defaults=True).encode() + b"\n"
        if self._journal_end + len(line) >= JOURNAL_BYTES:
            raise OSError(
                f"The journal of {self._path} is full after thousands of resumes. Start a new scan."
            )
        with self._batch_lock:
            self._batch.records.append(("scan/journal", self._journal_end, line + b"\0"))
        self._journal_end += len(line)

    @property
    def done(self) -> Array:
        """The cells handed to this writer, whether or not they have reached the disk yet."""
        return self._done

    def _append(self, table: _Table, records: Array, counts: Array) -> None:
        records["counts_crc"] = counts_crcs(counts)
        records["record_crc"] = record_crcs(records)
        start = RECORD.itemsize * table.next_record
        self._batch.records.append((f"{table.group}frames/record", start, records.tobytes()))
        table.next_record += len(records)

    def _make_room(self, spectrometer: int, frames: int) -> None:
        if self._failure or len(self._batch.spectra) > _MOST_WAITING_FRAMES:
            self.flush()
        table = self._tables[spectrometer]
        if table.next_slot + frames > table.slots or table.next_record + frames > table.records:
            self._grow(spectrometer, max(table.slots, frames, self._done.size // 2))

    def _grow(self, spectrometer: int, more_slots: int) -> None:
        self.flush()
        with self._file_lock:
            self._file.close()
            try:
                _rewrite(self._path, {spectrometer: more_slots})
            finally:
                self._open()

    def _flush_often(self) -> None:
        while not self._closing.wait(FLUSH_EVERY_S):
            try:
                self.flush()
            except OSError:
                return  # it is kept in `_failure`, for the acquiring thread to raise

    def flush(self) -> None:
        """Return once everything handed over so far is on the disk."""
        with self._file_lock:
            if self._failure:
                raise self._failure[0]
            with self._batch_lock:
                batch, self._batch = self._batch, _Batch()
            try:
                for writes in filter(None, (batch.spectra, batch.records, batch.done)):
                    for name, offset, content in writes:
                        self._file.seek(self._offsets[name] + offset)
                        if self._file.write(content) != len(content):
                            raise OSError(f"The disk took only part of a write to {self._path}. Is it full?")
                    os.fsync(self._file.fileno())
            except OSError as error:
                self._failure.append(error)
                raise
            self.pixels_on_disk += len(batch.done)

    def close(self, duration_s: float) -> None:
        self._closing.set()
        self._flusher.join()
        with self._file:
            self.flush()
        with self._path.open("r+b") as stream:
            with h5py.File(stream, "r+") as file:
                note_closing(file, duration_s, [table.next_record for table in self._tables])
            stream.flush()
            os.fsync(stream.fileno())


def _bytes(counts: Array) -> bytes:
    return counts.astype("<u2", copy=False).tobytes()


def _rewrite(path: Path, more_slots: Mapping[int, int] | None = None) -> None:
    """Replace a raw.h5 of any format and layout by a copy that frames can be added to."""
    with replacing(path) as temporary:
        _copy(all_spectrometers(path), temporary, more_slots or {})


def _copy(raws: list[RawScan], path: Path, more_slots: Mapping[int, int]) -> None:
    first = raws[0]
    # A compact file has no slot to spare, and may hold more records than slots and cells.
    slots = [
        (raw.slots if raw.can_append else max(raw.slots, raw.frame_count, 1))
        + more_slots.get(raw.spectrometer, 0)
        for raw in raws
    ]
    create_raw_file(path, first.header, [raw.corrections for raw in raws], slots)
    contents = {
        "counts": first.cell_counts,
        "done": first.done,
        "scan/journal": np.frombuffer(first.journal, "u1"),
    }
    for raw in raws:
        group = group_of(raw.spectrometer)
        contents |= {f"{group}frames/record": raw.table, f"{group}frames/counts": raw.slot_counts}
    with h5py.File(path, "r+") as file:
        note_closing(file, first.duration_s, [raw.frame_count for raw in raws])
        for name, values in contents.items():
            file[name][: len(values)] = values
