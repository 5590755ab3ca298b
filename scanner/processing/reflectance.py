"""The one pipeline from raw.h5 to a cube on the grid, merged or one exposure at a time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hscube.cube import Array, Cube, Flag
from hscube.errors import InputError
from scanner.geometry.grid import Grid
from scanner.geometry.risley import Risley
from scanner.processing.gridding import merge_row, relevel, sweep_row
from scanner.processing.panel_file import panel_table
from scanner.processing.parallel import in_parallel
from scanner.processing.provenance import describe
from scanner.processing.radiometry import Radiometry
from scanner.processing.registration import register_bands
from scanner.processing.resampling import VOID, Layers
from scanner.store.folder import kept_panel_file
from scanner.store.layout import frame_cols
from scanner.store.raw import RawScan
from scanner.store.references import StoredWhite

Calibrate = Callable[[Array], tuple[Array, Array]]
_PANEL_RIM_DEG = 0.4  # its frame, and the colour fringe around it
_UNSTEADY = np.uint8(Flag.UNSTEADY_LIGHT)


def compute_reflectance(folder: Path, exposure_ms: float | None = None) -> Cube:
    """Return whatever has been measured, as reflectance: all exposures merged, or just one."""
    return reflectance_of(RawScan(folder), exposure_ms)


def reflectance_of(
    raw: RawScan,
    exposure_ms: float | None = None,
    panel_file: Path | None = None,
    other_white: StoredWhite | None = None,
) -> Cube:
    """A panel file or another white replaces the one that the scan stored."""
    panel_file = panel_file or kept_panel_file(raw.path.parent)
    radiometry = Radiometry(
        raw, panel_table(panel_file) if panel_file else raw.corrections.panel_table, other_white
    )
    layers = _on_grid(raw, radiometry, radiometry.reflectance, exposure_ms, follows_light=True)
    layers.flags[:, :, ~radiometry.has_white] |= np.uint8(Flag.NO_WHITE)
    cube = _finish(raw, radiometry, layers, exposure_ms)
    cube.attrs["panel_calibration"] = panel_file.name if panel_file else raw.header.panel_calibration
    return cube


def compute_signals(folder: Path, exposure_ms: float | None = None) -> tuple[Cube, Cube]:
    """Return the scene and the white of each pixel's own time, in dark-corrected counts per millisecond."""
    raw = RawScan(folder)
    radiometry = Radiometry(raw, np.empty(0))

    def white(records: Array) -> tuple[Array, Array]:
        # The scene's weights and gaps, so that the ratio of the two cubes is the reflectance.
        signal, variance = radiometry.signal(records)
        return radiometry.white(records) + 0 * signal, variance

    scene_layers, white_layers = (
        _on_grid(raw, radiometry, each, exposure_ms, follows_light=False)
        for each in (radiometry.signal, white)
    )
    white_layers.flags[:, :, ~radiometry.has_white] |= np.uint8(Flag.NO_WHITE)
    scene, light = (_finish(raw, radiometry, each, exposure_ms) for each in (scene_layers, white_layers))
    attrs = scene.attrs | {"units": "counts/ms"}
    return replace(scene, attrs=attrs), replace(light, attrs=attrs, noise=None)


