"""Stream frames into raw.h5 so that no crash loses or changes a pixel marked done."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array
from scanner.store.layout import JOURNAL_BYTES, RECORD, Event, Kind, write_empty
from scanner.store.raw import MUTABLE, RawScan

FLUSH_EVERY_S = 0.05
_MOST_WAITING_FRAMES = 4096  # a disk that has stalled stops the scan instead of filling the memory
Write = tuple[str, int, bytes]  # dataset, bytes from its start, content


@dataclass
class _Batch:
    """Each list reaches the disk before the next is written, so a marker never outruns its data."""

    spectra: list[Write] = field(default_factory=list)
    records: list[Write] = field(default_factory=list)
    done: list[Write] = field(default_factory=list)


class RawWriter:
    """Appends to an existing raw.h5. A thread does the writing, so acquisition never waits for the disk.

    Values go straight to their offsets in the file, so a viewer's HDF5 lock is not in the way.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        raw = self._open()
        self._done = raw.done
        self.pixels_on_disk = int(raw.done.sum())
        self._next_record, self._journal_end = raw.records_used, len(raw.journal)
        self._next_slot = int(raw.records["slot"][raw.records["kind"] != Kind.PIXEL].max(initial=-1)) + 1
        self._batch, self._failure = _Batch(), list[OSError]()
        self._batch_lock, self._file_lock = threading.Lock(), threading.Lock()
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_often, name="raw.h5", daemon=True)
        self._flusher.start()

    def _open(self) -> RawScan:
        raw = RawScan(self._folder)
        self._path = raw.path
        self._offsets = {name: offset for name, offset in raw.offsets.items() if offset is not None}
        if len(self._offsets) < len(MUTABLE):
            raise OSError(f"{raw.path} was repacked by another program, so it can be read but not continued.")
        self._shape = raw.arrays["counts"].shape
        self._slots, self._record_room = len(raw.arrays["frames/counts"]), len(raw.arrays["frames/record"])
        self._file = raw.path.open("r+b", buffering=0)
        return raw

    def add_pixel(self, records: Array, counts: Array) -> None:
        """Store one cell's frames, (exposure,) and (exposure, pixel), and mark it done."""
        records["kind"], records["slot"] = Kind.PIXEL, np.arange(len(records))
        self._make_room(len(records))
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
                self._append(records)
            self._batch.done.append(("done", cell, b"\1"))

    def add_frames(self, records: Array, counts: Array) -> None:
        """Store frames that have no cell of their own."""
        self._make_room(len(records))
        records["slot"] = self._next_slot + np.arange(len(records))
        with self._batch_lock:
            self._batch.spectra.append(
                ("frames/counts", 2 * self._shape[3] * self._next_slot, _bytes(counts))
            )
            self._append(records)
        self._next_slot += len(records)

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

    def _append(self, records: Array) -> None:
        self._batch.records.append(("frames/record", RECORD.itemsize * self._next_record, records.tobytes()))
        self._next_record += len(records)

    def _make_room(self, frames: int) -> None:
        if self._failure or len(self._batch.spectra) > _MOST_WAITING_FRAMES:
            self.flush()
        if self._next_slot + frames > self._slots or self._next_record + frames > self._record_room:
            self._grow(self._slots + max(self._slots, frames, self._done.size // 2))

    def _grow(self, spare_frames: int) -> None:
        self.flush()
        with self._file_lock:
            self._file.close()
            try:
                with replacing(self._path) as larger:
                    _copy(RawScan(self._folder), larger, spare_frames)
            finally:
                self._open()

    def _flush_often(self) -> None:
        while not self._closing.wait(FLUSH_EVERY_S):
            try:
                self.flush()
            except OSError:
                return  # kept in `_failure`, for the acquiring thread to raise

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
                file.attrs.modify("duration_s", duration_s)  # in place: the structure stays as it is
            stream.flush()
            os.fsync(stream.fileno())


def _bytes(counts: Array) -> bytes:
    return counts.astype("<u2", copy=False).tobytes()


def _copy(raw: RawScan, path: Path, spare_frames: int) -> None:
    write_empty(path, raw.header, raw.corrections, spare_frames)
    with h5py.File(path, "r+") as file:
        for name, values in raw.arrays.items():
            file[name][: len(values)] = values
