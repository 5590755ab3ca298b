"""Exact pointing of two N-BK7 wedges whose flat faces meet in the middle.

A direction is (u, v) = deviation x (cos, sin) of its azimuth, in degrees, on the last axis.
Angles are the two motors' angles in degrees, on the last axis.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hscube.cube import Array
from scanner.models import StoredPointing

DESIGN_NM = 550.0  # the wavelength that is aimed; band registration brings the others to it
# At the rim the prisms must turn ever faster for the same step of the beam.
USABLE_SHARE_OF_REACH = 0.96
# N-BK7's (B, C) in n^2 = 1 + sum(B * L^2 / (L^2 - C)), with L in micrometres (Sellmeier's equation).
_SELLMEIER = ((1.03961212, 0.00600069867), (0.231792344, 0.0200179144), (1.01046945, 103.560653))
# The deviation depends only on the angle between the prisms, so one table inverts the trace.
_BETWEEN_DEG = np.linspace(0, 180 - 1e-6, 2049)


def _glass_index(wavelength_nm: ArrayLike) -> Array:
    square_um = (np.asarray(wavelength_nm) / 1000) ** 2
    return np.asarray(np.sqrt(1 + sum(b * square_um / (square_um - c) for b, c in _SELLMEIER)))


def _trace(first_deg: Array, second_deg: Array, wedge_deg: float, wavelength_nm: ArrayLike) -> Array:
    """Return u + iv. The flat faces are parallel, so only the two slanted ones bend the ray.

    Snell's law at the last face, for a ray d and the face's normal N, with c = d . N:
    leaving = n * d + (sqrt(1 - n^2 * (1 - c^2)) - n * c) * N.
    """
    index, wedge = _glass_index(wavelength_nm), np.radians(wedge_deg)
    bend = wedge - np.arcsin(np.sin(wedge) / index)
    across, along = np.sin(bend) * np.exp(1j * np.radians(first_deg)), np.cos(bend)
    normal_across = -np.sin(wedge) * np.exp(1j * np.radians(second_deg))
    cosine = (across * normal_across.conj()).real + along * np.cos(wedge)
    push = np.sqrt(1 - index**2 * (1 - cosine**2)) - index * cosine
    leaving = index * across + push * normal_across
    return np.asarray(np.degrees(np.arcsin(np.abs(leaving))) * np.exp(1j * np.angle(leaving)))


class Risley:
    def __init__(self, pointing: StoredPointing) -> None:
        self._wedge_deg = pointing.wedge_deg
        self._zero_deg = np.array(pointing.zero_deg)
        self._sense = -1 if pointing.mirrored else 1
        furthest = _trace(np.zeros(1), np.zeros(1), self._wedge_deg, DESIGN_NM)
        self.reach_deg = float(np.abs(furthest[0]))
        self.usable_reach_deg = USABLE_SHARE_OF_REACH * self.reach_deg

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        """The opening and the azimuth at each of `_BETWEEN_DEG`. A fit that only traces never needs them."""
        traced = _trace(np.zeros(1), _BETWEEN_DEG, self._wedge_deg, DESIGN_NM)
        return self._opening(np.abs(traced)), np.angle(traced, deg=True)

    def _opening(self, deviation_deg: Array) -> Array:
        """Nearly proportional to the angle between the prisms, so it interpolates well at the rim too."""
        share = deviation_deg / self.reach_deg
        share = np.minimum(share, 1)
        opening: Array = np.arccos(share)
        return opening

    def direction(self, angles_deg: ArrayLike, wavelength_nm: ArrayLike = DESIGN_NM) -> Array:
        true = self._zero_deg + self._sense * np.asarray(angles_deg)
        traced = _trace(true[..., 0], true[..., 1], self._wedge_deg, wavelength_nm)
        return np.stack([traced.real, traced.imag], axis=-1)

    def angles(self, direction_deg: ArrayLike, branch: ArrayLike = 1) -> Array:
        """Return angles, modulo 360, that look this way. `branch` +1 or -1 picks one of the two solutions."""
        u, v = np.moveaxis(np.asarray(direction_deg, dtype=float), -1, 0)
        opening, sign = self._opening(np.hypot(u, v)), np.asarray(branch)
        openings, azimuths_deg = self._inverse
        first = np.degrees(np.arctan2(v, u)) - sign * np.interp(opening, openings, azimuths_deg)
        second = first + sign * np.interp(opening, openings, _BETWEEN_DEG)
        return np.asarray(self._sense * (np.stack([first, second], axis=-1) - self._zero_deg))

    def magnification(self, wavelengths_nm: Array, deviation_deg: float) -> Array:
        """Return how much further from the axis each wavelength looks than the aimed one."""
        deviation_deg = max(deviation_deg, 0.01)
        seen = self.direction(self.angles((deviation_deg, 0.0)), wavelengths_nm)
        return np.asarray(np.linalg.norm(seen, axis=-1) / deviation_deg)


def nearest_turn(angles_deg: Array, present_deg: ArrayLike) -> Array:
    """Add the whole turns that bring `angles_deg` closest to the present angles."""
    return np.asarray(angles_deg + 360 * np.round((np.asarray(present_deg) - angles_deg) / 360))
