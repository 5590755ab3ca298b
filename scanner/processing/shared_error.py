"""The error that all of a scan's pixels share: the white's noise, and the error of the dark offset."""

import numpy as np

from hscube.cube import Array
from hscube.error_parts import SharedError
from scanner.processing.frames import Quantity
from scanner.processing.radiometry import Radiometry

_SAMPLED_FRAMES = 200  # enough to follow the light through a scan
_USUAL_REFLECTANCE = 0.2  # assumed; it only sets the shares of merged exposures


def shared_error(radiometry: Radiometry, records: Array, quantity: Quantity) -> SharedError:
    """Return the shared error of the mean of these frames, their exposures merged by inverse variance."""
    error = SharedError.zero(len(radiometry.wavelengths_nm))
    if not len(records):
        return error
    sample = records[:: 1 + len(records) // _SAMPLED_FRAMES]
    white, exposures_ms = radiometry.white(sample).mean(axis=0), records["exposure_ms"]
    counts = _USUAL_REFLECTANCE * white.mean() * exposures_ms
    weights = exposures_ms**2 / radiometry.noise_variance(counts)
    dark = radiometry.signals.offset_error(records, weights / weights.sum())
    if quantity != "reflectance":
        return SharedError(error.white, error.gains, error.offsets + np.float32(dark))
    offsets = dark * radiometry.panel / white[None] * radiometry.has_white
    return SharedError(*(each.astype(np.float32) for each in (*radiometry.white_error(sample), offsets)))
