"""Read raw.h5, also while a scan is writing it."""

from dataclasses import fields
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from scanner.request import ScanRequest
from scanner.store.folder import RAW
from scanner.store.layout import FORMAT_VERSION, Corrections, Event, Header, Kind

MUTABLE = ("done", "frames/record", "scan/journal", "counts", "frames/counts")


class RawScan:
    """A snapshot of what was safely on disk when it was opened."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / RAW
        if not self.path.is_file():
            raise InputError(f"{folder} holds no {RAW}, so it is not a scan's folder.")
        try:
            with self.path.open("rb") as stream, h5py.File(stream) as file:
                self._read(file, np.memmap(stream, mode="r").view(np.ndarray))
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"{self.path} cannot be read as a scan: {str(error).splitlines()[0]}") from error

    def _read(self, file: h5py.File, content: Array) -> None:
        if (found := file.attrs["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format is version {found}, and this release reads {FORMAT_VERSION}.")
        self.header = Header.model_validate_json(file["scan/header"][()])
        self._closed_duration_s = float(file.attrs["duration_s"])
        self.corrections = Corrections(*(file["corrections"][each.name][()] for each in fields(Corrections)))
        self.offsets: dict[str, int | None] = {name: file[name].id.get_offset() for name in MUTABLE}
        # Mapped where possible, so that a look at a few channels does not read the whole file.
        self.arrays: dict[str, Array] = {
            name: file[name][()]
            if offset is None
            else np.ndarray(file[name].shape, file[name].dtype, content, offset)
            for name, offset in self.offsets.items()
        }
        # `done` first: whatever it marks was written before it.
        self.done = self.arrays["done"].astype(bool)
        self._table = self.arrays["frames/record"].copy()
        self.journal = self.arrays["scan/journal"].tobytes().partition(b"\0")[0]
        self.journal = self.journal[: self.journal.rfind(b"\n") + 1]  # a crash may have cut the last line

    @cached_property
    def events(self) -> list[Event]:
        return [Event.model_validate_json(line) for line in self.journal.splitlines()]

    def segments_with(self, event_name: str) -> list[int]:
        return [event.segment for event in self.events if event.name == event_name]

    @property
    def records_used(self) -> int:
        return int(np.flatnonzero(self._table["kind"]).max(initial=-1)) + 1

    @cached_property
    def records(self) -> Array:
        """Every whole frame's record, in order of time."""
        table = self._table[self._table["kind"] != Kind.EMPTY]
        pixels = np.flatnonzero(table["kind"] == Kind.PIXEL)[::-1]
        cell = tuple(table[name][pixels] for name in ("slot", "row", "col"))
        # A pixel that a crash cut short is measured again, and only its last records describe `counts`.
        _, last = np.unique(np.ravel_multi_index(cell, self.arrays["counts"].shape[:3]), return_index=True)
        keep = table["kind"] != Kind.PIXEL
        keep[pixels[last]] = self.done[cell[1][last], cell[2][last]]
        return np.asarray(table[keep])

    def counts(self, records: Array, pixels: slice | Array = np.s_[:]) -> Array:
        """Return these frames' uint16 counts, (frame, pixel)."""
        cells, table = self.arrays["counts"], self.arrays["frames/counts"]
        in_cell = records["kind"] == Kind.PIXEL
        cell = np.ravel_multi_index(
            [records[name][in_cell] for name in ("slot", "row", "col")], cells.shape[:3]
        )
        found = np.empty((len(records), table[0, pixels].size), np.uint16)
        for where, source, index in (
            (in_cell, cells.reshape(-1, cells.shape[3]), cell),
            (~in_cell, table, records["slot"][~in_cell]),
        ):
            found[where] = (
                source[index, pixels] if isinstance(pixels, slice) else source[index[:, None], pixels]
            )
        return found

    @cached_property
    def whites(self) -> Array:
        """Those of a shaded panel serve only while there are no others, and then vouch for nothing."""
        whites = self.records[self.records["kind"] == Kind.WHITE]
        void = np.isin(whites["segment"], self.segments_with("whites void"))
        whites["steady"][void] = 0
        return np.asarray(whites if void.all() else whites[~void])

    @cached_property
    def sound_whites(self) -> Array:
        """Return which of `whites` surely show a lit white. An unsteady one may show a leaf or a shadow."""
        whites = self.whites
        scene_before = np.searchsorted(self.scene["time_s"], whites["time_s"])
        _, visit = np.unique(np.column_stack([whites["segment"], scene_before]), axis=0, return_inverse=True)
        steady = (whites["steady"] == 1) | (self.header.request.white != "panel")
        agreeing = steady | np.append(steady[1:], False)
        # A visit's other frames only lower the noise of the one that was compared.
        proven = np.isin(visit.ravel(), visit.ravel()[agreeing])
        undoubted = ~np.isin(whites["segment"], self.segments_with("white doubtful"))
        return next((each for each in (proven & undoubted, proven) if each.any()), ~proven)

    @cached_property
    def scene(self) -> Array:
        return np.asarray(self.records[self.records["kind"] != Kind.WHITE])

    def in_steady_light(self, records: Array) -> Array:
        """Return whether each frame's white can be trusted."""
        whites = self.whites
        if self.header.request.white == "target":  # nobody watched, and the result says so
            return np.isin(records["segment"], whites["segment"])
        following = np.searchsorted(whites["time_s"], records["time_s"])
        return np.asarray(np.append(whites["steady"], 0)[following] == 1)

    @property
    def duration_s(self) -> float:
        """After a crash the attribute is out of date, but the frames are not."""
        return max(self._closed_duration_s, float(self._table["elapsed_s"].max()))

    @property
    def segments(self) -> int:
        """How many times the scan has been started or resumed."""
        return (
            max([-1, *self.records["segment"][-1:].tolist(), *(event.segment for event in self.events)]) + 1
        )


def read_request(folder: Path) -> ScanRequest:
    return RawScan(folder).header.request


def pixels_on_disk(folder: Path) -> int:
    return int(RawScan(folder).done.sum()) if (folder / RAW).exists() else 0
