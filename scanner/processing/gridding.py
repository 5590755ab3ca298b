"""Put one row's calibrated frames on the grid."""

import numpy as np
from scipy.sparse import csr_array

from hscube.cube import Array, Flag
from scanner.geometry.grid import WIDEST_GAP, Grid
from scanner.processing.resampling import Layers, Spline, resample

_CLOSEST_KNOTS = 0.6  # pixels; a spline through closer frames would amplify their noise
_COARSE_BINS = 24
_USUAL_GAIN_SPREADS = np.array([1.0, 0.1])  # of a cloud's level and tilt
_WORST_MISFIT = 4.0  # mean squared, in sigmas


def _empty_row(cols: int, bands: int) -> Layers:
    values = np.zeros((cols, bands), np.float32)
    return Layers(values, values.copy(), np.full((cols, bands), Flag.MISSING, np.uint8))


def merge_row(frames: Layers, cols: Array, grid: Grid) -> Layers:
    """Merge each cell's frames by inverse variance, leaving out saturated samples."""
    # Sparse, since a list of points is one row of thousands.
    membership = csr_array(
        (np.ones(len(cols), np.float32), (cols, np.arange(len(cols)))), (grid.cols, len(cols))
    )
    weights = (frames.flags & np.uint8(Flag.SATURATED) == 0) / frames.variance
    total = membership @ weights
    variance = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
    doubts = np.zeros(grid.cols, np.uint8)
    np.bitwise_or.at(doubts, cols, frames.flags[:, 0] & ~np.uint8(Flag.SATURATED))
    void = np.where(membership.sum(axis=1), Flag.SATURATED, Flag.MISSING).astype(np.uint8)
    flags = doubts[:, None] | void[:, None] * (total == 0)
    return Layers(membership @ (weights * frames.values) * variance, variance, flags)


def sweep_row(frames: Layers, frame_cols: Array, grid: Grid) -> Layers:
    """Resample frames at fractional columns. Cells in a gap stay missing."""
    row = _empty_row(grid.cols, frames.values.shape[1])
    order = np.argsort(frame_cols)
    covered = np.flatnonzero(grid.covered(frame_cols))
    for run in np.split(order, np.flatnonzero(np.diff(frame_cols[order]) > WIDEST_GAP) + 1):
        cells = covered[np.abs(covered - np.clip(covered, *frame_cols[run[[0, -1]]])) < WIDEST_GAP / 2]
        if cells.size:
            pooling = _pool_close_frames(frame_cols[run])
            weights = Spline(pooling @ frame_cols[run]).weights(cells, smear=1) @ pooling
            for layer, part in zip(
                row, resample(weights, Layers(*(each[run] for each in frames))), strict=True
            ):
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


def relevel(frames: Layers, doubtful: int, trusted: int) -> bool:
    """Scale a frame from unsteady light, in place, to a retake from steady light.

    A short retake fixes the level and tilt, and the long frame keeps its low noise.
    Returns False if no smooth gain makes the two agree, as when a leaf has moved.
    """
    usable = np.flatnonzero((frames.flags[doubtful] | frames.flags[trusted]) & np.uint8(Flag.SATURATED) == 0)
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
    sigma = np.sqrt(1 / totals + (0.005 * new) ** 2)
    design, wanted = np.column_stack([old, old * position]) / sigma[:, None], (new - old) / sigma
    change = np.linalg.solve(design.T @ design + np.diag(_USUAL_GAIN_SPREADS**-2), design.T @ wanted)
    if np.mean((design @ change - wanted) ** 2) > _WORST_MISFIT or change[0] - abs(change[1]) < -0.9:
        return False
    gain = 1 + change[0] + change[1] * tilt
    frames.values[doubtful] *= gain
    frames.variance[doubtful] *= gain**2
    return True
