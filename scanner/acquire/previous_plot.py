"""Notice a scan that shows the same scene as the plot before it: the scanner was not moved."""

from math import ceil

import numpy as np
from scipy.spatial import KDTree

from hscube.cube import Array
from scanner.processing import Detector
from scanner.store import RawScan, References, Thumbnail

_MOST_POINTS, _FEWEST_POINTS = 400, 10
_NEAR_ENOUGH = 0.75  # pixels
# Neighbouring plots share their rows of plants, so a likeness must be strong as well as beyond chance.
_LEAST_CORRELATION, _SIGMAS = 0.7, 4.0
_FAINTEST_COUNTS = 3.0


def same_scene_as(raw: RawScan, plot: str, references: References) -> str | None:
    """Return the plot before, if that has another name and this scene. Otherwise remember this plot."""
    directions_deg, cells = raw.header.grid.directions_deg[raw.done], np.argwhere(raw.done)
    if (before := references.last_plot()) and before.plot != plot and _shows(raw, before):
        return before.plot
    sample = np.s_[:: ceil(len(cells) / _MOST_POINTS) | 1]  # an odd stride visits most columns
    references.save_last_plot(Thumbnail(plot, directions_deg[sample], _channels(raw, cells[sample])))
    return None


def _shows(raw: RawScan, before: Thumbnail) -> bool:
    grid = raw.header.grid
    directions_deg, cells = grid.directions_deg[raw.done], np.argwhere(raw.done)
    misses_deg, nearest = KDTree(directions_deg).query(before.directions_deg)
    shared = misses_deg <= _NEAR_ENOUGH * grid.pitch_deg
    if shared.sum() < _FEWEST_POINTS:
        return False
    # Differences between successive points leave out the light of their time, and the lens's dimming.
    then, now = (
        np.diff(each, axis=0) for each in (before.values[shared], _channels(raw, cells[nearest[shared]]))
    )
    correlation = np.sum(then * now) / np.sqrt(np.sum(then**2) * np.sum(now**2) + 1e-12)
    return bool(correlation > max(_LEAST_CORRELATION, np.tanh(_SIGMAS / np.sqrt(len(then)))))


def _channels(raw: RawScan, cells: Array) -> Array:
    """Return the logarithms of these cells' visible and infrared counts, at the shortest exposure."""
    detector = Detector(raw.spectrometer_info, raw.corrections.dark)
    exposure_ms, counts = raw.header.exposures_ms[0], raw.cell_counts[0, cells[:, 0], cells[:, 1]]
    signal = detector.signal_of_run(counts, exposure_ms, detector.broad) * exposure_ms
    broad = detector.broad_means(np.nan_to_num(signal, nan=detector.info.saturation_counts))
    halves = broad.reshape(len(broad), 2, -1).mean(axis=2)
    return np.asarray(np.log(np.maximum(halves, _FAINTEST_COUNTS)))
