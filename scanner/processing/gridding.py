"""Put one row's calibrated frames on the grid."""

import numpy as np
from scipy.sparse import csr_array

from hscube.cube import Array, Flag, FlagBits
from scanner.geometry import WIDEST_GAP, Grid
from scanner.models import Mode
from scanner.processing.frames import CalibratedFrames, Layers
from scanner.processing.resampling import Spline, resample

_CLOSEST_KNOTS = 0.6  # pixels; a spline through closer frames would amplify their noise
_COARSE_BINS = 24
_USUAL_GAIN_SPREADS = np.array([1.0, 0.1])  # assumed sigmas of a cloud's level and tilt
_WORST_MISFIT = 4.0  # mean squared, in sigmas
_MODEL_ERROR = 0.005  # of a value; assumed, for how far a cloud's gain is from a straight line
_DOUBTED = FlagBits(Flag.UNSTEADY_LIGHT | Flag.UNCONFIRMED | Flag.POINTING)  # a retake replaces these


def empty_layers(*shape: int) -> Layers:
    return Layers(
        np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.full(shape, Flag.MISSING, FlagBits)
    )


def best_frames(frames: CalibratedFrames, grid: Grid, mode: Mode, exposure_ms: float | None = None) -> Array:
    """Return which of one row's frames to use: of all exposures, or of one. It may mend some in place."""
    return _best_swept(frames, grid) if mode == "sweep" else _best_stepped(frames, exposure_ms)


def grid_row(frames: Layers, cols: Array, grid: Grid, mode: Mode) -> Layers:
    """Return (col, band) layers from one row's best frames, which lie at these columns."""
    if mode == "sweep":
        return _resample_swept(frames, cols, grid)
    return _merge_stepped(frames, cols.astype(int), grid)


def _best_swept(frames: CalibratedFrames, grid: Grid) -> Array:
    """Drop each doubted frame whose cells on both sides have been measured again."""
    cols, trusted = frames.cols, frames.flags[:, 0] & _DOUBTED == 0
    beside = np.clip([np.floor(cols), np.ceil(cols)], 0, grid.cols - 1).astype(int)
    return np.asarray(trusted | ~grid.covered(cols[trusted])[beside].all(axis=0))


def _best_stepped(frames: CalibratedFrames, exposure_ms: float | None) -> Array:
    """Mend or drop each doubted frame whose cell has a retake, and return those to merge."""
    cols, trusted = frames.cols, frames.flags[:, 0] & _DOUBTED == 0
    first_of_its_exposure = np.zeros(len(cols), bool)
    first_of_its_exposure[
        np.unique(np.column_stack([cols, frames.exposure_ms]), axis=0, return_index=True)[1]
    ] = True
    wanted = (
        np.ones(len(cols), bool) if exposure_ms is None else frames.exposure_ms == np.float32(exposure_ms)
    )
    keep = wanted & first_of_its_exposure
    for col in np.intersect1d(cols[trusted], cols[~trusted]):
        retake = int(np.flatnonzero(trusted & (cols == col))[-1])
        originals = np.flatnonzero(keep & ~trusted & (cols == col)).tolist()
        # Only reflectance should be the same in any light.
        mendable = originals if frames.quantity == "reflectance" else []
        mended = [each for each in mendable if _relevel(frames.layers, each, retake)]
        frames.flags[mended] &= ~_DOUBTED
        if wanted[retake] and (exposure_ms is None or not mended):
            keep[originals], keep[mended], keep[retake] = False, True, True
    return np.asarray(keep)


