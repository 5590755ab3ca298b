"""Try each device on its own, and say what is wrong and how to fix it."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from serial.tools.list_ports import comports

from hscube.errors import HsscanError
from scanner.devices.connect import DeviceOpener, RigOptions
from scanner.devices.grbl import GrblMotors
from scanner.devices.interfaces import Clock, Motors, Spectrometer
from scanner.devices.parking import is_parked
from scanner.models import SpectrometerInfo

SLOW_ANSWER_MS = 14.0  # a status report takes 4-6 ms on the wire
_MOST_DISCARDED = 2
_LONG_S = 0.2  # long enough that a busy computer's delays do not count
_PAUSES = (0.4, 1.4, 3.4)  # in exposures: during each frame that the device may run unasked, and after
_READS = 4


class Check(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    subject: str
    found: str
    fix: str = ""


class Diagnosis:
    def __init__(self, options: RigOptions) -> None:
        self._options, self._opener = options, DeviceOpener(options)
        self.simulator = self._opener.simulator
        self.spectrometer_info: SpectrometerInfo | None = None

    def motors(self) -> Iterator[Check]:
        port = self._opener.port
        try:
            opened = self._opener.motors()
        except HsscanError as error:
            if fault := _port_fault(port):
                yield fault
            if not fault or self._options.config.motors.driver:  # which may not use a serial port at all
                yield Check("FAIL", "controller", str(error))
            return
        with closing(opened) as motors:
            yield Check("ok", "port", "simulated" if self._options.simulate else port)
            if isinstance(motors, GrblMotors):
                yield from _firmware(motors)
                if any(difference.stops_scans for difference in motors.differences):
                    return
                if too_slow := self._homing_outlasts_the_daemon(motors):
                    yield too_slow
                    return
            try:
                yield from self._homing(motors)
                yield _latency(motors, self._opener.clock)
            except HsscanError as error:
                yield Check("FAIL", "homing", str(error))

    def _homing_outlasts_the_daemon(self, motors: GrblMotors) -> Check | None:
        config = self._options.config
        if not config.motors.home_switches or motors.homing_s() < config.service.connect_s:
            return None
        found = f"It can take {motors.homing_s():.0f} s, but a scan waits {config.service.connect_s:g} s."
        return Check("FAIL", "homing", found, "Raise Grbl's $24 and $25, or service.connect_s in the config.")

    def _homing(self, motors: Motors) -> Iterator[Check]:
        motors.home()
        if not self._options.config.motors.home_switches:
            if is_parked(self._options.data_dir):
                yield Check("ok", "homing", "No switches; the prisms were left at their zero.")
            else:
                fix = "Set it with `hsscan jog`."
                yield Check("FAIL", "homing", "No switches, and the prisms' zero is not known.", fix)
            return
        yield Check("ok", "homing", "Both switches were found.")
        if isinstance(motors, GrblMotors) and not motors.switches_return():
            fix = "Check the gearing against motors.steps_per_deg, $100 and $101, and that no motor stalls."
            yield Check("warn", "gearing", "The switches did not close again after exactly one turn.", fix)

    def spectrometer(self) -> Iterator[Check]:
        try:
            with closing(self._opener.spectrometer()) as spectrometer:
                self.spectrometer_info = spectrometer.info
                yield from _identity(spectrometer.info)
                stale = count_stale_frames(spectrometer, self._opener.clock)
        except HsscanError as error:
            yield Check("FAIL", "spectrometer", str(error))
        else:
            yield _staleness(stale, self._options.config.spectrometer.stale_frames)


def _port_fault(port: str) -> Check | None:
    """Return what is wrong with a port on which connecting failed, if it is the port that is wrong."""
    if "://" in port:  # one of pyserial's URLs
        return None
    listed = comports()
    name = port.removeprefix("\\\\.\\").casefold()  # Windows also takes \\.\COM12, in either case
    if sys.platform != "win32" and Path(port).exists():
        if os.access(port, os.R_OK | os.W_OK):
            return None
        fix = f"Run `sudo usermod -aG {Path(port).group()} $USER`, then log in again."
        return Check("FAIL", "port", f"This user may not read and write {port}.", fix)
    if any(each.device.casefold() == name for each in listed):
        return None
    ports = ", ".join(f"{each.device} ({each.description})" for each in listed if each.vid)
    fix = f"Set motors.port in the config to one of: {ports}." if ports else "Plug in the controller."
    return Check("FAIL", "port", f"There is no {port}.", fix)


def _firmware(motors: GrblMotors) -> Iterator[Check]:
    for difference in motors.differences:
        yield Check(
            "FAIL" if difference.stops_scans else "warn", "settings", difference.problem, difference.fix
        )
    if not motors.differences:
        steps, speed, acceleration, *_ = motors.limits()
        yield Check(
            "ok", "settings", f"Grbl 1.1, {steps:g} steps/deg, {speed:g} deg/s, {acceleration:g} deg/s^2"
        )


def _latency(motors: Motors, clock: Clock) -> Check:
    times_ms = []
    for _ in range(9):
        start_s = clock.now()
        motors.position()
        times_ms.append(1000 * (clock.now() - start_s))
    found = f"The controller answers in {median(times_ms):.0f} ms."
    if median(times_ms) < SLOW_ANSWER_MS:
        return Check("ok", "latency", found)
    fix = "That slows every pixel. Set the USB adapter's latency timer to 1 ms, as docs/rig.md says."
    return Check("warn", "latency", found, fix)


def _identity(info: SpectrometerInfo) -> Iterator[Check]:
    span = f"{len(info.wavelengths_nm)} pixels, {info.wavelengths_nm[0]:.0f}-{info.wavelengths_nm[-1]:.0f} nm"
    yield Check("ok", "spectrometer", f"{info.model} {info.serial_number}, {span}")
    if info.nonlinearity == [1.0]:
        fix = "Counts are taken as linear, which may be a few percent off. Its maker can calibrate it."
        yield Check("warn", "linearity", "The spectrometer holds no nonlinearity calibration.", fix)


def _staleness(measured: int, configured: int) -> Check:
    found = f"{measured} after a move or a change of exposure; the config discards {configured}."
    if measured > _MOST_DISCARDED:
        return Check("FAIL", "stale frames", found, "Run this again on an idle computer; the limit is 2.")
    if measured == configured:
        return Check("ok", "stale frames", found)
    why = "or pixels may be wrong" if measured > configured else "to scan faster"
    fix = f"Set spectrometer.stale_frames = {measured} in the config, {why}."
    return Check("FAIL" if measured > configured else "warn", "stale frames", found, fix)


def count_stale_frames(spectrometer: Spectrometer, clock: Clock) -> int:
    """Return the most frames in a row that began before they were asked for, or had an old exposure.

    Only their times of arrival are used, so the light need not change.
    """

    def arrivals_s(pause: float, exposure_ms: float) -> list[float]:
        spectrometer.set_exposure(1000 * _LONG_S)
        for _ in range(_READS - 1):
            spectrometer.read_next()
        clock.sleep(pause * _LONG_S)
        spectrometer.set_exposure(exposure_ms)
        asked_s = clock.now()
        return [spectrometer.read_next().received_s - asked_s for _ in range(_READS)]

    counts = [0]
    for pause in _PAUSES:
        counts.append(sum(arrival_s < 0.9 * _LONG_S for arrival_s in arrivals_s(pause, 1000 * _LONG_S)))
        shortened = pairwise([0.0, *arrivals_s(pause, max(10.0, spectrometer.info.min_exposure_ms))])
        # A long wait is the end of a frame with the old exposure, which all before it had too.
        counts += [
            number for number, (last_s, this_s) in enumerate(shortened, 1) if this_s - last_s > _LONG_S / 3
        ]
    return max(counts)
