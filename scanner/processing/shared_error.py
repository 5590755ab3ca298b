"""The error that all of a scan's pixels share: the noise of the white and the dark."""

import numpy as np

from hscube.cube import Array
from hscube.error_parts import SharedError
from scanner.processing.frames import Quantity
from scanner.processing.radiometry import Radiometry

_SAMPLED_FRAMES = 200  # enough to follow the light through a scan
_USUAL_REFLECTANCE = 0.2  # assumed; it only sets the shares of merged exposures
_DARKEST = 0.02  # a darker mean would make the dark's noise a huge share of any bright pixel


def shared_error(radiometry: Radiometry, records: Array, quantity: Quantity, mean: Array) -> SharedError:
    """Return the shared error of these frames' `mean` spectrum, exposures merged by inverse variance."""
    error = SharedError.zero(len(radiometry.wavelengths_nm))
    if not len(records):
        return error
    sample = records[:: 1 + len(records) // _SAMPLED_FRAMES]
    white, exposures_ms = radiometry.white(sample).mean(axis=0), records["exposure_ms"]
    counts = _USUAL_REFLECTANCE * white.mean() * exposures_ms
    weights = exposures_ms**2 / radiometry.noise_variance(counts)
    weights /= weights.sum()
    dark = radiometry.signals.offset_error(records, weights)
    if quantity != "reflectance":
        return SharedError(error.white, error.gains, error.offsets + np.float32(dark))
    per_count = radiometry.panel / white * radiometry.has_white
    # The stored dark's noise is independent between bands, as the white's is, so it is counted with that.
    pattern = radiometry.signals.stored_dark_noise * np.sum(weights / exposures_ms) * per_count
    noise, gains = radiometry.white_error(sample)
    noise = np.hypot(noise, pattern / np.maximum(mean, _DARKEST))
    return SharedError(*(each.astype(np.float32) for each in (noise, gains, dark * per_count[None])))
