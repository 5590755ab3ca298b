"""Where the closing tie lines cross what was measured before and after them: two values of one patch."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.geometry import WIDEST_GAP, Grid
from scanner.processing.radiometry import Radiometry
from scanner.store import EventName, FrameKind, RawScan, frame_cols

_NEARBY_COLS = 3.0  # frames further from a line are not needed to interpolate onto it
_NEXT_FRAME = 3.0  # exposures; a frame that comes later belongs to another pass
_PAST_THE_END = 0.3  # pixels; a pass that ends this near to a cell has seen it
_FRAMES_AT_ONCE = 2000  # bounds the memory


class _Looks(NamedTuple):
    """Frames, or values interpolated between them, with the broad bands as shares of the white."""

    time_s: Array
    rows: Array
    cols: Array
    values: Array  # (look, broad band); NaN where saturated
    variance: Array  # of the detector's noise

    def take(self, index: Array) -> _Looks:
        return _Looks(*(each[index] for each in self))


@dataclass(frozen=True)
class Crossings:
    """In order of `time_s`. Values are (crossing, broad band), as shares of the white."""

    time_s: Array
    tie_time_s: Array
    values: Array
    tie_values: Array
    variance: Array  # of their difference, from the detector's noise
    steps: Array  # (crossing, pair, broad band): between neighbouring pixels around it; NaN where unknown
    is_opening: Array  # the earlier value is the opening line's, and no pixel's

    def __len__(self) -> int:
        return len(self.time_s)

    def take(self, index: Array) -> Crossings:
        return Crossings(*(getattr(self, each.name)[index] for each in fields(self)))

    def divided(self, light: Array, tie_light: Array) -> Crossings:
        """Divide each of the two values by its own (crossing, broad band) light."""
        values, tie_values, steps = (
            self.values / light,
            self.tie_values / tie_light,
            self.steps / light[:, None],
        )
        variance = self.variance * (light**-2 + tie_light**-2) / 2
        return replace(self, values=values, tie_values=tie_values, variance=variance, steps=steps)


def closing_ties(raw: RawScan) -> Array:
    """Return the frames of the closing lines that count: the last run's, if it completed them."""
    last = raw.segments_with(EventName.TIE_LINES_DONE)[-1:]
    ties = raw.ties[np.isin(raw.ties["segment"], last)]
    if not len(raw.scene) or raw.scene["segment"][-1] > max(last, default=-1):
        return np.asarray(ties[:0])
    is_closing: Array = ties["time_s"] > raw.scene["time_s"][0]
    return np.compress(is_closing & raw.in_steady_light(ties), ties)


def find_crossings(radiometry: Radiometry, ties: Array) -> Crossings:
    """`radiometry` must cover the detector's broad bands. Pixels known to be spoilt are left out."""
    raw, grid = radiometry.raw, radiometry.raw.header.grid
    references = _on_cells(radiometry, ties)[1]
    latest = np.full((grid.rows, grid.cols), -1)
    latest[references.rows, references.cols] = np.arange(len(references.rows))

    scene, lines = raw.scene[raw.is_sound(raw.scene)], np.unique(references.cols)
    cols = frame_cols(scene, grid)
    nearby = np.searchsorted(lines, cols + _NEARBY_COLS) > np.searchsorted(lines, cols - _NEARBY_COLS)
    frames, pixels = _on_cells(radiometry, scene[nearby])
    opening = _on_cells(radiometry, raw.opening_ties)[1]
    looks = _Looks(*map(np.concatenate, zip(opening, pixels, strict=True)))
    tie_of = latest[looks.rows, looks.cols]
    is_opening = (np.arange(len(tie_of)) < len(opening.rows))[tie_of >= 0]
    looks, tied = looks.take(tie_of >= 0), references.take(tie_of[tie_of >= 0])
    return Crossings(
        looks.time_s,
        tied.time_s,
        looks.values,
        tied.values,
        looks.variance + tied.variance,
        _steps_around(looks, frames, grid),
        is_opening,
    )


def _on_cells(radiometry: Radiometry, records: Array) -> tuple[_Looks, _Looks]:
    """Return some frames of the rows or of the tie lines, and what they say of each cell that they pass."""
    grid = radiometry.raw.header.grid
    down = (records["kind"] == FrameKind.TIE) & (records["on_cell"] == 0)
    rows = np.where(down, grid.row_at(records["direction_deg"][:, 1].astype(float)), records["row"])
    cols = np.where(down, records["col"], frame_cols(records, grid))
    frames = _Looks(records["time_s"], rows, cols, *_in_broad_bands(radiometry, records))
    at_rest = records["on_cell"] == 1
    swept = _interpolated(frames.take(~at_rest), records["exposure_ms"][~at_rest] / 1000, bool(down.any()))
    both = _Looks(*map(np.concatenate, zip(_merged(frames.take(at_rest)), swept, strict=True)))
    both = both._replace(rows=both.rows.astype(int), cols=both.cols.astype(int))
    inside = np.flatnonzero(
        (both.rows.clip(0, grid.rows - 1) == both.rows) & (both.cols.clip(0, grid.cols - 1) == both.cols)
    )
    return frames, both.take(inside[np.argsort(both.time_s[inside], kind="stable")])


