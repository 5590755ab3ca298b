"""What a scan's files hold, read with h5py alone, and how far that is from the built-in scene."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from firmware_sim import Simulation, Simulator
from testkit.rig import raw_of

BANDS_NM = np.arange(450, 851, 50)
MAX_OFFSET = 0.006  # four sigma of the dark level that 80 frames of 10 ms give


class Measured(NamedTuple):
    done: np.ndarray
    counts: np.ndarray  # of the pixels marked done

    def lost_or_changed(self, folder):
        """Return how many of these pixels the folder no longer holds as they were."""
        if not self.done.any():
            return 0
        with h5py.File(folder / "raw.h5", locking=False) as file:
            marked, counts = file["done"][()][self.done] == 1, file["counts"][()][:, self.done]
        return int(np.sum(~marked | np.any(counts != self.counts, axis=(0, 2))))


def measured(folder):
    if not (folder / "raw.h5").exists():
        return Measured(np.zeros(0, bool), np.zeros(0))
    with h5py.File(folder / "raw.h5", locking=False) as file:
        done = file["done"][()] == 1
        return Measured(done, file["counts"][()][:, done])


class Error(NamedTuple):
    """In reflectance, over 50 nm bands from 450 to 850 nm. NaN if any pixel has no value."""

    mean: float
    worst: float
    flagged_pixels: int
    offset: float  # common to every pixel
    scatter: float  # the mean error about that offset

    def is_no_worse_than(self, calm):
        """The offset is one draw of the dark level's noise, so another draw is no measure for it."""
        return (
            abs(self.offset) <= MAX_OFFSET
            and self.scatter <= 1.25 * calm.scatter
            and self.worst <= 2 * calm.worst
            and self.flagged_pixels <= calm.flagged_pixels
        )


def error_from_scene(folder):
    with h5py.File(folder / "reflectance.h5") as file:
        values, flags, bands_nm = file["reflectance"][()], file["flags"][()], file["wavelength"][()]
    grid = raw_of(folder).header.grid
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        simulator = Simulator(Simulation(), Path(scratch))
        simulator.frame_scene(grid.extent_deg)
        difference = values - simulator.truth(grid.directions_deg, bands_nm)
    edges = np.searchsorted(bands_nm, BANDS_NM)
    error = np.array([band.mean(axis=2) for band in np.split(difference, edges, axis=2)[1:-1]])
    offsets = error.mean(axis=(1, 2), keepdims=True)
    return Error(
        mean=float(np.abs(error).mean()),
        worst=float(np.abs(error).max()),
        flagged_pixels=int(np.count_nonzero(flags[:, :, np.searchsorted(bands_nm, 550)])),
        offset=float(offsets.mean()),
        scatter=float(np.abs(error - offsets).mean()),
    )
