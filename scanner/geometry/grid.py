"""The directions that a scan measures."""

from functools import cached_property

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from scanner.models import ScanSettings, Tolerant

DEFAULT_PITCH_DEG = 0.2
PREVIEW_SIDE = 15
# A swept cell counts as measured between frames this close, or this near to one, in pixels.
WIDEST_GAP, ON_THE_SPOT, INSIDE_END_PIXEL = 1.5, 0.25, 0.55


class Grid(Tolerant):
    """Rows x cols cells, row 0 at the top; or a list of points, as one row."""

    rows: int
    cols: int
    pitch_deg: float
    centre_deg: tuple[float, float] = (0.0, 0.0)
    points_deg: list[tuple[float, float]] | None = None
    reach_deg: float  # cells further from the axis are left out, as a preview's corners are

    @property
    def extent_deg(self) -> tuple[float, float]:
        return self.cols * self.pitch_deg, self.rows * self.pitch_deg

    def u_at(self, col: Array) -> Array:
        return np.asarray(self.centre_deg[0] + (col - (self.cols - 1) / 2) * self.pitch_deg)

    def v_at(self, row: Array) -> Array:
        return np.asarray(self.centre_deg[1] - (row - (self.rows - 1) / 2) * self.pitch_deg)

    def col_at(self, u_deg: Array) -> Array:
        return np.asarray((u_deg - self.centre_deg[0]) / self.pitch_deg + (self.cols - 1) / 2)

    def row_at(self, v_deg: Array) -> Array:
        return np.asarray((self.centre_deg[1] - v_deg) / self.pitch_deg + (self.rows - 1) / 2)

    @property
    def directions_deg(self) -> Array:
        """Each cell's (u, v), of shape (row, col, 2)."""
        if self.points_deg:
            return np.array([self.points_deg], dtype=float)
        return np.stack(np.meshgrid(self.u_at(np.arange(self.cols)), self.v_at(np.arange(self.rows))), -1)

    @cached_property
    def reachable(self) -> Array:
        return np.asarray(np.linalg.norm(self.directions_deg, axis=-1) <= self.reach_deg + 1e-9)

    def serpentine(self, cells: Array) -> Array:
        """Return the (row, col) of the marked cells, with every other row backwards."""
        rows, cols = np.nonzero(cells)
        return np.column_stack([rows, cols])[np.lexsort((np.where(rows % 2, -cols, cols), rows))]

    def covered(self, frame_cols: Array) -> Array:
        """Return which cells of a row can be resampled from frames at these fractional columns."""
        cells = np.arange(self.cols)
        padded = np.concatenate([[-np.inf], np.sort(frame_cols), [np.inf]])
        after = np.searchsorted(padded, cells)
        left, right = cells - padded[after - 1], padded[after] - cells
        near = np.where(np.isinf(left + right), INSIDE_END_PIXEL, ON_THE_SPOT)
        return np.asarray((left + right <= WIDEST_GAP) | (np.minimum(left, right) <= near))


def grid_for(request: ScanSettings, reach_deg: float) -> Grid:
    """Lay out the request's cells, or refuse those that the prisms cannot reach."""
    if request.preview:
        pitch_deg = 2 * reach_deg / PREVIEW_SIDE
        return Grid(rows=PREVIEW_SIDE, cols=PREVIEW_SIDE, pitch_deg=pitch_deg, reach_deg=reach_deg)
    rows, cols = (1, len(request.points_deg)) if request.points_deg else (request.rows, request.cols)
    centre_deg = request.centre_deg or (0.0, 0.0)
    grid = Grid(
        rows=rows,
        cols=cols,
        pitch_deg=request.pitch_deg or _fitting_pitch_deg(rows, cols, centre_deg, reach_deg),
        centre_deg=centre_deg,
        points_deg=request.points_deg,
        reach_deg=reach_deg,
    )
    if not grid.reachable.all():
        furthest_deg = np.linalg.norm(grid.directions_deg, axis=-1).max()
        raise InputError(
            f"The scan reaches {furthest_deg:.2f} degrees from the axis, but the prisms reach only "
            f"{reach_deg:.2f}. Use a finer pitch, fewer pixels or directions nearer the axis."
        )
    return grid


def _fitting_pitch_deg(rows: int, cols: int, centre_deg: tuple[float, float], reach_deg: float) -> float:
    corner, centre = np.array([cols - 1, rows - 1]) / 2, np.abs(centre_deg)
    room = reach_deg**2 - centre @ centre
    if room <= 0 or not corner.any():
        return DEFAULT_PITCH_DEG
    # Solve |centre + pitch x corner| = reach.
    fitting = (np.sqrt((centre @ corner) ** 2 + corner @ corner * room) - centre @ corner) / (corner @ corner)
    return float(np.clip(np.floor(fitting * 1000) / 1000, 0.005, DEFAULT_PITCH_DEG))


def lattice(pitch_deg: float, reach_deg: float) -> Array:
    """Return (point, 2) directions over the whole field, in serpentine order."""
    side = 2 * int(reach_deg / pitch_deg) + 1
    grid = Grid(rows=side, cols=side, pitch_deg=pitch_deg, reach_deg=reach_deg)
    rows, cols = grid.serpentine(grid.reachable).T
    return np.asarray(grid.directions_deg[rows, cols])
