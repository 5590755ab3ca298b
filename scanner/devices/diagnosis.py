"""Try each device on its own, and say what is wrong and how to fix it."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from serial.tools.list_ports import comports

from hscube.errors import HsscanError
from scanner.devices.connect import RigOptions, Wires
from scanner.devices.grbl import GrblMotors
from scanner.devices.interfaces import Clock, Motors, SpectrometerInfo
from scanner.devices.parking import is_parked
from scanner.devices.staleness import count_stale_frames

SLOW_ANSWER_MS = 14.0  # a status report takes 4-6 ms on the wire
_MOST_DISCARDED = 2


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    subject: str
    found: str
    fix: str = ""


class Diagnosis:
    def __init__(self, options: RigOptions) -> None:
        self._options, self._wires = options, Wires(options)
        self.spectrometer_info: SpectrometerInfo | None = None

    def motors(self) -> Iterator[Finding]:
        yield (port := self._port())
        if port.level == "FAIL":
            return
        subject = "controller"
        try:
            with closing(self._wires.motors()) as motors:
                if isinstance(motors, GrblMotors):
                    yield from _firmware(motors)
                    if any(difference.stops_scans for difference in motors.differences):
                        return
                subject = "homing"
                yield from self._homing(motors)
                yield _latency(motors, self._wires.clock)
        except HsscanError as error:
            yield Finding("FAIL", subject, str(error))

    def _port(self) -> Finding:
        port = self._wires.port
        if port.startswith("/") and not Path(port).exists():
            ports = ", ".join(f"{each.device} ({each.description})" for each in comports() if each.vid)
            fix = f"Set motors.port in the config to one of: {ports}." if ports else "Plug in the controller."
            return Finding("FAIL", "port", f"There is no {port}.", fix)
        if port.startswith("/") and not os.access(port, os.R_OK | os.W_OK):
            fix = f"Run `sudo usermod -aG {Path(port).group()} $USER`, then log in again."
            return Finding("FAIL", "port", f"This user may not read and write {port}.", fix)
        return Finding("ok", "port", "simulated" if self._options.simulate else port)

    def _homing(self, motors: Motors) -> Iterator[Finding]:
        motors.home()
        if not self._options.config.motors.home_switches:
            if is_parked(self._options.data_dir):
                yield Finding("ok", "homing", "No switches; the prisms were left at their zero.")
            else:
                fix = "Set it with `hsscan jog`."
                yield Finding("FAIL", "homing", "No switches, and the prisms' zero is not known.", fix)
            return
        yield Finding("ok", "homing", "Both switches were found.")
        if isinstance(motors, GrblMotors) and not motors.switches_return():
            fix = "Check the gearing against motors.steps_per_deg, $100 and $101, and that no motor stalls."
            yield Finding("warn", "gearing", "The switches did not close again after exactly one turn.", fix)

    def spectrometer(self) -> Iterator[Finding]:
        try:
            with closing(self._wires.spectrometer()) as spectrometer:
                self.spectrometer_info = spectrometer.info
                yield from _identity(spectrometer.info)
                stale = count_stale_frames(spectrometer, self._wires.clock)
        except HsscanError as error:
            yield Finding("FAIL", "spectrometer", str(error))
        else:
            yield _staleness(stale, self._options.config.spectrometer.stale_frames)


def _firmware(motors: GrblMotors) -> Iterator[Finding]:
    for difference in motors.differences:
        yield Finding(
            "FAIL" if difference.stops_scans else "warn", "settings", difference.problem, difference.fix
        )
    if not motors.differences:
        steps, speed, acceleration, _ = motors.limits()
        yield Finding(
            "ok", "settings", f"Grbl 1.1, {steps:g} steps/deg, {speed:g} deg/s, {acceleration:g} deg/s^2"
        )


def _latency(motors: Motors, clock: Clock) -> Finding:
    times_ms = []
    for _ in range(9):
        start_s = clock.now()
        motors.position()
        times_ms.append(1000 * (clock.now() - start_s))
    found = f"The controller answers in {median(times_ms):.0f} ms."
    if median(times_ms) < SLOW_ANSWER_MS:
        return Finding("ok", "latency", found)
    fix = "That slows every pixel. Set the USB adapter's latency timer to 1 ms, as docs/rig.md says."
    return Finding("warn", "latency", found, fix)


def _identity(info: SpectrometerInfo) -> Iterator[Finding]:
    span = f"{len(info.wavelengths_nm)} pixels, {info.wavelengths_nm[0]:.0f}-{info.wavelengths_nm[-1]:.0f} nm"
    yield Finding("ok", "spectrometer", f"{info.model} {info.serial_number}, {span}")
    if info.nonlinearity == [1.0]:
        fix = "Counts are taken as linear, which may be a few percent off. Its maker can calibrate it."
        yield Finding("warn", "linearity", "The spectrometer holds no nonlinearity calibration.", fix)


def _staleness(measured: int, configured: int) -> Finding:
    found = f"{measured} after a move or a change of exposure; the config discards {configured}."
    if measured > _MOST_DISCARDED:
        return Finding("FAIL", "stale frames", found, "Run this again on an idle computer; the limit is 2.")
    if measured == configured:
        return Finding("ok", "stale frames", found)
    why = "or pixels may be wrong" if measured > configured else "to scan faster"
    fix = f"Set spectrometer.stale_frames = {measured} in the config, {why}."
    return Finding("FAIL" if measured > configured else "warn", "stale frames", found, fix)
