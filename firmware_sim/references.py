"""A dark and a flat field as a careful owner would have measured them, noise included.

Capturing them through the wires would cost each new simulated rig a second.
"""

from collections.abc import Sequence

import numpy as np

from firmware_sim.flame import DARK_COUNTS_PER_S, FULL_SCALE, Sensor
from firmware_sim.settings import Simulation
from firmware_sim.view import lens_gain
from hscube.cube import Array
from hscube.light import READ_NOISE_COUNTS

_FLAT_NOISE = 0.001  # of one point's gain in a broad band


def measured_dark(sensor: Sensor, simulation: Simulation, runs: Sequence[tuple[float, int]]) -> Array:
    """Return (2, pixel), the counts at no exposure and per millisecond, from runs of (ms, frames)."""
    rng, baseline = np.random.default_rng([simulation.seed, 4]), sensor.baseline(simulation)
    means = [
        rng.normal(baseline + DARK_COUNTS_PER_S * exposure_ms / 1000, READ_NOISE_COUNTS / np.sqrt(frames))
        for exposure_ms, frames in runs
    ]
    line = np.polynomial.polynomial.polyfit([exposure_ms for exposure_ms, _ in runs], means, 1)
    return np.asarray(line * simulation.saturation_counts / FULL_SCALE)


def measured_flat(simulation: Simulation, directions_deg: Array) -> Array:
    gains = lens_gain(simulation.vignetting, *directions_deg.T)
    return np.asarray(gains * np.random.default_rng([simulation.seed, 5]).normal(1, _FLAT_NOISE, len(gains)))
