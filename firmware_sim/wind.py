"""Leaves that sway: a displacement of the scene that varies from place to place, in gusts."""

import numpy as np

from hscube.cube import Array

# All assumed: neighbouring leaves of a plant move together, a few times a second.
_WAVES, _WAVELENGTH_DEG, _FREQUENCY_HZ = 8, (2.0, 6.0), (0.3, 2.5)
_GUST_S, _GUST_SHARE = (5.0, 20.0), 0.4


class Wind:
    """A sum of travelling waves. It depends only on the seed, the place and the time."""

    def __init__(self, seed: int, rms_deg: float) -> None:
        rng = np.random.default_rng([seed, 3])
        headings, sways = np.exp(2j * np.pi * rng.random((2, _WAVES)))
        self._wavenumbers = 2 * np.pi * headings / rng.uniform(*_WAVELENGTH_DEG, _WAVES)
        self._rates = 2 * np.pi * rng.uniform(*_FREQUENCY_HZ, _WAVES)
        self._phases = rng.uniform(0, 2 * np.pi, _WAVES)
        self._gust_rate = 2 * np.pi / rng.uniform(*_GUST_S)
        # A sine's mean square is a half, in each wave and in the gusts.
        self._sways_deg = sways * rms_deg / np.sqrt(_WAVES / 2 * (1 + _GUST_SHARE**2 / 2))

    def displacement_deg(self, places_deg: Array, times_s: Array) -> Array:
        """Return u + iv at each place, u + iv, at its own time."""
        along = np.multiply.outer(places_deg, self._wavenumbers).real
        waves = np.sin(along + np.multiply.outer(times_s, self._rates) + self._phases)
        gusts = 1 + _GUST_SHARE * np.sin(self._gust_rate * times_s)
        return np.asarray(gusts * (waves @ self._sways_deg))
