"""The USB serial line to the controller: its latency, its noise and its plug."""

import random
import re
from collections import deque
from collections.abc import Callable
from math import inf

from serial import SerialException

from firmware_sim.clock import FastClock
from firmware_sim.controls import Controls
from firmware_sim.grbl import Controller
from firmware_sim.settings import Simulation

BOOT_S = 0.5
_ADAPTER_TIMER_S = 0.016  # an FTDI chip sends what it holds after this, too late for pyserial to discard it
_UNITS_DIGIT = re.compile(rb"(?<=[XY])(-?\d*)(\d)")


class SerialLine:
    def __init__(
        self,
        controller: Controller,
        clock: FastClock,
        controls: Controls,
        simulation: Callable[[], Simulation],
    ) -> None:
        self.clock = clock
        self._controller, self._controls, self._simulation = controller, controls, simulation
        self._random = random.Random(f"{simulation().seed} {clock.now()}")
        self._under_way: deque[tuple[float, bytes]] = deque()
        self._connected = False

    def connect(self) -> None:
        """Open the port. As on an Arduino, that pulses DTR and restarts the controller."""
        if not self._simulation().motors_plugged:
            raise SerialException(2, "No such file or directory")
        self._connected = True
        self._controller.power_up(self.clock.now(), BOOT_S)
        self._controller.sent.clear()
        self._under_way.clear()
        if old := self._simulation().left_in_adapter:
            self._under_way.append((self.clock.now() + _ADAPTER_TIMER_S, old.encode()))

    def write(self, data: bytes) -> None:
        now_s = self._catch_up()
        if _UNITS_DIGIT.search(data) and self._controls.fires("line_noise"):
            # The worst kind: one flipped bit that leaves a valid command.
            data = _UNITS_DIGIT.sub(lambda found: found[1] + bytes([found[2][0] ^ 1]), data, count=1)
        self._controller.receive(data, now_s + self._latency_s())

    def read(self) -> bytes:
        """Return what has reached the computer by now."""
        now_s, sent = self._catch_up(), self._controller.sent
        while sent:
            sent_s, line = sent.popleft()
            if self._controls.fires("reply_noise"):
                line = bytes([line[0] ^ 0x84]) + line[1:]
            self._under_way.append((sent_s + self._latency_s(), line))
        arrived = b""
        while self._under_way and self._under_way[0][0] <= now_s:
            arrived += self._under_way.popleft()[1]
        return arrived

    @property
    def next_event_s(self) -> float:
        """The earliest time at which `read` can have more to return. Valid right after a `read`."""
        return min(self._under_way[0][0] if self._under_way else inf, self._controller.next_event_s)

    def _latency_s(self) -> float:
        return self._simulation().serial_latency_ms / 1000 * self._random.uniform(2 / 3, 4 / 3)

    def _catch_up(self) -> float:
        """Run the controller up to now, apply the faults that are due, and return the time."""
        now_s, simulation, fires = self.clock.now(), self._simulation(), self._controls.fires
        self._controller.advance(now_s)
        if not simulation.motors_plugged or fires("serial_unplug"):
            self._connected = False
            self._controller.motion.halt(now_s)  # the same cable powers the controller
        if not self._connected:
            raise SerialException("device disconnected")
        if fires("alarm"):
            self._controller.trip_limit(now_s)
        if fires("banner"):
            self._controller.power_up(now_s, 0.03)
        if fires("lost_steps"):
            x, y = (round(slip_deg * simulation.steps_per_deg) for slip_deg in simulation.slip_deg)
            self._controller.motion.slip(now_s, (x, y))
        return now_s
