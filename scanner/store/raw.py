"""Read raw.h5: while a scan is writing it, once it is compact, and when parts of it are damaged."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
from pydantic import ValidationError

from hscube.cube import Array
from hscube.errors import InputError
from scanner.models import FORMAT_VERSION
from scanner.store.format_1 import upgraded_records
from scanner.store.layout import (
    Corrections,
    Event,
    EventName,
    FrameKind,
    Header,
    counts_crcs,
    group_of,
    record_crcs,
)

_FRAMES_AT_ONCE = 1000  # bounds the memory that checking takes
_Spectra = tuple[Array, Array]  # `counts` and `frames/counts`


class RawScan:
    """A snapshot of one spectrometer's frames, as they were safely on disk when it was opened.

    A frame that fails its checksum is left out of `records`. `verify=False` skips that, for a quick look.
    """

    def __init__(self, path: Path, spectrometer: int = 0, verify: bool = True) -> None:
        self.path, self.spectrometer, self._verify = path, spectrometer, verify
        self._group = group_of(spectrometer)
        self._mapped: _Spectra | None = None
        with self._opened() as (file, stream):
            self._read(file)
            if None not in self.offsets.values():  # a look at a few channels need not read the whole file
                content = np.memmap(stream, mode="r").view(np.ndarray)
                cells, extras = (
                    np.ndarray(file[name].shape, "<u2", content, self.offsets[name] or 0)
                    for name in ("counts", f"{self._group}frames/counts")
                )
                self._mapped = cells, extras

    @contextmanager
    def _opened(self) -> Iterator[tuple[h5py.File, BinaryIO]]:
        try:
            with self.path.open("rb") as stream, h5py.File(stream) as file:
                yield file, stream
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.path} cannot be read as a scan: {str(error).splitlines()[0]}") from error

    def _read(self, file: h5py.File) -> None:
        self.format_version, group = int(file.attrs["format_version"]), self._group
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"its format is version {self.format_version}, which needs a newer hsscan.")
        self.header = Header.model_validate_json(file["scan/header"][()])
        self.spectrometer_info = self.header.spectrometers[self.spectrometer]
        self._closed_duration_s = float(file.attrs["duration_s"])
        self.corrections = Corrections(
            *(file[f"{group}corrections/{each.name}"][()] for each in fields(Corrections))
        )
        changing = ("done", "counts", "scan/journal", f"{group}frames/record", f"{group}frames/counts")
        self.offsets: dict[str, int | None] = {name: file[name].id.get_offset() for name in changing}
        self.slots = len(file[f"{group}frames/counts"])
        self.done: Array = file["done"][()].astype(bool)  # first: whatever it marks was written before it
        table = _salvaged(file[f"{group}frames/record"])
        # The count from the last closing shows records that have been blanked at the table's end.
        closed_count = file.attrs["frame_counts"][self.spectrometer] if self.format_version > 1 else 0
        self._stored_table = table[: max(np.flatnonzero(table["kind"]).max(initial=-1) + 1, closed_count)]
        journal = _salvaged(file["scan/journal"]).tobytes().partition(b"\0")[0]
        self.journal = journal[: journal.rfind(b"\n") + 1]  # a crash may have cut the last line

    @property
    def can_append(self) -> bool:
        """Whether a scan can write into the file as it is: it is neither compact nor of an old format."""
        return self._mapped is not None and self.format_version == FORMAT_VERSION

    @cached_property
    def _spectra(self) -> _Spectra:
        if self._mapped:
            return self._mapped
        with self._opened() as (file, _):
            extras, shape = file[f"{self._group}frames/counts"], self.header.counts_shape
            if not extras.is_virtual:
                return _salvaged(file["counts"]), _salvaged(extras)
            # A compact sweep's frames are its cells and then the others; see `compaction`.
            both, cell_count = np.zeros(extras.shape, "<u2"), math.prod(shape[:3])
            _salvaged(file["frames/others"], both[cell_count:])
            return _salvaged(file["counts"], both[:cell_count].reshape(shape)), both

    @property
    def cell_counts(self) -> Array:
        """The dataset `counts`: (exposure, row, col, pixel)."""
        return self._spectra[0]

    @property
    def slot_counts(self) -> Array:
        """The dataset `frames/counts`: (slot, pixel)."""
        return self._spectra[1]

    def counts(self, records: Array, pixels: slice | Array = np.s_[:]) -> Array:
        """Return these frames' uint16 counts, (frame, pixel)."""
        cells, slots = self._spectra
        in_cell = records["kind"] == FrameKind.PIXEL
        found = np.empty((len(records), np.arange(slots.shape[1])[pixels].size), np.uint16)
        for where, source, index in (
            (in_cell, cells.reshape(-1, cells.shape[3]), self._cell_numbers(records[in_cell])),
            (~in_cell, slots, records["slot"][~in_cell]),
        ):
            if where.any():
                found[where] = source[index if isinstance(pixels, slice) else index[:, None], pixels]
        return found

    def _cell_numbers(self, records: Array) -> Array:
        place = [records[name] for name in ("slot", "row", "col")]
        return np.asarray(np.ravel_multi_index(place, self.header.counts_shape[:3]))

    @property
    def frame_count(self) -> int:
        """How many frames have been written, damaged ones included. It only ever goes up."""
        return len(self._stored_table)

    @cached_property
    def table(self) -> Array:
        """Every record that has been written, in today's layout, whether or not it can be used."""
        if self.format_version == 1:
            return upgraded_records(self._stored_table, self.counts)
        return self._stored_table

    @cached_property
    def readable(self) -> Array:
        """Which records of `table` are undamaged. Nothing that the others say can be believed."""
        readable = self.table["kind"] != FrameKind.EMPTY
        if self._verify:
            readable &= record_crcs(self.table) == self.table["record_crc"]
        return np.asarray(readable)

    @cached_property
    def _usable_and_damaged(self) -> tuple[Array, Array]:
        """Return two masks of `table`. A frame in neither is a pixel's that a crash cut short."""
        table, current = self.table, self.readable.copy()
        # Such a pixel is measured again into the same cell, so only a done cell's last records describe it.
        pixels = np.flatnonzero(current & (table["kind"] == FrameKind.PIXEL))[::-1]
        _, latest = np.unique(self._cell_numbers(table[pixels]), return_index=True)
        last = pixels[latest]
        current[pixels] = False
        current[last] = self.done[table["row"][last], table["col"][last]]
        damaged = ~self.readable
        if self._verify:
            for part in np.array_split(np.flatnonzero(current), len(table) // _FRAMES_AT_ONCE + 1):
                damaged[part] = counts_crcs(self.counts(table[part])) != table["counts_crc"][part]
        return current & ~damaged, damaged

    @property
    def damaged_frames(self) -> int:
        return int(self._usable_and_damaged[1].sum())

    @property
    def damaged_scene(self) -> Array:
        """The records of the scene's frames whose counts are damaged."""
        damaged = self.table[self._usable_and_damaged[1] & self.readable]
        return _of_scene(damaged)

    @cached_property
    def records(self) -> Array:
        """The records of the frames that can be used, in order of time."""
        usable, damaged = self._usable_and_damaged
        table = self.table.copy()
        is_white = table["kind"] == FrameKind.WHITE
        # `steady` links a white to the one before it. Across a lost white, the link holds only if that
        # white is known to have been steady itself.
        breaks = np.flatnonzero(~self.readable | (damaged & is_white & (table["steady"] == 0)))
        whites = np.flatnonzero(usable & is_white)
        following = np.searchsorted(whites, breaks)
        table["steady"][whites[following[following < len(whites)]]] = 0
        return np.asarray(table[usable])

    @cached_property
    def events(self) -> list[Event]:
        try:
            return [Event.model_validate_json(line) for line in self.journal.splitlines()]
        except ValidationError:
            return []

    @property
    def journal_is_lost(self) -> bool:
        """Every scan notes its first white before it measures, so frames without an event mean damage."""
        return not self.events and len(self.scene) > 0

    def segments_with(self, name: EventName) -> list[int]:
        return [event.segment for event in self.events if event.name == name]

    @property
    def is_complete(self) -> bool:
        return bool(self.segments_with(EventName.COMPLETE))

    @cached_property
    def whites(self) -> Array:
        """The whites' records. A shaded panel's are used only if there is no other, and never as steady."""
        whites = self.records[self.records["kind"] == FrameKind.WHITE]
        shaded = np.isin(whites["segment"], self.segments_with(EventName.PANEL_WAS_SHADED))
        whites["steady"][shaded] = 0
        return np.asarray(whites if shaded.all() else whites[~shaded])

    @cached_property
    def confirmed_whites(self) -> Array:
        """Which of `whites` surely show a lit panel. One that no neighbour agrees with may show a shadow."""
        whites = self.whites
        scene_before = np.searchsorted(
            np.union1d(self.scene["time_s"], self.ties["time_s"]), whites["time_s"]
        )
        _, visit = np.unique(np.column_stack([whites["segment"], scene_before]), axis=0, return_inverse=True)
        steady = (whites["steady"] == 1) | (self.header.request.white != "panel")
        agreeing = steady | np.append(steady[1:], False)
        # Only one frame of a visit to the panel is compared, and it confirms the others.
        confirmed = np.isin(visit.ravel(), visit.ravel()[agreeing])
        undoubted = ~np.isin(whites["segment"], self.segments_with(EventName.DOUBTFUL_WHITE_ACCEPTED))
        return next((each for each in (confirmed & undoubted, confirmed) if each.any()), ~confirmed)

    @cached_property
    def scene(self) -> Array:
        return _of_scene(self.records)

    @cached_property
    def ties(self) -> Array:
        is_tie = self.records["kind"] == FrameKind.TIE
        return np.asarray(self.records[is_tie])

    @cached_property
    def opening_ties(self) -> Array:
        """The frames of the last tie line before the first pixel."""
        early = self.ties[self.ties["time_s"] < self.scene["time_s"].min(initial=np.inf)]
        in_last_run = early["segment"] == early["segment"].max(initial=0)
        return np.asarray(early[in_last_run])

    @cached_property
    def is_tied_to_closing_white(self) -> bool:
        """Whether the tie lines carry the light of a hand-held closing white to every pixel."""
        names = (EventName.SAW_THE_WHITE_GO, EventName.TIE_LINES_DONE)
        gone, tied = (self.segments_with(name)[-1:] for name in names)
        return bool(gone) and gone == tied

    def in_steady_light(self, records: Array) -> Array:
        """Return whether each frame's white can be trusted."""
        whites = self.whites
        if self.header.request.white == "target":  # the light was not watched, and the verdict says so
            return np.isin(records["segment"], whites["segment"])
        if self.is_tied_to_closing_white:
            return np.ones(len(records), bool)
        following = np.searchsorted(whites["time_s"], records["time_s"])
        return np.asarray(np.append(whites["steady"] == 1, False)[following])

    def well_aimed(self, records: Array) -> Array:
        """Return whether no slip of the prisms was found in each frame's run."""
        return ~np.isin(records["segment"], self.segments_with(EventName.POINTING_FAILED))

    def is_sound(self, records: Array) -> Array:
        return np.asarray(self.in_steady_light(records) & self.well_aimed(records))

    @property
    def duration_s(self) -> float:
        """The attribute is written when the file is closed, so after a crash the frames know better."""
        records = self._stored_table if self.format_version == 1 else self.table[self.readable]
        return max(self._closed_duration_s, float(records["elapsed_s"].max(initial=0)))

    @property
    def segments(self) -> int:
        """How many times the scan has been started or resumed."""
        return 1 + max([-1, *self.records["segment"][-1:].tolist(), *(each.segment for each in self.events)])


def _of_scene(records: Array) -> Array:
    return np.asarray(records[np.isin(records["kind"], (FrameKind.PIXEL, FrameKind.EXTRA))])


def _salvaged(dataset: h5py.Dataset, into: Array | None = None) -> Array:
    """Read a dataset. A chunk that is damaged comes back as zeros, which no checksum will accept."""
    if into is None and not dataset.chunks:
        return np.asarray(dataset[()])
    values = np.zeros(dataset.shape, dataset.dtype) if into is None else into
    for chunk in dataset.iter_chunks() if dataset.chunks else [...]:
        with suppress(OSError):
            values[chunk] = dataset[chunk]
    return values


def all_spectrometers(path: Path) -> list[RawScan]:
    first = RawScan(path)
    return [first, *(RawScan(path, index) for index in range(1, len(first.header.spectrometers)))]
