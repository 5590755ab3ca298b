"""pyserial's handler for `grblsim://` URLs. pyserial requires these names for the module and the class."""

import secrets
from math import inf
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import serial

from firmware_sim.serial_line import SerialLine

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

serial.protocol_handler_packages.append(__package__)
_lines: WeakValueDictionary[str, SerialLine] = WeakValueDictionary()


def url_for(line: SerialLine) -> str:
    """Return a URL by which `serial.serial_for_url` opens this line, in this process."""
    url = f"grblsim://{secrets.token_hex(4)}"
    _lines[url] = line
    return url


class Serial(serial.SerialBase):
    def open(self) -> None:
        if not self.port or self.port not in _lines:
            raise serial.SerialException(f"no simulator has the URL {self.port}")
        self._line, self._arrived = _lines[self.port], bytearray()
        self._line.connect()
        self.is_open = True

    def close(self) -> None:
        self.is_open = False

    def _reconfigure_port(self) -> None:
        """Ignore the port's settings: the simulated line always runs at 115200 baud."""

    @property
    def in_waiting(self) -> int:
        self._arrived += self._line.read()
        return len(self._arrived)

    def reset_input_buffer(self) -> None:
        self.read(self.in_waiting)

    def read(self, size: int = 1) -> bytes:
        clock = self._line.clock
        deadline_s = inf if self.timeout is None else clock.now() + self.timeout
        while len(self._arrived) < size and self.in_waiting < size and clock.now() < deadline_s:
            clock.wait_until(min(deadline_s, self._line.next_event_s, clock.now() + 1))
        data = bytes(self._arrived[:size])
        del self._arrived[:size]
        return data

    def write(self, data: ReadableBuffer, /) -> int:
        self._line.write(sent := bytes(data))
        return len(sent)
