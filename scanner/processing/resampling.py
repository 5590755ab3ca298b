"""Cubic resampling that carries noise and flags along, and the registration of bands that uses it.

The wedges bend blue more than infrared, so each band is scaled about the axis to where 550 nm looked.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import maximum_filter1d
from threadpoolctl import threadpool_limits

from hscube.cube import Array, Flag, FlagBits
from scanner.geometry import Grid, Risley
from scanner.processing.frames import Layers

VOID = Flag.MISSING | Flag.SATURATED  # these values hold 0 until the cube is finished, then NaN
_SPREADING_WEIGHT = 0.05  # a flag spreads to each value that takes at least this share from the flagged one
_GLINT = FlagBits(Flag.GLINT)
_RINGING_WEIGHT = 0.003  # a smaller share of a glint at six times the white is under 0.02
_SIDE_LOBE = 0.06  # of the largest weight; a cubic spline's positive side lobes stay below this
_MOST_THREADS = 4  # memory is the limit beyond this
_SHIFT_STEP = 0.008  # pixels; bands whose shifts differ by less share their weights
_MOST_GROUPS = 300  # bounds the time on a large grid


class Spline:
    """The weights of the cubic spline through values at `knots`, with half its slope past its ends."""

    def __init__(self, knots: Array) -> None:
        self._knots = knots
        self._basis = make_interp_spline(knots, np.eye(len(knots)), k=min(3, len(knots) - 1))

    def weights(self, targets: Array, smear: float = 0.0) -> Array:
        """Return (target, knot). Each value is taken to be the mean over a width of `smear`.

        A mean over the width w is s + w^2 / 24 * s'' to second order, so that term is taken off again.
        At a distance d past an end e, the value is s(e) + (s(e) - s(e - d)) / 2.
        """
        inside = np.clip(targets, self._knots[0], self._knots[-1])
        # Holding the end's value suits a rough scene and following its slope a smooth one: take the mean.
        mirrored = np.clip(inside - np.clip(targets - inside, -1, 1), self._knots[0], self._knots[-1])
        weights = 1.5 * self._basis(inside) - 0.5 * self._basis(mirrored)
        if smear and self._basis.k == 3:
            weights -= smear**2 / 24 * self._basis(inside, nu=2)
        weights = weights.astype(np.float32)
        weights[np.abs(weights) < 1e-6] = 0  # their squares would be subnormal, which is slow
        return np.asarray(weights)


def resample(weights: Array, source: Layers) -> Layers:
    """Apply (target, source) weights along the first axis. Near a glint, only their main lobe is used.

    A spline's side lobes take up to an eighth of a glint from its neighbours, which may be far darker.
    """
    lines = Layers(*(layer.reshape(len(layer), -1) for layer in source))
    result = _weighted(weights, lines)
    if np.bitwise_or.reduce(lines.flags, axis=None) & _GLINT:
        # The beam's rim puts a part of each glint into the lines beside it, too.
        glints = maximum_filter1d(source.flags & _GLINT > 0, 3, axis=1).reshape(lines.flags.shape)
        affected = np.flatnonzero(glints.any(axis=0))
        lines = Layers(*(layer[:, affected] for layer in lines))
        near = np.abs(weights) @ glints[:, affected] > _RINGING_WEIGHT
        main_lobe = weights * (weights > _SIDE_LOBE * weights.max(axis=1, keepdims=True))
        gentle = _weighted(main_lobe / main_lobe.sum(axis=1, keepdims=True), lines, spreading_weight=0)
        for layer, mended in zip(result, gentle, strict=True):
            layer[:, affected] = np.where(near, mended, layer[:, affected])
    return Layers(*(layer.reshape(len(weights), *source.values.shape[1:]) for layer in result))


def _weighted(weights: Array, source: Layers, spreading_weight: float = _SPREADING_WEIGHT) -> Layers:
    values, variance, flags = source
    new_values, new_variance = weights @ values, weights**2 @ variance
    new_flags = flags[weights.argmax(axis=1)]
    present = Flag(int(np.bitwise_or.reduce(flags, axis=None)))
    for flag in present & ~VOID:
        touched = np.abs(weights) @ (flags & FlagBits(flag) > 0).astype(np.float32) > spreading_weight
        new_flags |= touched * FlagBits(flag)
    if present & VOID:
        void = (flags & FlagBits(VOID) > 0).astype(np.float32)
        own = new_flags & FlagBits(VOID) == 0
        # The void values hold 0, so scale the others' weights up to a sum of 1, but at most tenfold.
        scale = own / np.maximum(1 - weights @ void, 0.1)
        new_values *= scale
        new_variance *= scale**2
        new_flags |= (own & (np.abs(weights) @ void > spreading_weight)) * FlagBits(Flag.EXTENDED)
    return Layers(new_values, new_variance, new_flags)


def in_parallel[Job](work: Callable[[Job], None], jobs: Iterable[Job]) -> None:
    # On a busy laptop, BLAS threads that wait for each other take ten times as long over small products.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        list(pool.map(work, jobs))


def band_sources(wavelengths_nm: Array, grid: Grid, risley: Risley) -> tuple[Array, Array]:
    """Return the fractional row (row, band) and column (col, band) that show each cell's patch in a band."""
    return _sources(grid, _shrinks(wavelengths_nm, grid, risley))


def _furthest_deg(grid: Grid) -> float:
    return float(np.linalg.norm(grid.directions_deg, axis=-1)[grid.reachable].max())


def _shrinks(wavelengths_nm: Array, grid: Grid, risley: Risley) -> Array:
    return 1 / risley.magnification(wavelengths_nm, _furthest_deg(grid))


def _sources(grid: Grid, shrinks: Array) -> tuple[Array, Array]:
    v_deg, u_deg = grid.v_at(np.arange(grid.rows)), grid.u_at(np.arange(grid.cols))
    return grid.row_at(np.multiply.outer(v_deg, shrinks)), grid.col_at(np.multiply.outer(u_deg, shrinks))


def register_bands(cube: Layers, wavelengths_nm: Array, grid: Grid, risley: Risley) -> None:
    """Correct (row, col, band) layers in place. Border values that had to be extended are flagged."""
    shrinks = _shrinks(wavelengths_nm, grid, risley)
    step = max(_SHIFT_STEP * grid.pitch_deg / max(_furthest_deg(grid), 1e-3), np.ptp(shrinks) / _MOST_GROUPS)
    groups = np.round((shrinks - 1) / step)
    starts = np.flatnonzero(np.diff(groups, prepend=np.nan))
    splines = Spline(np.arange(grid.rows)), Spline(np.arange(grid.cols))

    def correct(bands: tuple[int, int]) -> None:
        start, stop = bands
        part = Layers(*(layer[:, :, start:stop] for layer in cube))
        for spline, sources in zip(splines, _sources(grid, 1 + groups[start] * step), strict=True):
            part = resample(spline.weights(sources), part)
            part.flags[(sources < -0.5) | (sources > len(sources) - 0.5)] |= FlagBits(Flag.EXTENDED)
            part = Layers(*(layer.swapaxes(0, 1) for layer in part))
        for layer, corrected in zip(cube, part, strict=True):
            layer[:, :, start:stop] = corrected

    in_parallel(correct, pairwise([*starts.tolist(), len(groups)]))
