"""How far a scan's stored directions are from where the simulated prisms really pointed."""

from pathlib import Path
from unittest import mock

import numpy as np

from firmware_sim.shafts import Shafts
from scanner.geometry import Risley
from testkit.rig import BenchRig, raw_of


def scan_with_pointing_errors(rig: BenchRig, **request) -> tuple[Path, np.ndarray]:
    """Scan, and return the folder and each frame's error in pixels, at the middle of its exposure."""
    exposed, during = [], Shafts.during

    def noting(shafts, start_s, end_s):
        exposed.append((middle_s := (start_s + end_s) / 2, *shafts.at(middle_s)))
        return during(shafts, start_s, end_s)

    with mock.patch.object(Shafts, "during", noting):
        folder = rig.scan(**request)
    raw, clock, true = raw_of(folder), rig.simulator.clock, np.array(exposed)
    times_s = raw.scene["utc_s"] - clock.utc() + clock.now()
    nearest = np.round(np.interp(times_s, true[:, 0], np.arange(len(true)))).astype(int)
    angles_deg = true[nearest, 1:] / rig.simulator.simulation().steps_per_deg
    misses_deg = Risley(rig.config.pointing).direction(angles_deg) - raw.scene["direction_deg"]
    return folder, np.linalg.norm(misses_deg, axis=1) / raw.header.grid.pitch_deg
