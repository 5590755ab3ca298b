"""A simulated rig on a bench: scan it in this process, and compare the result with its true scene."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firmware_sim.controls import Controls
from hscube.cube import Cube
from scanner.acquire import capture_reference, run_scan
from scanner.devices import open_rig, simulated_options
from scanner.models import ScanRequest, Unattended
from scanner.processing import measure, restore_scan
from scanner.store import References, ScanFolder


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
            scan = ScanFolder(folder)
            with scan.claimed():
                if not scan.has_raw:
                    scan.relabel(asked.labels)
                run_scan(rig, self.config, asked, scan, self.references, control or Unattended(), confirmed)
        return folder

    def capture(self, kind, **request):
        with open_rig(self.options) as rig:
            capture_reference(rig, self.config, kind, ScanRequest(**request), self.references, Unattended())

    def truth(self, folder: Path, wavelengths_nm):
        """Return the scene's reflectance at the cells of the last scan."""
        return self.simulator.truth(raw_of(folder).header.grid.directions_deg, wavelengths_nm)


@contextmanager
def temporary_rig(config=None, **simulation) -> Iterator[BenchRig]:
    with tempfile.TemporaryDirectory() as folder:
        yield BenchRig(Path(folder), config, **simulation)


def raw_of(folder: Path):
    return ScanFolder(folder).raw()


def compute_reflectance(folder: Path, exposure_ms=None, **choices) -> Cube:
    """Return a scan's measured cube, straight from its frames."""
    return measure(ScanFolder(folder), exposure_ms, **choices).cube


def compute_restored(folder: Path, **choices) -> Cube:
    return restore_scan(measure(ScanFolder(folder), **choices))
