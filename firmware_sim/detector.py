"""A FLAME's detector: from light to counts."""

from typing import NamedTuple

import numpy as np

from firmware_sim.settings import Simulation, SpectrometerModel
from hscube.cube import Array
from hscube.light import ELECTRONS_PER_COUNT, FLAME_WAVELENGTH_COEFFICIENTS, READ_NOISE_COUNTS, detected_sun

FULL_SCALE = 65535
BASELINE_COUNTS = 1500.0
WHITE_COUNTS_PER_S = 52_000 / 0.2
DARK_COUNTS_PER_S = 60.0
NONLINEARITY = (1.0, -4e-7, -3e-12)  # 3% too few counts at the white's peak
_FIRST_LIT_PIXEL = 21


class Unit(NamedTuple):
    serial_number: str
    product_id: int
    words: int  # in a frame
    lit_until: int
    first_endpoint_bytes: int  # of a frame, which come from 0x86 and not 0x82
    wavelength_coefficients: tuple[float, ...]


UNITS: dict[SpectrometerModel, Unit] = {
    "FLAME-T": Unit("FLMT-SIM", 0x1022, 3840, 3669, 2048, FLAME_WAVELENGTH_COEFFICIENTS),
    "FLAME-S": Unit("FLMS-SIM", 0x101E, 2048, 2048, 0, (188.41416, 0.46730788, -2.602773e-5, -3.7216e-11)),
}


class Detector:
    def __init__(self, unit: Unit, rng: np.random.Generator) -> None:
        self._rng = rng
        self.wavelengths_nm = np.polynomial.polynomial.polyval(
            np.arange(unit.words), unit.wavelength_coefficients
        )
        self._white_per_s = (WHITE_COUNTS_PER_S * detected_sun(self.wavelengths_nm)).astype(np.float32)
        self._white_per_s[:_FIRST_LIT_PIXEL] = self._white_per_s[unit.lit_until :] = 0
        self._pattern = np.random.default_rng(unit.product_id).standard_normal(unit.words, np.float32)

    def counts(self, light: Array, exposure_s: float, time_s: float, simulation: Simulation) -> Array:
        """Return one frame. `light` is relative to a sunlit white, at each of `wavelengths_nm`."""
        signal = light.astype(np.float32)
        signal *= self._white_per_s
        signal *= exposure_s
        dark = DARK_COUNTS_PER_S * exposure_s
        noise = np.sqrt(signal / ELECTRONS_PER_COUNT + (dark / ELECTRONS_PER_COUNT + READ_NOISE_COUNTS**2))
        noise *= self._rng.standard_normal(len(noise), np.float32)
        signal += noise
        # Solve signal = counts / polynomial(counts) for the counts.
        half = 0.5 - 0.5 * NONLINEARITY[1] * signal
        counts = signal / (half + np.sqrt(half * half - NONLINEARITY[2] * signal * signal))
        counts += BASELINE_COUNTS + dark + simulation.dark_drift_counts_per_s * time_s
        if simulation.dark_pattern_counts:
            counts += simulation.dark_pattern_counts * self._pattern
        counts *= simulation.saturation_counts / FULL_SCALE
        return np.asarray(np.rint(counts).clip(0.0, float(simulation.saturation_counts)).astype("<u2"))
