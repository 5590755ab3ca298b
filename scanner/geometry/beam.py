"""The beam's width: how large a patch of the scene each wavelength sees."""

import numpy as np
from numpy.typing import ArrayLike

from hscube.cube import Array
from scanner.models import StoredPointing

# A beam that was never measured is taken to be one usual pixel wide. It is the same in every band, so
# that no band is sharpened against another on a guess.
UNMEASURED_BEAM_DEG = 0.2


def beam_width_deg(pointing: StoredPointing, wavelengths_nm: ArrayLike) -> Array:
    """Return the diameter of the equivalent uniform disc at each wavelength. It is 0 for a ray.

    It is linear between the measured wavelengths, and flat beyond them.
    """
    if not pointing.beam_deg:
        return np.full(np.shape(wavelengths_nm), UNMEASURED_BEAM_DEG)
    measured_nm, widths_deg = np.transpose(pointing.beam_deg)
    return np.asarray(np.interp(np.asarray(wavelengths_nm, float), measured_nm, widths_deg))