def _merge_stepped(frames: Layers, cols: Array, grid: Grid) -> Layers:
    """Merge each cell's frames by inverse variance, leaving out saturated samples."""
    # Sparse, since a list of points is one row of thousands.
    membership = csr_array(
        (np.ones(len(cols), np.float32), (cols, np.arange(len(cols)))), (grid.cols, len(cols))
    )
    weights = (frames.flags & FlagBits(Flag.SATURATED) == 0) / frames.variance
    total = membership @ weights
    variance = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
    doubts = np.zeros(grid.cols, FlagBits)
    np.bitwise_or.at(doubts, cols, frames.flags[:, 0] & ~FlagBits(Flag.SATURATED | Flag.GLINT))
    void = np.where(membership.sum(axis=1), Flag.SATURATED, Flag.MISSING).astype(FlagBits)
    flags = doubts[:, None] | void[:, None] * (total == 0)
    if (glints := frames.flags & FlagBits(Flag.GLINT)).any():
        flags |= (membership @ glints > 0) * FlagBits(Flag.GLINT)
    return Layers(membership @ (weights * frames.values) * variance, variance, flags)


def _resample_swept(frames: Layers, frame_cols: Array, grid: Grid) -> Layers:
    """Resample frames at fractional columns. Cells in a gap stay missing."""
    row = empty_layers(grid.cols, frames.values.shape[1])
    order = np.argsort(frame_cols)
    covered = np.flatnonzero(grid.covered(frame_cols))
    for run in np.split(order, np.flatnonzero(np.diff(frame_cols[order]) > WIDEST_GAP) + 1):
        cells = covered[np.abs(covered - np.clip(covered, *frame_cols[run[[0, -1]]])) < WIDEST_GAP / 2]
        if cells.size:
            pooling = _pool_close_frames(frame_cols[run])
            weights = Spline(pooling @ frame_cols[run]).weights(cells, smear=1) @ pooling
            for layer, part in zip(row, resample(weights, frames.take(run)), strict=True):
                layer[cells] = part
    return row


def _pool_close_frames(cols: Array) -> Array:
    """Return (knot, frame) weights that average the frames where the beam was slow."""
    knot_of, knot, total, count = [], -1, 0.0, 0
    for col in cols.tolist():
        if not count or col - total / count >= _CLOSEST_KNOTS:
            knot, total, count = knot + 1, 0.0, 0
        total, count = total + col, count + 1
        knot_of.append(knot)
    membership = (np.array(knot_of) == np.arange(knot + 1)[:, None]).astype(np.float32)
    return np.asarray(membership / membership.sum(axis=1, keepdims=True))


def _relevel(frames: Layers, doubtful: int, trusted: int) -> bool:
    """Scale a doubted frame, in place, to a trusted retake.

    Fits retake = frame * (1 + level + tilt * x) in coarse bins, with x from -1 to 1 across the bands.
    A short retake is enough for those two numbers, and the long frame keeps its low noise.
    Returns False if no smooth gain makes the two agree, as when a leaf has moved.
    """
    usable = np.flatnonzero((frames.flags[doubtful] | frames.flags[trusted]) & FlagBits(Flag.SATURATED) == 0)
    if usable.size < _COARSE_BINS:
        return False
    starts = np.linspace(0, usable.size, _COARSE_BINS, endpoint=False).astype(int)
    weights = 1 / (frames.variance[doubtful] + frames.variance[trusted])[usable]
    totals = np.add.reduceat(weights, starts)
    tilt = np.linspace(-1, 1, frames.values.shape[1], dtype=np.float32)
    old, new, position = (
        np.add.reduceat(weights * each[usable], starts) / totals
        for each in (frames.values[doubtful], frames.values[trusted], tilt)
    )
    sigma = np.sqrt(1 / totals + (_MODEL_ERROR * new) ** 2)
    design, wanted = np.column_stack([old, old * position]) / sigma[:, None], (new - old) / sigma
    change = np.linalg.solve(design.T @ design + np.diag(_USUAL_GAIN_SPREADS**-2), design.T @ wanted)
    if np.mean((design @ change - wanted) ** 2) > _WORST_MISFIT or change[0] - abs(change[1]) < -0.9:
        return False
    gain = 1 + change[0] + change[1] * tilt
    frames.values[doubtful] *= gain
    frames.variance[doubtful] *= gain**2
    return True
