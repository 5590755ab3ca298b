"""The dialogue with Grbl 1.1: lines out by character counting, and every line that comes back."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import serial

from scanner.devices.interfaces import Angles, Clock, DeviceError

RECEIVE_BYTES = 128  # Grbl silently drops what does not fit
ANSWER_S = 2.0
_POLL_S = 0.008  # longer than Grbl needs for one line, at any step rate
_BOOT_S = 2.5
_NUMBER = r"-?\d+\.\d+"
_XYZ = rf"({_NUMBER}),({_NUMBER})(?:,({_NUMBER}))?"
_STATUS = re.compile(rf"<([A-Za-z]+(?::\d)?)\|([MW])Pos:{_XYZ}(?:,{_NUMBER})*(\|[ -~]*)?>")
_OFFSET = re.compile(rf"\|WCO:{_XYZ}")
_SWITCHES = re.compile(r"\|Pn:([A-Z]+)")
_SETTING = re.compile(r"\$(\d+)=(-?\d+\.?\d*)")
_ERRORS = {
    "error:5": "Homing is off: set $22=1, or motors.home_switches = false in the config.",
    "error:9": "It is locked by an alarm.",
    "ALARM:1": "A limit switch tripped: set $21=0, and check the switches' wiring.",
    "ALARM:2": "A soft limit was reached: set $20=0.",
    "ALARM:8": "Homing failed, as a switch stayed closed: lengthen the pull-off $27, and check the switches.",
    "ALARM:9": "Homing failed, as no switch was found: check the motors' power and the switches.",
}
_HOMING_ALARMS = ("ALARM:8", "ALARM:9")
_CHECK_THE_CABLE = "Check its cable, and keep that away from the motors' wires."


class HomingFailed(DeviceError):
    """Grbl gave up homing, and is about to reset itself."""


class Status(NamedTuple):
    asked_s: float
    state: str
    position: Angles  # in the coordinates that G-code uses
    switches: str  # the axes whose switches are closed
    z: float  # in machine coordinates; nothing but a stock build's homing moves it


class GrblLink:
    def __init__(self, url: str, baud_rate: int, clock: Clock) -> None:
        self._url, self._clock, self._byte_s = url, clock, 10 / baud_rate
        try:
            self._port = serial.serial_for_url(
                url, baud_rate, timeout=_POLL_S, write_timeout=ANSWER_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"Cannot open the motor controller on {url} ({error}). Check its cable and motors.port in "
                "the config; `hsscan doctor` lists the ports."
            ) from error
        self.banner = ""
        self.settings: dict[int, float] = {}
        self.offset: Angles = (0.0, 0.0)  # machine coordinates less those of G-code
        self.statuses: list[Status] = []
        self.unsent: deque[bytes] = deque()
        self.unanswered: deque[bytes] = deque()
        self.asked_s: float | None = None  # of a status report that has not come yet
        self.answered_s = self._wire_free_s = clock.now()
        self._partial, self._z_offset = b"", 0.0

    def close(self) -> None:
        self._port.close()

    def greet(self) -> None:
        """Wait for the restart that opening the port causes on most boards, and then ask for a reset.

        The first banner may be an old one that the USB adapter still held. The board is then in its
        bootloader and misses the request, but the banner of its restart comes in place of the answer.
        """
        self.await_banner()
        self.reset()
        if not self.banner.startswith("Grbl 1.1"):
            raise DeviceError(f"The controller on {self._url} says {self.banner!r}, but Grbl 1.1 is needed.")

    def reset(self) -> None:
        self.write(b"\x18")
        if not self.await_banner():
            raise DeviceError(
                f"No Grbl answers on {self._url}. Check motors.port and motors.baud_rate in the config, "
                "and the controller's power."
            )

    def await_banner(self) -> bool:
        """Read past Grbl's banner and start-up lines. A restart has dropped whatever was pending."""
        self.banner, deadline_s = "", self._clock.now() + _BOOT_S
        while self._clock.now() < deadline_s:
            for line in self._lines(wait=True):
                if (start := line.find("Grbl ")) >= 0:
                    self.banner, deadline_s = line[start:], self._clock.now() + 0.05
        self.unsent.clear()
        self.unanswered.clear()
        self.statuses.clear()
        self.asked_s = None
        return bool(self.banner)

    def _lost(self, error: OSError) -> DeviceError:
        return DeviceError(f"Lost the motor controller on {self._url} ({error}). Check its cable and power.")

    def write(self, data: bytes) -> float:
        """Return when these bytes start on the wire, which may be behind earlier ones."""
        start_s = max(self._clock.now(), self._wire_free_s)
        self._wire_free_s = start_s + len(data) * self._byte_s
        try:
            self._port.write(data)
        except OSError as error:
            raise self._lost(error) from error
        return start_s

    def ask_status(self) -> None:
        """Ask, unless a request is under way: Grbl would answer the two with one report."""
        if self.asked_s is None:
            self.asked_s = self.write(b"?")

    def send(self, lines: Iterable[str]) -> None:
        self.unsent.extend(f"{line}\n".encode("ascii") for line in lines)
        self.answered_s = self._clock.now()
        self.feed()

    def feed(self) -> None:
        room, data = RECEIVE_BYTES - sum(map(len, self.unanswered)), b""
        while self.unsent and len(data) + len(self.unsent[0]) <= room:
            data += self.unsent[0]
            self.unanswered.append(self.unsent.popleft())
        if data:
            self.write(data)

    @property
    def all_answered(self) -> bool:
        return not (self.unsent or self.unanswered)

    def command(self, *lines: str, within_s: float = ANSWER_S) -> None:
        """Send lines and wait until each has its `ok`."""
        self.send(lines)
        self.wait(lambda: self.all_answered, within_s)

    def status(self) -> Status:
        """Return a report that was asked for after this call."""
        self.wait(lambda: self.asked_s is None)
        self.ask_status()
        self.wait(lambda: self.asked_s is None)
        *_, status = self.statuses
        self.statuses.clear()
        return status

    def wait(self, done: Callable[[], bool], within_s: float = ANSWER_S) -> None:
        deadline_s = self._clock.now() + within_s
        while not done():
            # Check the time first and listen once more: the computer may have stalled, and not Grbl.
            late = self._clock.now() > deadline_s
            self.listen(wait=True)
            self.feed()
            if late and not done():
                raise self.silence(within_s)

    def silence(self, seconds: float) -> DeviceError:
        return DeviceError(
            f"The motor controller did not answer within {seconds:.1f} s. Check its cable and power."
        )

    def listen(self, wait: bool) -> bool:
        """Take in what Grbl has said, waiting a few milliseconds if asked to. Return False for silence."""
        before = self._partial
        for line in (lines := self._lines(wait)):
            self._understand(line)
        return bool(lines) or self._partial != before

    def _lines(self, wait: bool) -> list[str]:
        try:
            if wait:
                self._partial += self._port.read(1)
            if waiting := self._port.in_waiting:
                self._partial += self._port.read(waiting)
        except OSError as error:
            raise self._lost(error) from error
        *lines, self._partial = self._partial.split(b"\n")
        return [line.decode("latin-1").strip() for line in lines]

    def _understand(self, line: str) -> None:
        if line == "ok" and self.unanswered:
            self.unanswered.popleft()
            self.answered_s = self._clock.now()
        elif status := _STATUS.fullmatch(line):
            self._note_status(status)
        elif setting := _SETTING.fullmatch(line):
            self.settings[int(setting[1])] = float(setting[2])
        elif line.startswith("Grbl "):
            raise DeviceError(
                "The motor controller restarted, and the prisms' position is lost. Check its power."
            )
        elif line.startswith(("error:", "ALARM:")):
            fault = HomingFailed if line in _HOMING_ALARMS else DeviceError
            raise fault(f"The motor controller reports {line!r}. {_ERRORS.get(line, _CHECK_THE_CABLE)}")
        elif line and not line.startswith(("[", ">")):
            raise DeviceError(
                f"The motor controller sent {line[:40]!r}, which makes no sense. {_CHECK_THE_CABLE}"
            )

    def _note_status(self, report: re.Match[str]) -> None:
        state, system, x, y, z, rest = report.groups("")
        if offset := _OFFSET.search(rest):
            self.offset = float(offset[1]), float(offset[2])
            self._z_offset = float(offset[3] or 0)
        if self.asked_s is not None:
            offset_x, offset_y = self.offset if system == "M" else (0.0, 0.0)
            position = float(x) - offset_x, float(y) - offset_y
            machine_z = float(z or 0) + (self._z_offset if system == "W" else 0.0)
            switches = "".join(_SWITCHES.findall(rest))
            self.statuses.append(Status(self.asked_s, state, position, switches, machine_z))
            self.asked_s = None
