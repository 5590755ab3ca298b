"""Bring the frame records of format version 1 up to date. They have no checksums and no prism path."""

from collections.abc import Callable

import numpy as np
import scipy

from hscube.cube import Array
from scanner.store.layout import RECORD, FrameKind, counts_crcs, record_crcs

_BLANK_RUN = 32  # pixels; a detector's dark level is far above zero, so only a damaged file has such a run
_NEXT_FRAME = 1.5  # exposures; a frame that comes later than this is not the next one of its sweep


def upgraded_records(old: Array, counts_of: Callable[[Array], Array]) -> Array:
    """Return the records in today's layout. A frame that was blanked on disk gets a checksum that fails."""
    records = np.zeros(len(old), RECORD)
    for name in old.dtype.names or ():
        records[name] = old[name]
    records["turn_deg"] = _turns_deg(records)
    whole = np.flatnonzero((records["kind"] != FrameKind.EMPTY) & (records["utc_s"] > 0))
    for part in np.array_split(whole, len(whole) // 1000 + 1):
        counts = counts_of(records[part])
        blank = scipy.ndimage.minimum_filter1d(counts == 0, _BLANK_RUN, axis=1).any(axis=1)
        records["counts_crc"][part] = counts_crcs(counts) ^ blank
    records["record_crc"][whole] = record_crcs(records[whole])
    return records


def _turns_deg(records: Array) -> Array:
    """Estimate each swept frame's path as straight, at the mean speed to the frames before and after it."""
    swept = (records["kind"] == FrameKind.EXTRA) & (records["on_cell"] == 0)
    exposures_s, intervals_s = records["exposure_ms"] / 1000, np.diff(records["time_s"])
    adjacent = swept[1:] & swept[:-1] & (np.diff(records["row"]) == 0)
    adjacent &= (intervals_s > 0) & (intervals_s < _NEXT_FRAME * exposures_s[1:])
    speeds, counted = np.zeros((len(records) + 1, 2)), np.zeros(len(records) + 1)
    speeds[1:-1][adjacent] = np.diff(records["angles_deg"], axis=0)[adjacent] / intervals_s[adjacent, None]
    counted[1:-1] = adjacent
    mean_speeds = (speeds[:-1] + speeds[1:]) / np.maximum(counted[:-1] + counted[1:], 1)[:, None]
    half_deg = mean_speeds * exposures_s[:, None] / 2
    return np.stack([-half_deg, half_deg], axis=1)
