"""A simulated rig on a bench: scan it in this process, and compare the result with its true scene."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.transform import resize

from firmware_sim.controls import Controls
from hscube.cube import Cube
from scanner.acquire.control import Unattended
from scanner.acquire.references import capture_reference
from scanner.acquire.scan import run_scan
from scanner.devices.connect import open_rig, simulated_options
from scanner.request import ScanRequest
from scanner.store.raw import RawScan
from scanner.store.references import References


class BenchRig:
    def __init__(self, folder: Path, config=None, **simulation):
        self.folder = folder
        self.options = simulated_options(folder / "data", config, **simulation)
        self.references = References(self.options.data_dir)
        self.controls = Controls(self.options.data_dir)

    @property
    def config(self):
        return self.references.apply(self.options.config)

    def scan(self, name="scan", /, control=None, confirmed=False, **request) -> Path:
        """Start or resume a scan, and return its folder."""
        folder = self.folder / name
        with open_rig(self.options) as rig:
            self.simulator = rig.simulator
            asked = ScanRequest(**request)
            run_scan(rig, self.config, asked, folder, self.references, control or Unattended(), confirmed)
        return folder

    def capture(self, kind, **request):
        with open_rig(self.options) as rig:
            capture_reference(rig, self.config, kind, ScanRequest(**request), self.references, Unattended())

    def truth(self, folder: Path, wavelengths_nm):
        """Return the scene's reflectance at the cells of the last scan."""
        return self.simulator.truth(RawScan(folder).header.grid.directions_deg, wavelengths_nm)


@contextmanager
def temporary_rig(config=None, **simulation) -> Iterator[BenchRig]:
    with tempfile.TemporaryDirectory() as folder:
        yield BenchRig(Path(folder), config, **simulation)


def blurred(cube: Cube, sigma_pixels: float, shape=None) -> Cube:
    """Return a scene resampled to `shape`, then blurred by a Gaussian."""
    values = cube.values.astype(np.float32)
    if shape:
        values = resize(values, shape, order=1, mode="edge", anti_aliasing=False)
    return Cube(gaussian_filter(values, (sigma_pixels, sigma_pixels, 0), mode="nearest"), cube.wavelengths_nm)


def within(cube, low_nm, high_nm):
    return cube.select(bands=slice(*np.searchsorted(cube.bands_nm, (low_nm, high_nm))))
