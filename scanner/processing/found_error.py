"""The error that a scan's tie lines found and could not mend: sway, and doubt in the levelling."""

import numpy as np

from hscube.cube import Array
from hscube.error_parts import LocalError
from scanner.processing.frames import CalibratedFrames
from scanner.processing.sampling_error import sway_error
from scanner.processing.self_check import SelfCheck
from scanner.store import Header

_LEVELLED_STRETCHES = 4  # assumed: the levelling errs alike over about a quarter of a scan


def found_error(
    values: Array, variance: Array, rows: list[CalibratedFrames], check: SelfCheck, header: Header
) -> LocalError | None:
    """Return it for (row, col, coarse band) values that were made from these frames."""
    if not (check.sway.any() or check.light):
        return None
    times_s = np.zeros(values.shape[:2])
    for frames in rows:
        order = np.argsort(frames.cols)
        nearest = np.searchsorted(frames.cols[order], np.arange(header.grid.cols) - 0.5).clip(
            0, len(order) - 1
        )
        times_s[frames.rows[0]] = frames.time_s[order][nearest]
    error = sway_error(values, variance, check.sway_at(times_s), header)
    if not check.light:
        return error
    alike = np.ones((values.shape[2], values.shape[2]))
    sigma = np.abs(values) * check.light.sigma(times_s)[..., None].astype(np.float32)
    return error + LocalError(sigma, alike, alike * times_s.size / _LEVELLED_STRETCHES)
