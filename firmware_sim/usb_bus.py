"""A pyusb backend whose only devices are simulated spectrometers."""

import errno
from array import array
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

from usb.backend import IBackend
from usb.core import USBError

from firmware_sim.controls import Controls
from firmware_sim.flame import Flame
from firmware_sim.settings import Simulation

OCEAN_OPTICS = 0x2457
_ENDPOINTS = (0x01, 0x81, 0x82, 0x86)
_BULK = 2


class _Descriptor(SimpleNamespace):
    """A USB descriptor. Any field that was not given reads as zero."""

    def __getattr__(self, name: str) -> int:
        return 0


class _Plug(NamedTuple):
    flame: Flame
    address: int  # a replugged device gets a new one


class UsbBus(IBackend):  # type: ignore[misc]
    def __init__(
        self, flames: Sequence[Flame], controls: Controls, simulation: Callable[[], Simulation]
    ) -> None:
        self._flames, self._controls, self._simulation = flames, controls, simulation
        self._address = 1

    def _flame(self, plug: _Plug) -> Flame:
        """Return the spectrometer, or fail if it has been unplugged since `plug` was enumerated."""
        if not self._simulation().spectrometer_plugged or self._controls.fires("usb_unplug"):
            self._address += 1
        if plug.address != self._address:
            raise USBError("No such device (it may have been disconnected)", errno=errno.ENODEV)
        return plug.flame

    def enumerate_devices(self) -> list[_Plug]:
        return [
            _Plug(flame, self._address) for flame in self._flames if self._simulation().spectrometer_plugged
        ]

    def get_device_descriptor(self, plug: _Plug) -> _Descriptor:
        product_id = plug.flame.spec.product_id
        return _Descriptor(
            idVendor=OCEAN_OPTICS, idProduct=product_id, bNumConfigurations=1, address=plug.address
        )

    def get_configuration_descriptor(self, plug: _Plug, configuration: int) -> _Descriptor:
        return _Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(
        self, plug: _Plug, interface: int, alternate: int, configuration: int
    ) -> _Descriptor:
        if alternate:
            raise IndexError(alternate)
        return _Descriptor(bNumEndpoints=len(_ENDPOINTS))

    def get_endpoint_descriptor(self, plug: _Plug, endpoint: int, *within: int) -> _Descriptor:
        return _Descriptor(bEndpointAddress=_ENDPOINTS[endpoint], bmAttributes=_BULK, wMaxPacketSize=512)

    def open_device(self, plug: _Plug) -> _Plug:
        return plug

    def set_configuration(self, plug: _Plug, value: int) -> None:
        if self._controls.fires("failed_open"):
            raise USBError("Resource busy", errno=errno.EBUSY)

    def _needs_no_work(self, plug: _Plug, *arguments: int) -> None:
        pass

    close_device = claim_interface = release_interface = _needs_no_work

    def reset_device(self, plug: _Plug) -> None:
        self._flame(plug).reset()

    def bulk_write(
        self, plug: _Plug, endpoint: int, interface: int, data: array[int], timeout_ms: int
    ) -> int:
        self._flame(plug).write(data.tobytes())
        return len(data)

    def bulk_read(
        self, plug: _Plug, endpoint: int, interface: int, buffer: array[int], timeout_ms: int
    ) -> int:
        data = self._flame(plug).read(endpoint, len(buffer), timeout_ms / 1000)
        memoryview(buffer)[: len(data)] = data
        return len(data)
