"""A white panel's calibration, as a scan stores it."""

from pathlib import Path

import numpy as np

from hscube.cube import Array
from hscube.spectra import read_panel


def panel_table(path: Path | None) -> Array:
    """Return (2, sample): wavelengths in nm, and reflectance. It is empty where there is no file."""
    if path is None:
        return np.empty(0)
    panel = read_panel(path)
    return np.array([panel.wavelengths_nm, panel.values])