def _on_grid(
    raw: RawScan, radiometry: Radiometry, calibrate: Calibrate, exposure_ms: float | None, follows_light: bool
) -> Layers:
    header, grid, records = raw.header, raw.header.grid, raw.scene
    if exposure_ms is not None and exposure_ms not in header.exposures_ms:
        known = ", ".join(f"{each:g}" for each in header.exposures_ms)
        raise InputError(f"The scan has no exposure of {exposure_ms:g} ms, only {known}.")
    shape = (grid.rows, grid.cols, len(radiometry.wavelengths_nm))
    cube = Layers(
        np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.full(shape, Flag.MISSING, np.uint8)
    )
    records = records[np.argsort(records["row"], kind="stable")]
    doubts = _doubts(raw, records)
    if radiometry.other_white:  # what the scan's own whites said of the light goes with them
        doubts &= np.uint8(Flag.POINTING)

    def fill_row(row: int) -> None:
        part = slice(*np.searchsorted(records["row"], [row, row + 1]))
        own = records[part]
        values, variance = calibrate(own)
        saturated = np.isnan(values)
        values[saturated] = 0
        frames = Layers(values, variance, doubts[part, None] | saturated * np.uint8(Flag.SATURATED))
        if header.mode == "sweep":
            cols = frame_cols(own, grid)
            keep = _best_swept(cols, doubts[part], grid)
            gridded = sweep_row(Layers(*(each[keep] for each in frames)), cols[keep], grid)
        else:
            keep = _best_stepped(frames, own, exposure_ms, follows_light)
            gridded = merge_row(Layers(*(each[keep] for each in frames)), own["col"][keep], grid)
        for layer, filled in zip(cube, gridded, strict=True):
            layer[row] = filled

    in_parallel(fill_row, np.unique(records["row"]).tolist())
    if header.processing.register_bands and not grid.points_deg:
        register_bands(cube, radiometry.wavelengths_nm, grid, Risley(header.pointing))
    cube.flags[~raw.done] |= np.uint8(Flag.MISSING)
    return cube


def _doubts(raw: RawScan, records: Array) -> Array:
    """Return the flags that each frame carries as a whole."""
    flags = ~raw.in_steady_light(records) * _UNSTEADY
    for event, flag in (("pointing failed", Flag.POINTING), ("white doubtful", Flag.DOUBTFUL_WHITE)):
        flags[np.isin(records["segment"], raw.segments_with(event))] |= np.uint8(flag)
    return np.asarray(flags)


def _best_swept(cols: Array, doubts: Array, grid: Grid) -> Array:
    """Drop each frame from unsteady light whose cells on both sides have been measured again."""
    steady = doubts & _UNSTEADY == 0
    beside = np.clip([np.floor(cols), np.ceil(cols)], 0, grid.cols - 1).astype(int)
    return np.asarray(steady | ~grid.covered(cols[steady])[beside].all(axis=0))


def _best_stepped(frames: Layers, records: Array, exposure_ms: float | None, follows_light: bool) -> Array:
    """Mend or drop each frame from unsteady light whose cell has a retake, and return those to merge."""
    cols, steady = records["col"], frames.flags[:, 0] & _UNSTEADY == 0
    first_of_its_exposure = np.zeros(len(records), bool)
    first_of_its_exposure[
        np.unique(np.column_stack([cols, records["exposure_ms"]]), axis=0, return_index=True)[1]
    ] = True
    wanted = (
        np.ones(len(records), bool)
        if exposure_ms is None
        else records["exposure_ms"] == np.float32(exposure_ms)
    )
    keep = wanted & first_of_its_exposure
    for col in np.intersect1d(cols[steady], cols[~steady]):
        retake = int(np.flatnonzero(steady & (cols == col))[-1])
        originals = np.flatnonzero(keep & ~steady & (cols == col)).tolist()
        mended = [each for each in originals if follows_light and relevel(frames, each, retake)]
        frames.flags[mended] &= ~_UNSTEADY
        if wanted[retake] and (exposure_ms is None or not mended):
            keep[originals], keep[mended], keep[retake] = False, True, True
    return np.asarray(keep)


def _finish(raw: RawScan, radiometry: Radiometry, layers: Layers, exposure_ms: float | None) -> Cube:
    values, variance, flags = layers
    for event in raw.events:
        if event.name == "panel":
            centre, size = np.reshape(event.values, (2, 2))
            on_panel = np.all(
                np.abs(raw.header.grid.directions_deg - centre) <= size / 2 + _PANEL_RIM_DEG, axis=-1
            )
            flags[on_panel] |= np.uint8(Flag.PANEL)
    void = flags & np.uint8(VOID | Flag.NO_WHITE) > 0
    values[void] = variance[void] = np.nan
    attrs = describe(raw, radiometry, exposure_ms)
    return Cube(values, radiometry.wavelengths_nm, np.sqrt(variance, out=variance), flags, attrs)
