"""A FLAME spectrometer: its sensor, which turns light into counts, and its USB protocol."""

import errno
import math
import random
import struct
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from usb.core import USBTimeoutError

from firmware_sim.clock import FastClock
from firmware_sim.controls import Controls
from firmware_sim.exposures import FRAME_LATENCY_S, Exposures
from firmware_sim.settings import Simulation, SpectrometerModel
from hscube.cube import Array
from hscube.light import ELECTRONS_PER_COUNT, FLAME_WAVELENGTH_COEFFICIENTS, READ_NOISE_COUNTS, detected_sun

FULL_SCALE = 65535
# The sensor's levels are assumed, and were not measured on a real FLAME.
BASELINE_COUNTS = 1500.0
WHITE_COUNTS_PER_S = 52_000 / 0.2
DARK_COUNTS_PER_S = 60.0
NONLINEARITY = (1.0, -4e-7, -3e-12)  # 3% too few counts at the white's peak
_WARM_UP_S = 300.0  # the time constant, from the rig's first start
_FIRST_LIT_PIXEL = 21
_FLAME_S_COEFFICIENTS = (188.41416, 0.46730788, -2.602773e-5, -3.7216e-11)  # nm, as a cubic in the pixel

_REQUEST_LATENCY_S = (0.000125, 0.00025)  # one or two USB microframes
# Endpoints, commands and reply bytes of the USB4000 protocol, as seabreeze uses them.
_REPLIES, _SPECTRUM_START, _SPECTRUM = 0x81, 0x86, 0x82
_INITIALISE, _SET_EXPOSURE, _REQUEST = 0x01, 0x02, 0x09
_READ_EEPROM, _READ_REGISTER, _STATUS = 0x05, 0x6B, 0xFE
_SYNC, _HIGH_SPEED, _FLAME_FPGA_VERSION = b"\x69", 0x80, 0x3000

Light = Callable[[float, float, Array], Array]  # (start_s, end_s, wavelengths_nm) -> the mean light


class FlameSpec(NamedTuple):
    serial_number: str
    product_id: int
    words: int  # 16-bit values in a frame
    lit_until: int  # this pixel and all later ones get no light
    first_endpoint_bytes: int  # this much of a frame comes from endpoint 0x86, and the rest from 0x82
    wavelength_coefficients: tuple[float, ...]


FLAMES: dict[SpectrometerModel, FlameSpec] = {
    "FLAME-T": FlameSpec("FLMT-SIM", 0x1022, 3840, 3669, 2048, FLAME_WAVELENGTH_COEFFICIENTS),
    "FLAME-S": FlameSpec("FLMS-SIM", 0x101E, 2048, 2048, 0, _FLAME_S_COEFFICIENTS),
}


class Sensor:
    def __init__(self, spec: FlameSpec, rng: np.random.Generator) -> None:
        self._rng = rng
        self.wavelengths_nm = np.polynomial.polynomial.polyval(
            np.arange(spec.words), spec.wavelength_coefficients
        )
        self._white_per_s = (WHITE_COUNTS_PER_S * detected_sun(self.wavelengths_nm)).astype(np.float32)
        self._white_per_s[:_FIRST_LIT_PIXEL] = self._white_per_s[spec.lit_until :] = 0
        self._pattern = np.random.default_rng(spec.product_id).standard_normal(spec.words, np.float32)

    def baseline(self, simulation: Simulation) -> Array:
        """Return each pixel's counts at no exposure, when cold and before they are scaled."""
        return BASELINE_COUNTS + simulation.dark_pattern_counts * self._pattern

    def counts(self, light: Array, exposure_s: float, time_s: float, simulation: Simulation) -> Array:
        """Return one frame. `light` is relative to a sunlit white, at each of `wavelengths_nm`."""
        signal = light.astype(np.float32)
        signal *= self._white_per_s
        warmed = -math.expm1(-time_s / _WARM_UP_S)
        signal *= exposure_s * (1 + simulation.warm_up_gain * warmed)
        dark = DARK_COUNTS_PER_S * exposure_s
        noise = np.sqrt(signal / ELECTRONS_PER_COUNT + (dark / ELECTRONS_PER_COUNT + READ_NOISE_COUNTS**2))
        noise *= self._rng.standard_normal(len(noise), np.float32)
        signal += noise
        # The nonlinearity is signal = counts / (1 + k1 counts + k2 counts^2). Solve that quadratic.
        half = 0.5 - 0.5 * NONLINEARITY[1] * signal
        counts = signal / (half + np.sqrt(half * half - NONLINEARITY[2] * signal * signal))
        drift = simulation.dark_drift_counts_per_s * time_s + simulation.warm_up_dark_counts * warmed
        counts += self.baseline(simulation) + (dark + drift)
        counts *= simulation.saturation_counts / FULL_SCALE
        return np.asarray(np.rint(counts).clip(0.0, float(simulation.saturation_counts)).astype("<u2"))


