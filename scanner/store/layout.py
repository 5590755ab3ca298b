"""The layout of raw.h5. docs/scan-files.md describes it for users.

While a scan can grow, every dataset that changes is contiguous and allocated before the first frame, in
HDF5's earliest format. From then on only values change, so no crash can leave the structure half written.
`compaction` gives a finished scan the same names in a quarter of the space.

Each spectrometer has its own table of frames, since each has its own pixels and pace. The first one's lies
at the root, and only that one fills `counts`.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from pydantic import Field

from hscube.cube import Array
from hscube.formats.compression import write_compressed
from hscube.formats.hdf5 import add_nexus_plot, name_axes
from scanner.geometry import Grid
from scanner.models import (
    FORMAT_VERSION,
    Mode,
    ScanSettings,
    SpectrometerInfo,
    StoredLight,
    StoredPointing,
    StoredProcessing,
    Tolerant,
)

AXES = ("exposure", "row", "col", "wavelength")
JOURNAL_BYTES = 2**19
# Room at a file's start for HDF5's own structure, so that damage further on costs only frames.
STRUCTURE_BYTES = 100_000


class FrameKind(IntEnum):
    EMPTY = 0
    PIXEL = 1  # a step scan's frame; its spectrum is in `counts`
    EXTRA = 2  # any frame of a sweep, or a retake
    WHITE = 3
    TIE = 4  # on a tie line, which runs along the column `col`; no cube is made of these


# 128 bytes, so that a record never straddles two sectors of the disk.
RECORD = np.dtype(
    [
        ("time_s", "<f8"),  # the middle of the exposure, from the scan's start, downtime included
        ("utc_s", "<f8"),
        ("angles_deg", "<f8", 2),  # of both motors, at the middle of the exposure
        ("direction_deg", "<f4", 2),
        ("elapsed_s", "<f4"),  # `duration_s` so far
        ("exposure_ms", "<f4"),
        ("slot", "<i4"),  # the row of `frames/counts`; for a PIXEL, the index of its exposure
        ("segment", "<u4"),  # goes up by one at each resume
        ("row", "<i2"),
        ("col", "<i2"),  # the nearest; a swept frame may lie past the grid's edge
        ("kind", "u1"),
        ("steady", "u1"),  # of a WHITE: the light can be interpolated back to the white before it
        ("on_cell", "<u2"),  # the prisms stood still on that cell
        ("turn_deg", "<f4", (2, 2)),  # both motors at the exposure's start and end, less `angles_deg`
        ("reserved", "u1", 40),  # zeros, so that a new field need not move the others
        ("counts_crc", "<u4"),  # CRC-32 of the frame's little-endian counts
        ("record_crc", "<u4"),  # CRC-32 of the 124 bytes before it
    ]
)


def counts_crcs(counts: Array) -> Array:
    """Return the checksum of each frame in (frame, pixel) counts."""
    return np.array(list(map(zlib.crc32, np.ascontiguousarray(counts, "<u2"))), np.uint32)


def record_crcs(records: Array) -> Array:
    content = np.ascontiguousarray(records).view(np.uint8).reshape(len(records), RECORD.itemsize)
    return np.array(list(map(zlib.crc32, content[:, :-4])), np.uint32)


def frame_cols(records: Array, grid: Grid) -> Array:
    """Return where along its row each frame looked, in columns."""
    return np.where(
        records["on_cell"], records["col"], grid.col_at(records["direction_deg"][:, 0].astype(float))
    )


class OtherSpectrometer(SpectrometerInfo):
    """A spectrometer beside the first: it looks through the same prisms, or up at the sky."""

    role: Literal["scene", "sky"]
    frame_latency_ms: float = 0.0


class Header(Tolerant):
    request: ScanSettings
    grid: Grid
    mode: Mode
    exposures_ms: list[float]
    started_utc: str
    spectrometer: SpectrometerInfo
    other_spectrometers: list[OtherSpectrometer] = Field(default=[])
    pointing: StoredPointing
    processing: StoredProcessing
    light: StoredLight = StoredLight()
    panel_calibration: str  # the file's name, or "" where the result is relative to the white
    software: str

    @property
    def spectrometers(self) -> list[SpectrometerInfo]:
        return [self.spectrometer, *self.other_spectrometers]

    @property
    def registers_bands(self) -> bool:
        """Whether each band is brought to where 550 nm looked. A list of points has no grid for that."""
        return self.processing.register_bands and not self.grid.points_deg

    @property
    def counts_shape(self) -> tuple[int, int, int, int]:
        return len(self.exposures_ms), self.grid.rows, self.grid.cols, len(self.spectrometer.wavelengths_nm)


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Corrections:
    """One spectrometer's stored references, of which a scan keeps a copy. Each is empty if there is none."""

    dark: Array = field(default_factory=_nothing)  # (2, pixel): counts at no exposure, and per millisecond
    flat_directions_deg: Array = field(default_factory=_nothing)  # (point, 2)
    flat_gains: Array = field(default_factory=_nothing)  # (point, broad band), relative to the axis
    panel_table: Array = field(default_factory=_nothing)  # (2, sample): wavelength in nm, and reflectance


