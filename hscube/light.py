"""Sunlight as a FLAME spectrometer sees it: the basis of simulated and training noise."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hscube.cube import Array

FLAME_WAVELENGTH_COEFFICIENTS = (195.5, 0.271231, -9.8175e-6, 0.0)
FLAME_AXIS_NM: Array = np.polynomial.polynomial.polyval(np.arange(3648), FLAME_WAVELENGTH_COEFFICIENTS)
READ_NOISE_COUNTS = 50.0
ELECTRONS_PER_COUNT = 1.5


@cache
def _detected_sun() -> Array:
    table = np.loadtxt(Path(__file__).parent / "data/astm_g173_global.csv", delimiter=",", skiprows=1)
    sun = np.interp(FLAME_AXIS_NM, table[:, 0], table[:, 1], left=0)
    resolved = gaussian_filter1d(sun, 3.2)  # the slit's 1.8 nm FWHM
    # A silicon detector behind a grating: steep on the blue side, with a long infrared tail.
    response = np.exp(-0.5 * ((FLAME_AXIS_NM - 530) / np.where(FLAME_AXIS_NM < 530, 115, 215)) ** 2)
    return np.asarray(resolved * response / np.max(resolved * response))


def detected_sun(wavelengths_nm: Array) -> Array:
    """Return the signal of a white panel under the ASTM G173 sun, scaled to a peak of 1."""
    return np.asarray(np.interp(wavelengths_nm, FLAME_AXIS_NM, _detected_sun()))
