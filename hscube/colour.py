"""Pictures of a cube as 8-bit sRGB, (row, col, 3)."""

import numpy as np

from hscube.bands import band_edges, span
from hscube.cube import Array
from hscube.errors import InputError

NO_DATA_RGB = (255, 0, 255)  # no crop or soil is magenta, so a gap is never mistaken for one
FALSE_COLOUR_NM = (800.0, 670.0, 550.0)  # colour infrared: leaves show red
_FALSE_COLOUR_WIDTH_NM = 30.0
_HEADROOM = 1.8  # leaves stretched to full brightness would look yellow

# The CIE 1931 observer as lobes of (height, centre, width below, width above): Wyman, Sloan and
# Shirley (2013), "Simple analytic approximations to the CIE XYZ color matching functions".
_OBSERVER_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
_D65_XYZ = np.array([0.9505, 1.0, 1.089])
_SRGB_FROM_XYZ = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])


def true_colour(values: Array, wavelengths_nm: Array, white: float | None = 1.0) -> Array:
    """Show reflectance as the eye would. `white` is the value shown as white; None fits it to the scene."""
    observer = np.zeros((wavelengths_nm.size, 3))
    for channel, lobes in enumerate(_OBSERVER_LOBES):
        for height, centre, below, above in lobes:
            widths = np.where(wavelengths_nm < centre, below, above)
            observer[:, channel] += height * np.exp(-0.5 * ((wavelengths_nm - centre) / widths) ** 2)
    if (observer.max(axis=0) < 0.2).any():
        raise InputError(f"True colour needs blue, green and red, but the cube has {span(wavelengths_nm)}.")
    starts, ends = band_edges(wavelengths_nm)
    xyz = _channel_means(values, observer * (ends - starts)[:, None]) * _D65_XYZ
    return _encode(xyz @ _SRGB_FROM_XYZ.T, white)


def false_colour(values: Array, wavelengths_nm: Array, white: float | None = 1.0) -> Array:
    """Show near infrared as red, red as green and green as blue."""
    windows = np.abs(wavelengths_nm[:, None] - FALSE_COLOUR_NM) <= _FALSE_COLOUR_WIDTH_NM / 2
    if not windows.any(axis=0).all():
        raise InputError(f"False colour needs 550, 670 and 800 nm, but the cube has {span(wavelengths_nm)}.")
    return _encode(_channel_means(values, windows), white)


def grey(values: Array) -> Array:
    """Show the mean of all bands, for a cube that has no colours to show."""
    return _encode(_channel_means(values, np.ones((values.shape[2], 3))), None)


def _channel_means(values: Array, weights: Array) -> Array:
    """Apply (band, 3) weights to the known values; NaN where under half of a channel is known."""
    weights = (weights / weights.sum(axis=0)).astype(np.float32)
    used = np.flatnonzero(np.abs(weights).sum(axis=1) > 1e-3 / len(weights))
    bands = slice(used[0], used[-1] + 1)
    known = np.isfinite(values[..., bands])
    share = known.astype(np.float32) @ weights[bands]
    return np.asarray(
        np.where(known, values[..., bands], 0) @ weights[bands] / np.where(share > 0.5, share, np.nan)
    )


def _encode(linear: Array, white: float | None) -> Array:
    known = np.isfinite(linear.sum(axis=-1))
    if white is None:
        brightest = max(float(np.percentile(linear[known].max(axis=-1), 99)), 1e-9) if known.any() else 1.0
        white = max(brightest, min(_HEADROOM * brightest, 1))
    level = np.clip(np.nan_to_num(linear / white), 0, 1)
    encoded = np.where(level <= 0.0031308, 12.92 * level, 1.055 * level ** (1 / 2.4) - 0.055)
    return np.where(known[..., None], np.rint(255 * encoded), NO_DATA_RGB).astype(np.uint8)