class Flame:
    def __init__(
        self,
        spec: FlameSpec,
        light: Light,
        clock: FastClock,
        controls: Controls,
        simulation: Callable[[], Simulation],
    ) -> None:
        self.spec = spec
        self._light, self._clock, self._controls, self._simulation = light, clock, controls, simulation
        seed = [simulation().seed, spec.product_id, int(clock.now() * 1000)]  # a restart repeats no noise
        self.sensor, self._random = Sensor(spec, np.random.default_rng(seed)), random.Random(str(seed))
        self.reset()

    def reset(self) -> None:
        self._queues: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._exposures = Exposures(self._simulation().frame_model, self._clock.now())
        self._requested: tuple[float, float, float] | None = None

    def write(self, command: bytes) -> None:
        arrival_s = self._clock.now() + self._random.uniform(*_REQUEST_LATENCY_S)
        if command[0] == _REQUEST:
            self._request(arrival_s)
        elif command[0] == _SET_EXPOSURE:
            if 10 <= (micros := int.from_bytes(command[1:5], "little")) <= 65_535_000:
                self._exposures.set((micros - micros % (10 if micros < 655_000 else 1000)) / 1e6, arrival_s)
        elif command[0] == _INITIALISE:
            self.reset()
        elif command[0] == _READ_EEPROM:
            self._queues[_REPLIES] += command[:2] + self._eeprom(command[1]).ljust(15, b"\0")
        elif command[0] == _READ_REGISTER:
            self._queues[_REPLIES] += struct.pack("<BH", command[1], _FLAME_FPGA_VERSION)
        elif command[0] == _STATUS:
            micros = round(self._exposures.exposure_s * 1e6)
            self._queues[_REPLIES] += struct.pack("<HL8xBx", self.spec.words, micros, _HIGH_SPEED)

    def _eeprom(self, slot: int) -> bytes:
        """Slot 0: serial number. 1-4: wavelengths. 6-13: nonlinearity, 14: its order. 17: saturation."""
        if (text := self._simulation().eeprom.get(str(slot))) is not None:
            return text.encode()
        if slot == 17:
            return struct.pack("<4xH", self._simulation().saturation_counts)
        numbers = dict(enumerate(self.spec.wavelength_coefficients, 1)) | dict(enumerate(NONLINEARITY, 6))
        numbers[14] = len(NONLINEARITY) - 1
        return (f"{numbers.get(slot, 0):.8g}" if slot else self.spec.serial_number).encode()

    def _request(self, arrival_s: float) -> None:
        self._requested = self._exposures.request(arrival_s)
        share = self._simulation().dropped_frame_share
        if self._controls.fires("dropped_frame") or (share and self._random.random() < share):
            self._requested = self._exposures.request(self._requested[2])
        if self._controls.fires("usb_silence"):
            self._requested = None

    def read(self, endpoint: int, size: int, timeout_s: float) -> bytearray:
        deadline_s = self._clock.now() + timeout_s
        if endpoint != _REPLIES and self._controls.fires("usb_hang"):
            threading.Event().wait()
        if endpoint != _REPLIES and self._requested and self._requested[2] < deadline_s:
            self._send_frame(*self._requested)
        queue = self._queues[endpoint]
        if not queue:
            self._clock.wait_until(deadline_s)
            raise USBTimeoutError("Operation timed out", errno=errno.ETIMEDOUT)
        data = queue[:size]
        del queue[:size]
        return data

    def _send_frame(self, start_s: float, end_s: float, ready_s: float) -> None:
        self._requested = None
        self._clock.wait_until(ready_s)
        simulation = self._simulation()
        early_s = simulation.extra_frame_latency_ms / 1000  # frames show older light, at the same rate
        light = self._light(start_s - early_s, end_s - early_s, self.sensor.wavelengths_nm)
        frame = self.sensor.counts(light, end_s - start_s, end_s, simulation).tobytes() + _SYNC
        if self._controls.fires("short_frame"):
            frame = frame[:-513]
        if self._controls.fires("shifted_frame"):
            frame = _SYNC + frame  # the late last byte of an earlier frame
        self._queues[_SPECTRUM_START] += frame[: self.spec.first_endpoint_bytes]
        self._queues[_SPECTRUM] += frame[self.spec.first_endpoint_bytes :]
        self._clock.wait_until(ready_s + self._random.uniform(*FRAME_LATENCY_S))
