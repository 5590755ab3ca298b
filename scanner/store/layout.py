"""The layout of raw.h5.

Every dataset is contiguous and allocated before the first frame, in HDF5's earliest format. From then
on only values change, so no crash can leave the file's structure half written.
"""

from dataclasses import asdict, dataclass
from enum import IntEnum
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.formats.hdf5 import add_nexus_plot, name_axes
from scanner.config import Pointing, Processing
from scanner.detector import SpectrometerInfo
from scanner.geometry.grid import Grid
from scanner.request import Mode, ScanRequest, Strict

FORMAT_VERSION = 1
AXES = ("exposure", "row", "col", "wavelength")
JOURNAL_BYTES = 2**19


class Kind(IntEnum):
    EMPTY = 0
    PIXEL = 1  # a step scan's frame; its spectrum is in `counts`
    EXTRA = 2  # any frame of a sweep, or a retake
    WHITE = 3


# 64 bytes, so that a record never straddles two sectors of the disk.
RECORD = np.dtype(
    [
        ("time_s", "<f8"),  # the middle of the exposure, from the scan's start, downtime included
        ("utc_s", "<f8"),
        ("angles_deg", "<f8", 2),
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
    ]
)


def frame_cols(records: Array, grid: Grid) -> Array:
    """Return where along its row each frame looked, in columns."""
    return np.where(
        records["on_cell"], records["col"], grid.col_at(records["direction_deg"][:, 0].astype(float))
    )


class Header(Strict):
    request: ScanRequest
    grid: Grid
    mode: Mode
    exposures_ms: list[float]
    started_utc: str
    spectrometer: SpectrometerInfo
    pointing: Pointing
    processing: Processing
    panel_calibration: str  # the file's name, or "" where the result is relative to the white
    software: str = f"hsscan {version('hsscan')}"


@dataclass(frozen=True)
class Corrections:
    """The stored references that a scan keeps a copy of. Each is empty where there is none."""

    dark: Array  # (2, pixel): counts at no exposure, and per millisecond
    flat_directions_deg: Array  # (point, 2)
    flat_gains: Array  # (point, broad band), relative to the axis
    panel_table: Array  # (2, sample): wavelength in nm, and reflectance


EventName = Literal[
    "panel",  # values: its centre and size
    "pointing passed",
    "pointing failed",
    "whites void",  # the panel turned out to be shaded
    "white doubtful",  # stale or shaded, and the user chose to go on
    "stored white",  # values: its age in seconds
    "told stale",  # the user has been told that the stored white is
    "asked",  # for the closing white to be held by hand
    "complete",
]


class Event(Strict):
    """An entry of the journal: something known about one segment of a scan."""

    segment: int
    name: EventName
    text: str = ""
    values: tuple[float, ...] = ()


def create(path: Path, header: Header, corrections: Corrections, spare_frames: int) -> None:
    with replacing(path) as temporary:
        write_empty(temporary, header, corrections, spare_frames)


def write_empty(path: Path, header: Header, corrections: Corrections, spare_frames: int) -> None:
    grid, pixels = header.grid, len(header.spectrometer.wavelengths_nm)
    shape = (len(header.exposures_ms), grid.rows, grid.cols, pixels)
    with h5py.File(path, "w", libver="earliest", alignment_threshold=1024, alignment_interval=4096) as file:
        file.attrs.update(format_version=FORMAT_VERSION, duration_s=0.0, started_utc=header.started_utc)
        scales = (
            header.exposures_ms,
            np.arange(grid.rows),
            np.arange(grid.cols),
            header.spectrometer.wavelengths_nm,
        )
        for name, values, units in zip(AXES, scales, ("ms", "1", "1", "nm"), strict=True):
            file.create_dataset(name, data=values).attrs["units"] = units
        _allocate(file, "counts", shape, "<u2")
        _allocate(file, "done", shape[1:3], "u1")
        _allocate(file, "frames/record", (int(np.prod(shape[:3])) + spare_frames,), RECORD)
        _allocate(file, "frames/counts", (spare_frames, pixels), "<u2")
        _allocate(file, "scan/journal", (JOURNAL_BYTES,), "u1")
        file["frames/record"].attrs["kinds"] = ", ".join(f"{kind.value} {kind.name.lower()}" for kind in Kind)
        file["scan/header"] = header.model_dump_json()
        for name, values in asdict(corrections).items():
            file[f"corrections/{name}"] = values
        name_axes(file, "counts", AXES)
        name_axes(file, "done", AXES[1:3])
        add_nexus_plot(file, "counts", AXES)


def _allocate(file: h5py.File, name: str, shape: tuple[int, ...], dtype: Any) -> None:
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    file.create_dataset(name, shape, dtype, dcpl=early, fill_time="alloc")
