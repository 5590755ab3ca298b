"""A rough day: troubles that strike a scan at given times, a user who does as told, and the harm done."""

from contextlib import suppress
from operator import itemgetter

import numpy as np

from firmware_sim.settings import Shadow, Simulation
from hscube.bands import bin_bands
from hscube.cube import Cube
from scanner.devices import DeviceError
from scanner.models import NeedsUser
from testkit.rig import BenchRig

BANDS_NM = (480, 550, 670, 720, 800)


class Timeline:
    """A control that runs each (seconds into the scan, action) once, by the rig's clock."""

    def __init__(self, rig: BenchRig, *actions):
        self._memory, self._actions, self._start_s = (
            rig.controls.memory,
            sorted(actions, key=itemgetter(0)),
            None,
        )

    def stop_requested(self):
        self._start_s = (
            self._start_s or self._memory.time_s
        )  # connecting and homing come before the first look
        while self._actions and self._start_s + self._actions[0][0] <= self._memory.time_s:
            self._actions.pop(0)[1]()
        return False

    def report(self, progress):
        pass


def cast(rig: BenchRig, over, seconds, depth, **band):
    """Let a shadow begin now."""
    shadow = Shadow(over, rig.controls.memory.time_s, seconds, depth, **band)
    rig.controls.change(shadows=[*rig.controls.changed(Simulation()).shadows, shadow])


def scan_through(rig: BenchRig, name="scan", control=None, resumes=4, **request):
    """Scan as a hurried user would, who resumes whenever asked and mends nothing. Return the folder."""
    confirmed = False
    for _ in range(resumes + 1):
        try:
            with suppress(DeviceError):
                return rig.scan(name, control=control, confirmed=confirmed, **request)
            confirmed = False
        except NeedsUser:
            confirmed = True
    return rig.folder / name


def in_bands(cube: Cube):
    """Return (row, col, band) means over 10 nm and their sigmas, and which pixels have no flag in them."""
    binned = bin_bands(cube, 10.0)
    nearest = np.abs(binned.bands_nm - np.array(BANDS_NM)[:, None]).argmin(axis=1)
    chosen = binned.select(bands=nearest)
    return chosen.values, chosen.noise, ~chosen.flags.any(axis=2)


def wrong_share(cube: Cube, undisturbed: Cube) -> float:
    """Return the share of unflagged pixels that are both 5% and 3 sigma from the other scan, in any band."""
    (values, sigma, unflagged), (calm, calm_sigma, calm_unflagged) = in_bands(cube), in_bands(undisturbed)
    difference = np.abs(values - calm)
    wrong = (difference > 0.05 * np.abs(calm)) & (difference > 3 * np.hypot(sigma, calm_sigma))
    counted = unflagged & calm_unflagged
    return float(wrong.any(axis=2)[counted].mean()) if counted.any() else 0.0
