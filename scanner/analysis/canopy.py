"""Which pixels count: the valid ones, and among them the plants. Masks are bool (row, col)."""

import numpy as np
import scipy

from hscube.bands import MIN_GOOD_SHARE, all_flags, band_means, covers, panel_pixels, span, trusted_values
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.uncertainty import MapError

MIN_NDVI = 0.4  # bare soil stays under about 0.3
MIN_NEAR_INFRARED = 0.05  # in deeper shade NDVI is mostly noise
_WIDTH_NM = 20.0
# The rule is linear in (R670, R800): NDVI > t means (1 - t) R800 - (1 + t) R670 > 0.
_RULE_SLOPES = np.array([[-1 - MIN_NDVI, 1 - MIN_NDVI], [0, 1]])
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
    return np.asarray((_margins(_red_and_infrared(cube)) > 0).all(axis=2))


def vegetation_chance(cube: Cube) -> Array:
    """Return the chance that each pixel meets the rule, given the error that it has of its own.

    It is NaN where the pixel is flagged.
    """
    means = _red_and_infrared(cube)
    margins, errors = _margins(means), [MapError.of(means, slopes) for slopes in _RULE_SLOPES]
    sigmas = np.dstack([error.own_sigma if error else np.zeros(margins.shape[:2]) for error in errors])
    return np.asarray(scipy.special.ndtr(margins / (sigmas + 1e-12)).prod(axis=2))


def _red_and_infrared(cube: Cube) -> Cube:
    if not all(covers(cube.bands_nm, nm, _WIDTH_NM) for nm in (670, 800)):
        raise InputError(f"Finding plants needs 670 and 800 nm, but the cube has {span(cube.bands_nm)}.")
    return band_means(cube, (670, 800), _WIDTH_NM)


def _margins(means: Cube) -> Array:
    """Return by how much each pixel meets the rule's two conditions, as (row, col, 2)."""
    return np.asarray(trusted_values(means) @ _RULE_SLOPES.T - (0, MIN_NEAR_INFRARED))