class EventName(StrEnum):
    PANEL_FOUND = "panel"  # values: its centre and size
    POINTING_PASSED = "pointing passed"
    POINTING_FAILED = "pointing failed"
    BACKLASH_FOUND = "backlash"  # values: how far it moves the beam, in degrees
    PANEL_WAS_SHADED = "whites void"
    DOUBTFUL_WHITE_ACCEPTED = "white doubtful"  # it was stale or shaded, and the user chose to go on
    STORED_WHITE_USED = "stored white"  # values: its age in seconds
    TOLD_OF_STALE_WHITE = "told stale"
    ASKED_FOR_HAND_WHITE = "asked"
    TOLD_OF_WHITE_IN_FRONT = "told white in front"
    SAW_THE_WHITE_GO = "white gone"  # the closing tie lines followed at once, in the same light
    TIE_LINES_DONE = "tied"  # the closing ones
    SAME_SCENE = "same scene"  # text: the plot that was scanned before
    COMPLETE = "complete"


class Event(Tolerant):
    """An entry of the journal: something known about one segment of a scan."""

    segment: int
    name: str  # an `EventName`, or one that a later release has added
    text: str = ""
    values: tuple[float, ...] = ()


def group_of(spectrometer: int) -> str:
    """Return the prefix of a spectrometer's datasets. The file counts them from 1, and the code from 0."""
    return f"spectrometer_{spectrometer + 1}/" if spectrometer else ""


def create_raw_file(
    path: Path, header: Header, corrections: Sequence[Corrections], slots: Sequence[int]
) -> None:
    """Write a raw.h5 with no frame in it. `slots` is each spectrometer's room for frames outside `counts`."""
    aligned = {"alignment_threshold": 1024, "alignment_interval": 4096}
    with h5py.File(path, "w", libver="earliest", meta_block_size=STRUCTURE_BYTES, **aligned) as file:
        write_header(file, header, corrections)
        _allocate(file, "done", header.counts_shape[1:3], "u1")
        _allocate(file, "scan/journal", (JOURNAL_BYTES,), "u1")
        _allocate(file, "counts", header.counts_shape, "<u2")
        for index, (info, room) in enumerate(zip(header.spectrometers, slots, strict=True)):
            in_cells = 0 if index else math.prod(header.counts_shape[:3])
            _allocate(file, f"{group_of(index)}frames/record", (in_cells + room,), RECORD)
            _allocate(file, f"{group_of(index)}frames/counts", (room, len(info.wavelengths_nm)), "<u2")
        label_datasets(file)


def write_header(file: h5py.File, header: Header, corrections: Sequence[Corrections]) -> None:
    """Write all that is fixed when a scan begins."""
    file.attrs.update(format_version=FORMAT_VERSION, duration_s=0.0, started_utc=header.started_utc)
    file.attrs["frame_counts"] = np.zeros(len(header.spectrometers), np.int64)
    file["scan/header"] = header.model_dump_json()
    scales = (header.exposures_ms, np.arange(header.grid.rows), np.arange(header.grid.cols))
    for name, values, units in zip(AXES, scales, ("ms", "1", "1"), strict=False):
        file.create_dataset(name, data=values).attrs["units"] = units
    for index, (info, own) in enumerate(zip(header.spectrometers, corrections, strict=True)):
        file.create_dataset(f"{group_of(index)}wavelength", data=info.wavelengths_nm).attrs["units"] = "nm"
        for name, values in asdict(own).items():  # gzip's own checksum shows any damage to these
            write_compressed(file, f"{group_of(index)}corrections/{name}", values)


def note_closing(file: h5py.File, duration_s: float, frame_counts: Sequence[int]) -> None:
    """Change two attributes in place, which leaves the file's structure as it is."""
    file.attrs.modify("duration_s", duration_s)
    file.attrs.modify("frame_counts", frame_counts)


def label_datasets(file: h5py.File) -> None:
    kinds = ", ".join(f"{kind.value} {kind.name.lower()}" for kind in FrameKind)
    file["frames/record"].attrs["kinds"] = kinds
    name_axes(file, "counts", AXES)
    name_axes(file, "done", AXES[1:3])
    add_nexus_plot(file, "counts", AXES)


def _allocate(file: h5py.File, name: str, shape: tuple[int, ...], dtype: Any) -> None:
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    file.create_dataset(name, shape, dtype, dcpl=early, fill_time="alloc")