def _in_broad_bands(radiometry: Radiometry, records: Array) -> tuple[Array, Array]:
    detector, values, variance = radiometry.signals.detector, [], []
    for part in np.array_split(records, len(records) // _FRAMES_AT_ONCE + 1):
        signal, white = radiometry.signals.broad(part), radiometry.broad_white(part)
        exposures_ms = part["exposure_ms"][:, None]
        counts_variance = radiometry.noise_variance(np.fmax(signal, 0) * exposures_ms) / detector.broad_widths
        values.append(signal / white)
        variance.append(counts_variance / (exposures_ms * white) ** 2)
    return np.concatenate(values), np.concatenate(variance)


def _merged(frames: _Looks) -> _Looks:
    """Merge the exposures of each stop by inverse variance."""
    if not len(frames.rows):
        return frames
    moved = (np.diff(frames.rows, prepend=-1) != 0) | (np.diff(frames.cols, prepend=-1) != 0)
    starts, weights = np.flatnonzero(moved), np.isfinite(frames.values) / frames.variance
    totals = np.add.reduceat(weights, starts)
    variance = 1 / np.where(totals > 0, totals, np.nan)
    values = np.add.reduceat(weights * np.nan_to_num(frames.values), starts) * variance
    return frames.take(starts)._replace(values=values, variance=variance)


def _interpolated(frames: _Looks, exposures_s: Array, downward: bool) -> _Looks:
    """Interpolate swept frames onto the cells between them, by a cubic with each frame's smear taken off.

    The cubic is Hermite's, with slopes from each frame's neighbours. A smear of w adds w^2 / 24 x s''.
    """
    along, line = (frames.rows, frames.cols) if downward else (frames.cols, frames.rows)
    moves = np.diff(along)
    linked = (np.diff(line) == 0) & (np.diff(frames.time_s) < _NEXT_FRAME * exposures_s[1:])
    linked &= (np.abs(moves) <= WIDEST_GAP) & (moves != 0)
    firsts = np.flatnonzero(linked)
    has_before, has_after = np.append(False, linked)[firsts], np.append(linked, False)[firsts + 1]
    sense = np.sign(moves[firsts])
    ends = (
        along[firsts] - sense * _PAST_THE_END * ~has_before,
        along[firsts + 1] + sense * _PAST_THE_END * ~has_after,
    )
    candidates = np.ceil(np.minimum(*ends))[:, None] + np.arange(2)
    pair, offset = np.nonzero(candidates < np.maximum(*ends)[:, None])
    cells, first = candidates[pair, offset], firsts[pair]
    second, before, after = first + 1, first - has_before[pair], first + 1 + has_after[pair]

    values, move = frames.values, moves[first]
    rise = values[second] - values[first]
    share = np.clip((cells - along[first]) / move, 0, 1)[:, None]
    # Slopes are for one move. At a turn the neighbours lie behind, so the span is kept from shrinking.
    leaving, arriving = (
        (values[to] - values[since]) / ((along[to] - along[since]) / move).clip(1)[:, None]
        for since, to in ((before, second), (first, after))
    )
    bow = (1 - share) * (leaving - rise) - share * (arriving - rise)
    seen = values[first] + share * rise + share * (1 - share) * bow - (arriving - leaving) / 24
    looks = frames.take(first)._replace(values=seen)
    return looks._replace(rows=cells) if downward else looks._replace(cols=cells)


def _steps_around(looks: _Looks, frames: _Looks, grid: Grid) -> Array:
    """Return the steps between neighbours around each look, by the latest frames.

    They lie in three lines along each axis. The middle one reaches as far as a cubic through the frames does.
    """
    picture = np.full((grid.rows + 4, grid.cols + 4, frames.values.shape[1]), np.nan)
    cols = np.rint(frames.cols).clip(0, grid.cols - 1).astype(int)
    if not grid.points_deg:  # the next point of a list is no neighbour
        picture[frames.rows.astype(int) + 2, cols + 2] = frames.values
    down, across = np.indices((5, 5))
    around = picture[looks.rows[:, None, None] + down, looks.cols[:, None, None] + across]
    lines, places = (
        [1, 1, 2, 2, 2, 2, 2, 2, 3, 3],
        [1, 2, 0, 1, 1, 2, 2, 3, 1, 2],
    )  # its own steps count twice
    return np.hstack([np.diff(each, axis=2)[:, lines, places] for each in (around, around.swapaxes(1, 2))])
