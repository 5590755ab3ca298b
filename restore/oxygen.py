"""Keep the filling of the 760 nm oxygen line by chlorophyll fluorescence.

A few percent of it is far below one pixel's noise, and often too faint for any test to find. So it
is not tested for: what the model left in the line is averaged over nearby leaves and always given back.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from hscube.cube import Array
from hscube.light import detected_sun
from restore.rare import gaussian

_LINE_NM = np.array([755.0, 772.0])
_CORE_NM, _CORE_WIDTH_NM = 760.6, 2.5
_RED_NM = 675.0
_FEWEST_BANDS = 8
_BLUR_PIXELS = 1.8


def keep_filling(restored: Array, variance: Array, residual: Array, noise_std: Array, nm: Array) -> None:
    """Move the line's filling from `residual` to `restored`, in place, if the bands resolve the line.

    The three cubes are (row, col, band), and `noise_std` is (band,).
    """
    line = slice(*np.searchsorted(nm, _LINE_NM))
    if line.start == 0 or line.stop == len(nm) or line.stop - line.start < _FEWEST_BANDS:
        return
    # Added light raises the apparent reflectance most where the sun is weakest.
    depth = np.interp(nm[line], _LINE_NM, detected_sun(_LINE_NM)) / detected_sun(nm[line]) - 1
    shapes = np.column_stack([depth, gaussian(nm[line], _CORE_NM, _CORE_WIDTH_NM)])
    shapes = np.linalg.qr(shapes / noise_std[line, None])[0].astype(np.float32)
    infrared = restored[..., line.start, None]
    red = restored[..., np.searchsorted(nm, _RED_NM), None] if nm[0] < _RED_NM else 0
    canopy = np.maximum(infrared - red, 0) + 0.1 * np.abs(infrared).mean() + 1e-15
    canopy /= canopy.max()
    blur = (_BLUR_PIXELS, _BLUR_PIXELS, 0)
    share = canopy / gaussian_filter(canopy**2, blur)
    amounts = share * gaussian_filter(canopy * (residual[..., line] / noise_std[line] @ shapes), blur)
    shapes = shapes.T * noise_std[line]
    restored[..., line] += amounts @ shapes
    residual[..., line] -= amounts @ shapes
    variance[..., line] += share * canopy / (4 * np.pi * _BLUR_PIXELS**2) * np.sum(shapes**2, axis=0)
