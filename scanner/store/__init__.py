"""What is kept on disk: the scan folder, which alone owns a scan's files, raw.h5 and references."""

from scanner.store.compaction import compact
from scanner.store.disk import locking, nearest_existing, require_room, spare_bytes
from scanner.store.folder import CUBE_FILES, Results, ScanFolder, find_scans
from scanner.store.guard import refuse_harmful_outputs
from scanner.store.layout import (
    RECORD,
    Corrections,
    Event,
    EventName,
    FrameKind,
    Header,
    create_raw_file,
    frame_cols,
)
from scanner.store.loading import CubeLocation, LoadedCube, cached_cube, find_cubes, load_cube, locate_cube
from scanner.store.raw import RawScan
from scanner.store.references import (
    CameraMount,
    Flat,
    PanelPlace,
    References,
    StoredWhite,
    Thumbnail,
    read_white,
    utc_datetime,
)
from scanner.store.writer import RawWriter

__all__ = [
    "CUBE_FILES",
    "RECORD",
    "CameraMount",
    "Corrections",
    "CubeLocation",
    "Event",
    "EventName",
    "Flat",
    "FrameKind",
    "Header",
    "LoadedCube",
    "PanelPlace",
    "RawScan",
    "RawWriter",
    "References",
    "Results",
    "ScanFolder",
    "StoredWhite",
    "Thumbnail",
    "cached_cube",
    "compact",
    "create_raw_file",
    "find_cubes",
    "find_scans",
    "frame_cols",
    "load_cube",
    "locate_cube",
    "locking",
    "nearest_existing",
    "read_white",
    "refuse_harmful_outputs",
    "require_room",
    "spare_bytes",
    "utc_datetime",
]
