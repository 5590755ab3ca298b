"""Which pixels count: the valid ones, and among them the plants. Masks are bool (row, col)."""

import numpy as np

from hscube.bands import MIN_GOOD_SHARE, all_flags, band_mean, covers, panel_pixels, span
from hscube.cube import Array, Cube
from hscube.errors import InputError

MIN_NDVI = 0.4  # bare soil stays under about 0.3
MIN_NEAR_INFRARED = 0.05  # in deeper shade NDVI is mostly noise
_WIDTH_NM = 20.0
VEGETATION_RULE = f"NDVI > {MIN_NDVI} and R800 > {MIN_NEAR_INFRARED}, over {_WIDTH_NM:g} nm"


def valid_pixels(cube: Cube) -> Array:
    """Mark pixels that are unflagged in most of the bands that the scan could measure at all."""
    good = all_flags(cube) == 0
    measurable = np.count_nonzero(good.any(axis=(0, 1)))
    return np.asarray(
        (np.count_nonzero(good, axis=2) >= max(MIN_GOOD_SHARE * measurable, 1)) & ~panel_pixels(cube)
    )


def vegetation_mask(cube: Cube) -> Array:
    """Mark pixels that meet `VEGETATION_RULE`. Dead tissue falls outside it, as soil does."""
    if not all(covers(cube.bands_nm, nm, _WIDTH_NM) for nm in (670, 800)):
        raise InputError(f"Finding plants needs 670 and 800 nm, but the cube has {span(cube.bands_nm)}.")
    red, infrared = (band_mean(cube, nm, _WIDTH_NM).trusted for nm in (670, 800))
    return np.asarray((infrared - red > MIN_NDVI * (infrared + red)) & (infrared > MIN_NEAR_INFRARED))
