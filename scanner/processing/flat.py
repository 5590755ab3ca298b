"""How the light that reaches the fibre varies over the field of view."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator, make_interp_spline

from hscube.cube import Array


class FlatField:
    """A full-field target's gains, interpolated between its points and its broad bands."""

    def __init__(self, directions_deg: Array, gains: Array, broad_nm: Array, wavelengths_nm: Array) -> None:
        self._between = LinearNDInterpolator(directions_deg, gains)
        self._nearest = NearestNDInterpolator(directions_deg, gains)
        spread = make_interp_spline(broad_nm, np.eye(len(broad_nm)), k=1)
        self._to_channels = spread(np.clip(wavelengths_nm, broad_nm[0], broad_nm[-1])).T

    def at(self, directions_deg: Array) -> Array:
        gains = self._between(directions_deg)
        gains = np.where(np.isnan(gains), self._nearest(directions_deg), gains)
        return np.asarray(gains @ self._to_channels, np.float32)
