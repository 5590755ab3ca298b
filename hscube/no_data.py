"""Numbers that programs write in the place of a value, without saying so."""

import numpy as np

from hscube.cube import Array

_HUGE = 1e30  # beyond it lie float32's limits, netCDF's 9.97e36 and the USGS library's -1.23e34
_MARKERS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768)
# A real count may be one of these, so they are markers only far from every other value.
_OUTLYING_MARKERS = (-99, -99.9, -99.99, 999, 999.9, 9999, 9999.9, 99999, 32767, 65535)
_FAR = 5  # times the largest other value
_BLOCK = 2**17  # values that stay in the processor's cache


def blank_markers(values: Array) -> None:
    """Replace the floats that no instrument gives with NaN, in place. `values` must be contiguous."""
    flat, markers = values.ravel("K"), np.array(_MARKERS, values.dtype)
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        with np.errstate(all="ignore"):
            if block @ block < max(_MARKERS) ** 2:  # the quickest proof that it holds none
                continue
        suspects = np.flatnonzero((block <= max(_MARKERS)) | (block >= _HUGE))
        found = block[suspects]
        block[suspects[(np.abs(found) >= _HUGE) | np.isin(found, markers)]] = np.nan


def without_markers(spectrum: Array) -> Array:
    """Return a spectrum with NaN for its markers."""
    values = np.array(spectrum, float)
    blank_markers(values)
    suspects = np.isin(values, _OUTLYING_MARKERS)
    others = np.abs(values[~suspects & np.isfinite(values)])
    if suspects.any() and others.size:
        values[suspects & (np.abs(values) > _FAR * others.max())] = np.nan
    return values
