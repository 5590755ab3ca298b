"""A FLAME spectrometer's USB protocol."""

import errno
import random
import struct
import threading
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from usb.core import USBTimeoutError

from firmware_sim.clock import FastClock
from firmware_sim.controls import Controls
from firmware_sim.detector import NONLINEARITY, Detector, Unit
from firmware_sim.exposures import FRAME_LATENCY_S, Exposures
from firmware_sim.settings import Simulation
from hscube.cube import Array

_REQUEST_LATENCY_S = (0.000125, 0.00025)
_REPLIES, _SPECTRUM_START, _SPECTRUM = 0x81, 0x86, 0x82
_INITIALISE, _SET_EXPOSURE, _READ_EEPROM, _REQUEST, _READ_REGISTER, _STATUS = (
    0x01,
    0x02,
    0x05,
    0x09,
    0x6B,
    0xFE,
)
_SYNC, _HIGH_SPEED, _FLAME_FPGA_VERSION = b"\x69", 0x80, 0x3000

Light = Callable[[float, float, Array], Array]  # the mean between two times, at these wavelengths


class Flame:
    def __init__(
        self,
        unit: Unit,
        light: Light,
        clock: FastClock,
        controls: Controls,
        simulation: Callable[[], Simulation],
    ) -> None:
        self.unit = unit
        self._light, self._clock, self._controls, self._simulation = light, clock, controls, simulation
        seed = [simulation().seed, unit.product_id, int(clock.now() * 1000)]  # a restart repeats no noise
        self._detector, self._random = Detector(unit, np.random.default_rng(seed)), random.Random(str(seed))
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
            self._queues[_REPLIES] += struct.pack("<HL8xBx", self.unit.words, micros, _HIGH_SPEED)

    def _eeprom(self, slot: int) -> bytes:
        if slot == 17:
            return struct.pack("<4xH", self._simulation().saturation_counts)
        numbers = dict(enumerate(self.unit.wavelength_coefficients, 1)) | dict(enumerate(NONLINEARITY, 6))
        numbers[14] = len(NONLINEARITY) - 1
        return (f"{numbers.get(slot, 0):.8g}" if slot else self.unit.serial_number).encode()

    def _request(self, arrival_s: float) -> None:
        self._requested = self._exposures.request(arrival_s)
        share = self._simulation().dropped_frame_share
        if self._controls.strikes("dropped_frame") or (share and self._random.random() < share):
            self._requested = self._exposures.request(self._requested[2])
        if self._controls.strikes("usb_silence"):
            self._requested = None

    def read(self, endpoint: int, size: int, timeout_s: float) -> bytearray:
        deadline_s = self._clock.now() + timeout_s
        if endpoint != _REPLIES and self._controls.strikes("usb_hang"):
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
        early_s = simulation.extra_frame_latency_ms / 1000  # a pipeline in the device: it costs no frames
        light = self._light(start_s - early_s, end_s - early_s, self._detector.wavelengths_nm)
        frame = self._detector.counts(light, end_s - start_s, end_s, simulation).tobytes() + _SYNC
        if self._controls.strikes("short_frame"):
            frame = frame[:-513]
        if self._controls.strikes("shifted_frame"):
            frame = _SYNC + frame  # the late last byte of an earlier frame
        self._queues[_SPECTRUM_START] += frame[: self.unit.first_endpoint_bytes]
        self._queues[_SPECTRUM] += frame[self.unit.first_endpoint_bytes :]
        self._clock.wait_until(ready_s + self._random.uniform(*FRAME_LATENCY_S))
