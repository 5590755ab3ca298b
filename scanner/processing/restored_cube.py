"""The restored cube: the measured one less its sampling error, which the solver finds, and then denoised.

The solver knows where each band of each frame looked, but works in coarse bands and with the few spectra
that make up most of a scene. So it gives only a correction:

    sampling error = resample(what the frames would have seen of the solved scene) - the solved scene

That keeps all the rest for the denoiser: every channel, weak spectra, rare lesions and narrow lines.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation

import restore
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import ErrorParts, LocalError, coarse_weights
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


@dataclass(frozen=True)
class SolvedScan:
    """A measured cube without its noise map, and what the solver found, in coarse bands."""

    cube: Cube
    error: ErrorParts  # the measured cube's
    sampling_error: Array
    variance: Array  # of what is left of it; infinite where the solver could not tell
    found_error: LocalError | None  # by the tie lines; it is in the frames themselves, so it stays

    def restored(self, method: str | None = None, weights: Path | None = None) -> Cube:
        """Call this once: it overwrites the measured values, since a layer can take hundreds of megabytes."""
        cube, error, coarse_band_of = self.cube, self.error, self.error.coarse_band_of
        coarse_nm = cube.bands_nm @ coarse_weights(coarse_band_of)
        spread = np.array(
            [np.interp(cube.bands_nm, coarse_nm, each) for each in np.eye(len(coarse_nm))], "f4"
        )
        for values, own in zip(cube.values, self.sampling_error, strict=True):
            values -= own @ spread
        # The denoiser reads the error's parts, and no map of their sum.
        unread, exact = (
            np.broadcast_to(np.float32(0), cube.values.shape),
            LocalError.zero(self.variance.shape),
        )
        cube = restore.restore_cube(
            replace(cube, noise=unread, error=replace(error, local=exact)), method, weights
        )
        assert cube.noise is not None
        denoised = parts_of(cube)
        # The solver's variance holds the detector's noise, as the denoiser's does: only its excess is new.
        excess = np.maximum(self.variance - denoised.local.sigma**2, 0)
        found = self.found_error or exact
        unsolved = np.maximum(error.local.sigma**2 - found.sigma**2, 0)
        added = replace(error.local, sigma=np.sqrt(np.where(np.isfinite(excess), excess, unsolved)))
        added += found
        for noise, own in zip(cube.noise, added.sigma, strict=True):
            np.hypot(noise, own.take(coarse_band_of, axis=1), out=noise)
        return replace(cube, error=replace(denoised, local=denoised.local + added))


def solve_scan(measurement: Measurement) -> SolvedScan:
    """Nothing is solved for in a cube whose bands were not registered, such as a list of points."""
    header, measured, rows, found = measurement
    cube, error = replace(measured, noise=None, error=None), parts_of(measured)
    if not (header.registers_bands and rows):
        return SolvedScan(
            cube, error, np.zeros_like(error.local.sigma), np.full_like(error.local.sigma, np.inf), found
        )
    grid, first = header.grid, np.array(0)
    first_pixel = -float(grid.v_at(first)), float(grid.u_at(first))
    solution = restore.solve(_solver_frames(header, rows), first_pixel, (grid.rows, grid.cols))
    resampled, _, flags = _resampled(header, rows, solution.seen)
    near_glint = binary_dilation((flags & Flag.GLINT).any(axis=2), _GLINT_RIM)[..., None]
    solved = np.isfinite(solution.variance) & (flags & (VOID | _UNUSABLE) == 0) & ~near_glint
    return SolvedScan(
        cube.with_attrs({"solver_sha256": solution.weights_sha256}),
        error,
        np.where(solved, resampled - solution.scene, 0),
        np.where(solved, solution.variance, np.inf),
        found,
    )


def restore_scan(measurement: Measurement, method: str | None = None, weights: Path | None = None) -> Cube:
    """Return the restored cube, and leave the measured one as it is."""
    copy = replace(measurement.cube, values=measurement.cube.values.copy())
    return solve_scan(measurement._replace(cube=copy)).restored(method, weights)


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
