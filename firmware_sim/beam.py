"""The beam: a uniform disc, whose width depends on the wavelength."""

import numpy as np

from hscube.cube import Array

NARROWEST_NM = 550.0
# Assumed: (nm, width relative to that at 550 nm). The width is linear between these, and flat beyond them.
BEAM_SHAPE = ((400.0, 1.2), (NARROWEST_NM, 1.0), (1000.0, 1.2))


def beam_widths_deg(beam_deg: float, wavelengths_nm: Array) -> Array:
    """Return the diameters of a beam that is `beam_deg` wide at 550 nm."""
    known_nm, shares = np.transpose(BEAM_SHAPE)
    return np.asarray(beam_deg * np.interp(wavelengths_nm, known_nm, shares))


def share_on_rectangle(across: Array, up: Array) -> Array:
    """Return the share of a disc that lies on a rectangle.

    `across` and `up` are (2, ...): the rectangle's lower and upper sides, in radii from the disc's centre.
    """
    x, y = across.clip(-1, 1)[:, None], up.clip(-1, 1)
    # The disc's area between its centre and each corner (x, y): a strip of full height, then the arc.
    strip = np.minimum(np.abs(x), np.sqrt(1 - y * y))
    area = (strip * np.abs(y) + _under_arc(np.abs(x)) - _under_arc(strip)) * np.sign(x) * np.sign(y)
    return np.asarray((area[1, 1] - area[1, 0] - area[0, 1] + area[0, 0]) / np.pi)


def _under_arc(x: Array) -> Array:
    """Return the integral of sqrt(1 - t^2) from 0 to x."""
    return np.asarray((x * np.sqrt(1 - x * x) + np.arcsin(x)) / 2)
