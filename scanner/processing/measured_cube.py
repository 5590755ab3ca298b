"""The measured cube: a scan's calibrated frames, resampled onto its grid with no denoising."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import (
    DetectorError,
    ErrorParts,
    LocalError,
    coarse_bands,
    coarse_means,
    coarse_weights,
)
from hscube.errors import HsscanError, InputError
from hscube.plausibility import flag_implausible
from scanner.geometry import Risley
from scanner.processing.detector import Detector
from scanner.processing.found_error import found_error
from scanner.processing.frames import CalibratedFrames, Layers, Quantity, calibrate_frames
from scanner.processing.gridding import best_frames, empty_layers, grid_row
from scanner.processing.provenance import provenance_of
from scanner.processing.radiometry import Radiometry, panel_table
from scanner.processing.resampling import VOID, in_parallel, register_bands
from scanner.processing.sampling_error import sampling_error
from scanner.processing.self_check import UNCHECKED, SelfCheck, check_scan
from scanner.processing.shared_error import shared_error
from scanner.store import EventName, Header, RawScan, ScanFolder, StoredWhite

_PANEL_RIM_DEG = 0.4  # its frame, and the colour fringe around it
_LIVE_RANGE_NM, _LIVE_BAND_STEP = (400.0, 720.0), 3  # a third of the visible bands is enough for colours


class Measurement(NamedTuple):
    header: Header
    cube: Cube
    rows: list[CalibratedFrames]  # the frames that the cube was made from, row by row and in coarse bands
    found_error: LocalError | None  # the part of the cube's local error that the tie lines found


def measure(
    folder: ScanFolder,
    exposure_ms: float | None = None,
    quantity: Quantity = "reflectance",
    panel_file: Path | None = None,
    other_white: StoredWhite | None = None,
) -> Measurement:
    """Return whatever has been measured: all exposures merged, or just one.

    A panel file or another white replaces the one that the scan stored.
    """
    radiometry, panel_name = _radiometry_of(folder, quantity, panel_file, other_white)
    raw, header, grid = radiometry.raw, radiometry.raw.header, radiometry.raw.header.grid
    if exposure_ms is not None and exposure_ms not in header.exposures_ms:
        known = ", ".join(f"{each:g}" for each in header.exposures_ms)
        raise InputError(f"The scan has no exposure of {exposure_ms:g} ms, only {known}.")

    check = check_scan(raw)
    layers, rows = _on_grid(radiometry, check, raw.scene, quantity, exposure_ms)
    values, variance, flags = layers
    lost = raw.done & (flags[:, :, 0] & Flag.MISSING != 0) & (raw.damaged_frames > 0)
    if header.registers_bands:
        register_bands(layers, radiometry.wavelengths_nm, grid, Risley(header.pointing))
    flags[~raw.done] |= FlagBits(Flag.MISSING)
    flags[lost] |= FlagBits(Flag.MISSING)
    flags[_spoilt_by_damage(raw, lost)] |= FlagBits(Flag.DAMAGED)
    flags[_on_panel(raw)] |= FlagBits(Flag.PANEL)
    if quantity != "scene":
        flags[:, :, ~radiometry.has_white] |= FlagBits(Flag.NO_WHITE)
    _blank_void(layers)

    attrs = provenance_of(radiometry, check, exposure_ms, panel_name).as_attrs()
    if quantity != "reflectance":
        attrs |= {"units": "counts/ms", "quantity": quantity}
    if quantity == "white":
        return Measurement(header, Cube(values, radiometry.wavelengths_nm, None, flags, attrs), rows, None)
    error, found = _error_parts(radiometry, check, layers, rows, quantity, exposure_ms)
    for row, own in enumerate(variance):  # in place, since a layer can take hundreds of megabytes
        np.sqrt(own + error.local_sigma(row) ** 2 + error.shared.variance(values[row]), out=own)
    cube = Cube(values, radiometry.wavelengths_nm, variance, flags, attrs, error)
    return Measurement(header, flag_implausible(cube) if quantity == "reflectance" else cube, rows, found)


def _error_parts(
    radiometry: Radiometry,
    check: SelfCheck,
    layers: Layers,
    rows: list[CalibratedFrames],
    quantity: Quantity,
    exposure_ms: float | None,
) -> tuple[ErrorParts, LocalError | None]:
    """Return the whole error, and the part of it that the tie lines found."""
    coarse_band_of, records = coarse_bands(radiometry.wavelengths_nm), radiometry.raw.scene
    if exposure_ms is not None:
        records = records[records["exposure_ms"] == np.float32(exposure_ms)]
    detector, weights = DetectorError.fitted(layers.variance, coarse_band_of), coarse_weights(coarse_band_of)
    values = np.array([coarse_means(row, weights) for row in layers.values])
    variance, header = detector.level**2 * (detector.shape**2 @ weights**2), radiometry.raw.header
    local = sampling_error(values, variance, radiometry.wavelengths_nm @ weights, header)
    found = found_error(values, variance, rows, check, header)
    mean = values.sum(axis=(0, 1)) / np.maximum(np.count_nonzero(variance, axis=(0, 1)), 1)
    shared = shared_error(radiometry, records, quantity, mean[coarse_band_of])
    return ErrorParts(coarse_band_of, detector, local + found if found else local, shared), found


def _radiometry_of(
    folder: ScanFolder, quantity: Quantity, panel_file: Path | None, other_white: StoredWhite | None
) -> tuple[Radiometry, str | None]:
    """Return how to calibrate the scan's frames, and the name of the panel's calibration."""
    raw, panel_file = folder.raw(), panel_file or folder.panel_file()
    panel, panel_name = np.empty(0), None  # counts owe nothing to the panel's reflectance
    if quantity == "reflectance":
        panel = panel_table(panel_file) if panel_file else raw.corrections.panel_table
        panel_name = panel_file.name if panel_file else raw.header.panel_calibration
    return Radiometry(raw, panel, other_white), panel_name


def live_cube(raw: RawScan, rows: Array) -> Cube | None:
    """Return these rows of a running scan quickly: in some visible bands, and not registered.

    There is no cube before the first usable white.
    """
    try:
        visible = Detector(raw.spectrometer_info).pixels_within(_LIVE_RANGE_NM)
        pixels = slice(visible.start, visible.stop, _LIVE_BAND_STEP)
        radiometry = Radiometry(raw, raw.corrections.panel_table, pixels=pixels)
    except HsscanError:
        return None
    records = raw.scene[np.isin(raw.scene["row"], rows)]
    layers, _ = _on_grid(radiometry, UNCHECKED, records, "reflectance", None, rows)
    layers.flags[:, :, ~radiometry.has_white] |= FlagBits(Flag.NO_WHITE)
    _blank_void(layers)
    return Cube(layers.values, radiometry.wavelengths_nm, flags=layers.flags)


def _on_grid(
    radiometry: Radiometry,
    check: SelfCheck,
    records: Array,
    quantity: Quantity,
    exposure_ms: float | None,
    rows: Array | None = None,
) -> tuple[Layers, list[CalibratedFrames]]:
    """Return (row, col, band) layers of these rows, or of all, and each row's frames in coarse bands."""
    header = radiometry.raw.header
    rows = np.arange(header.grid.rows) if rows is None else rows
    cube = empty_layers(len(rows), header.grid.cols, len(radiometry.wavelengths_nm))
    records = records[np.argsort(records["row"], kind="stable")]
    used: dict[int, CalibratedFrames] = {}

    def fill(index: int) -> None:
        own = records[slice(*np.searchsorted(records["row"], [rows[index], rows[index] + 1]))]
        if len(own):
            frames = calibrate_frames(radiometry, own, quantity, check)
            frames = frames.take(best_frames(frames, header.grid, header.mode, exposure_ms))
            row = grid_row(frames.layers, frames.cols, header.grid, header.mode)
            for layer, filled in zip(cube, row, strict=True):
                layer[index] = filled
            if len(frames.rows):
                used[index] = frames.in_coarse_bands(radiometry.has_white)

    in_parallel(fill, range(len(rows)))
    return cube, [used[index] for index in sorted(used)]


def _spoilt_by_damage(raw: RawScan, lost: Array) -> Array:
    """Return the lost pixels, those of a sweep's damaged frames, and the neighbours resampled from either."""
    touched = lost.copy()
    if raw.header.mode == "sweep":
        damaged = raw.damaged_scene
        touched[damaged["row"], damaged["col"].clip(0, raw.header.grid.cols - 1)] = True
    return np.asarray(binary_dilation(touched, np.ones((3, 3))))


def _on_panel(raw: RawScan) -> Array:
    on_panel = np.zeros(raw.done.shape, bool)
    for event in raw.events:
        if event.name == EventName.PANEL_FOUND:
            centre, size = np.reshape(event.values, (2, 2))
            on_panel |= np.all(
                np.abs(raw.header.grid.directions_deg - centre) <= size / 2 + _PANEL_RIM_DEG, axis=-1
            )
    return on_panel


def _blank_void(layers: Layers) -> None:
    for values, variance, flags in zip(*layers, strict=True):
        void = flags & FlagBits(VOID | Flag.NO_WHITE) > 0
        values[void] = variance[void] = np.nan
