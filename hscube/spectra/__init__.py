"""Point spectra: from tables, field spectrometers' files and ENVI libraries, singly or by the folder."""

from hscube.spectra.curve import Spectrum
from hscube.spectra.files import read_reflectances, read_spectra, read_spectrum
from hscube.spectra.panel import read_panel

__all__ = ["Spectrum", "read_panel", "read_reflectances", "read_spectra", "read_spectrum"]
