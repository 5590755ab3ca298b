"""Bring every band to the aimed wavelength's directions: the wedges bend blue more than infrared."""

from itertools import pairwise

import numpy as np

from hscube.cube import Array, Flag
from scanner.geometry.grid import Grid
from scanner.geometry.risley import Risley
from scanner.processing.parallel import in_parallel
from scanner.processing.resampling import Layers, Spline, resample

_SHIFT_STEP = 0.008  # pixels; bands whose shifts differ by less share their weights
_MOST_GROUPS = 300


def register_bands(cube: Layers, wavelengths_nm: Array, grid: Grid, risley: Risley) -> None:
    """Correct (row, col, band) layers in place. Border values that had to be extended are flagged."""
    furthest_deg = float(np.linalg.norm(grid.directions_deg, axis=-1)[grid.reachable].max())
    shrinks = 1 / risley.magnification(wavelengths_nm, furthest_deg)
    step = max(_SHIFT_STEP * grid.pitch_deg / max(furthest_deg, 1e-3), np.ptp(shrinks) / _MOST_GROUPS)
    groups = np.round((shrinks - 1) / step)
    starts = np.flatnonzero(np.diff(groups, prepend=np.nan))
    rows, cols = np.arange(grid.rows), np.arange(grid.cols)
    down, across = Spline(rows), Spline(cols)

    def correct(bands: tuple[int, int]) -> None:
        start, stop = bands
        shrink = 1 + groups[start] * step
        part = Layers(*(layer[:, :, start:stop] for layer in cube))
        for spline, sources in (
            (down, grid.row_at(grid.v_at(rows) * shrink)),
            (across, grid.col_at(grid.u_at(cols) * shrink)),
        ):
            part = resample(spline.weights(sources), part)
            part.flags[(sources < -0.5) | (sources > len(sources) - 0.5)] |= np.uint8(Flag.EXTENDED)
            part = Layers(*(layer.swapaxes(0, 1) for layer in part))
        for layer, corrected in zip(cube, part, strict=True):
            layer[:, :, start:stop] = corrected

    in_parallel(correct, pairwise([*starts.tolist(), len(groups)]))
