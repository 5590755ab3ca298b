"""The restored cube: the measured one less its sampling error, which the solver finds, and then denoised.

The solver knows where each band of each frame looked, but works in coarse bands and with the few spectra
that make up most of a scene. So it gives only a correction:

    sampling error = resample(what the frames would have seen of the solved scene) - the solved scene

That keeps all the rest for the denoiser: every channel, weak spectra, rare lesions and narrow lines.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation

import restore
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import LocalError
from hscube.uncertainty import parts_of
from scanner.geometry import DESIGN_NM, Risley, beam_width_deg
from scanner.processing.frames import CalibratedFrames, Layers
from scanner.processing.gridding import empty_layers, grid_row
from scanner.processing.measured_cube import Measurement
from scanner.processing.resampling import VOID, register_bands
from scanner.store import Header

# Smooth waves cannot draw a glint without ringing, so it and its rim stay as they were measured.
_UNUSABLE = FlagBits(Flag.SATURATED | Flag.NO_WHITE | Flag.GLINT)
_GLINT_RIM = np.ones((3, 3), bool)


def restore_scan(measurement: Measurement, method: str | None = None, weights: Path | None = None) -> Cube:
    """A cube whose bands were not registered, such as a list of points, is only denoised."""
    header, measured, rows = measurement
    if not (header.registers_bands and rows):
        return restore.restore_cube(measured, method, weights)
    grid, first = header.grid, np.array(0)
    first_pixel = -float(grid.v_at(first)), float(grid.u_at(first))
    solution = restore.solve(_solver_frames(header, rows), first_pixel, (grid.rows, grid.cols))
    resampled, _, flags = _resampled(header, rows, solution.seen)
    near_glint = binary_dilation((flags & Flag.GLINT).any(axis=2), _GLINT_RIM)[..., None]
    solved = np.isfinite(solution.variance) & (flags & (VOID | _UNUSABLE) == 0) & ~near_glint
    corrected = _corrected(measured, np.where(solved, resampled - solution.scene, 0), rows[0].wavelengths_nm)
    restored = restore.restore_cube(corrected, method, weights)
    sampling = parts_of(measured).local
    left = np.where(solved, solution.variance, sampling.sigma**2)
    # The solver's variance holds the detector's noise, as the denoiser's does, so only its excess is new.
    added = replace(sampling, sigma=np.sqrt(np.maximum(left - parts_of(restored).local.sigma ** 2, 0)))
    return _with_added_error(restored, added).with_attrs({"solver_sha256": solution.weights_sha256})


def _solver_frames(header: Header, rows: list[CalibratedFrames]) -> restore.Frames:
    risley, wavelengths_nm = Risley(header.pointing), rows[0].wavelengths_nm
    values, variance, flags = map(np.concatenate, zip(*(row.layers for row in rows), strict=True))
    directions_deg = risley.direction(np.concatenate([row.path_deg for row in rows]))
    return restore.Frames(
        values=values,
        variance=np.where(flags & _UNUSABLE, np.float32(np.inf), variance),
        paths=directions_deg[..., ::-1] * (-1, 1),  # from (u, v) to (down, across)
        magnification=risley.magnification(wavelengths_nm, np.linalg.norm(directions_deg, axis=-1).max()),
        beams=beam_width_deg(header.pointing, wavelengths_nm),
        aimed_beam=float(beam_width_deg(header.pointing, DESIGN_NM)),
        pitch=header.grid.pitch_deg,
    )


def _resampled(header: Header, rows: list[CalibratedFrames], seen: Array) -> Layers:
    """Return what the measured cube would hold, had the frames given these values."""
    grid, wavelengths_nm = header.grid, rows[0].wavelengths_nm
    cube = empty_layers(grid.rows, grid.cols, len(wavelengths_nm))
    ends = np.cumsum([len(row.rows) for row in rows])
    for row, values in zip(rows, np.split(seen, ends[:-1]), strict=True):
        frames = row.layers._replace(values=values * (row.flags & FlagBits(VOID) == 0))
        for layer, filled in zip(cube, grid_row(frames, row.cols, grid, header.mode), strict=True):
            layer[row.rows[0]] = filled
    register_bands(cube, wavelengths_nm, grid, Risley(header.pointing))
    return cube


def _corrected(measured: Cube, sampling_error: Array, coarse_nm: Array) -> Cube:
    """Take off an error that is given in coarse bands. What is left of it is added after denoising."""
    spread = np.array([np.interp(measured.bands_nm, coarse_nm, each) for each in np.eye(len(coarse_nm))])
    values = sampling_error @ spread.astype(np.float32)
    np.subtract(measured.values, values, out=values)
    return replace(
        measured,
        values=values,
        error=replace(parts_of(measured), local=LocalError.zero(sampling_error.shape)),
    )


def _with_added_error(cube: Cube, added: LocalError) -> Cube:
    """The cube's own noise is overwritten, since a layer can take hundreds of megabytes."""
    parts = parts_of(cube)
    assert cube.noise is not None
    for noise, sigma in zip(cube.noise, added.sigma, strict=True):
        np.sqrt(noise**2 + (sigma**2).take(parts.coarse_band_of, axis=1), out=noise)
    return replace(cube, error=replace(parts, local=parts.local + added))
