"""Ocean spectrometers on USB, through the internals of pyseabreeze.

Its device listing is never called: that resets every Ocean device and sends network multicast.
"""

import errno
import math
import struct
from collections.abc import Callable
from sys import platform
from typing import Any

import numpy as np
import usb.core
from seabreeze.pyseabreeze.devices import SeaBreezeDevice
from seabreeze.pyseabreeze.exceptions import SeaBreezeError
from seabreeze.pyseabreeze.transport import (
    USBTransport,
    USBTransportDeviceInUse,
    USBTransportError,
    USBTransportHandle,
)

from hscube.cube import Array
from scanner.devices.interfaces import Clock, DeviceError, Frame
from scanner.models import MIN_EXPOSURE_MS, SpectrometerConfig, SpectrometerInfo

_SYNC = 0x69
_GRACE_MS = 1000  # a read times out this long after its exposure should have ended
_CLOCK_TOLERANCE = 0.999
_MOST_STALE = 2
_FAILURES = (
    *(usb.core.USBError, USBTransportError, USBTransportDeviceInUse, SeaBreezeError),
    *(ValueError, IndexError, AssertionError, struct.error),  # how the library meets a short or garbled reply
)
_OPEN_ADVICE = {  # elsewhere than on Linux, access is denied when another program has the device
    ("linux", errno.EACCES): "Install the udev rules from deploy/, join the group plugdev, and replug it.",
    ("win32", errno.ENOSYS): "Bind it to the WinUSB driver, with Zadig for one.",
}
_EEPROM_REPLY_BYTES = 17  # the command, the slot's number and 15 of text


class _Handle(USBTransportHandle):  # type: ignore[misc]
    def __del__(self) -> None:
        """Do nothing. The library's finaliser resets the device, even after it has been opened again."""


def _open(serial_number: str | None, backend: Any) -> Any:
    """Return the one spectrometer, or the one with this serial number. Only opening it tells the number."""
    try:
        candidates = list(usb.core.find(find_all=True, backend=backend, custom_match=_is_supported))
    except usb.core.NoBackendError as error:
        raise DeviceError("The library libusb-1.0 is missing. Install it, as docs/rig.md says.") from error
    if not candidates:
        raise DeviceError("No spectrometer is on USB. Check its cable.")
    others, failure = [], None
    for candidate in candidates:
        try:
            device = _opened(candidate)
        except DeviceError as error:
            failure = error
            continue
        found = device.serial_number
        if found.casefold() == (serial_number or "").casefold() or (
            not serial_number and len(candidates) == 1
        ):
            return device
        others.append(found)
        device.close()
    if failure:
        raise failure
    problem = (
        f"No spectrometer has the serial number {serial_number}" if serial_number else "There are several"
    )
    raise DeviceError(f"{problem}. Set spectrometer.serial_number in the config to {' or '.join(others)}.")


def _is_supported(device: Any) -> bool:
    return (device.idVendor, device.idProduct) in USBTransport.vendor_product_ids


def _end_eeprom_texts(transport: Any) -> None:
    """Add a NUL to each reply from the EEPROM. The library needs one, and a text of 15 bytes has none."""
    read = transport.read

    def read_and_end(
        size: int | None = None, timeout_ms: int | None = None, mode: str | None = None
    ) -> bytes:
        reply: bytes = read(size, timeout_ms, mode)
        from_eeprom = mode == "low_speed" and size == len(reply) == _EEPROM_REPLY_BYTES
        return reply + b"\0" if from_eeprom else reply

    transport.read = read_and_end


def _opened(candidate: Any) -> Any:
    device = SeaBreezeDevice(_Handle(candidate))
    _end_eeprom_texts(device._transport)
    try:
        device.open()
    except (*_FAILURES, NotImplementedError) as error:
        if not isinstance(error, USBTransportDeviceInUse):  # closing would reset it under its user
            device.close()
        code = errno.ENOSYS if isinstance(error, NotImplementedError) else getattr(error, "errno", 0)
        advice = _OPEN_ADVICE.get(
            (platform, code), "Close any other program that uses it, or plug it in again."
        )
        raise DeviceError(f"Cannot open the spectrometer ({error}). {advice}") from error
    return device


class OceanSpectrometer:
    """`confirm_direction` is called after each fresh frame, and raises if the prisms have strayed."""

    def __init__(
        self,
        settings: SpectrometerConfig,
        clock: Clock,
        backend: Any = None,
        confirm_direction: Callable[[], None] = lambda: None,
    ) -> None:
        self._stale_frames, self._clock, self._confirm_direction = (
            settings.stale_frames,
            clock,
            confirm_direction,
        )
        self._device = _open(settings.serial_number, backend)
        self._feature, self._usb = self._device.f.spectrometer, self._device._raw_device.pyusb_device
        self._read_raw, self._feature._get_spectrum_raw = self._feature._get_spectrum_raw, self._read_in_sync
        self._exposure_ms = self._longest_under_way_ms = 0.0
        try:
            self.info = self._describe()
            self.set_exposure(max(10.0, self.info.min_exposure_ms))  # until then, a read would wait a minute
        except _FAILURES as error:
            self.close()
            raise DeviceError(
                f"Cannot read the spectrometer's calibration ({error}). Plug it in again."
            ) from error
        except DeviceError:
            self.close()
            raise

    def _describe(self) -> SpectrometerInfo:
        feature = self._feature
        if self._device._transport._default_read_spectrum_endpoint == "low_speed":
            raise DeviceError(
                "The spectrometer is on a USB 1 port or hub. Plug it into one of USB 2 or later."
            )
        wavelengths_nm = feature.get_wavelengths()
        if len(wavelengths_nm) == 3840:  # the rest of these frames is padding
            wavelengths_nm = wavelengths_nm[:3648]
        if not (np.diff(wavelengths_nm) > 0).all():
            raise ValueError("its wavelengths do not increase")
        full_scale = feature.get_maximum_intensity()
        scale = feature._normalization_value * math.ceil(full_scale / 65535)  # 18-bit counts lose 2 bits
        shortest_us, longest_us = feature.get_integration_time_micros_limits()
        shortest_ms = max(shortest_us / 1000, MIN_EXPOSURE_MS)
        whole_ms_only = feature._integration_time_base == 1000  # such as the USB2000, HR2000 and QE65000
        return SpectrometerInfo(
            model=self._device.model,
            serial_number=self._device.serial_number,
            wavelengths_nm=wavelengths_nm.tolist(),
            nonlinearity=self._nonlinearity(full_scale),
            dark_pixels=np.ravel(feature.get_electric_dark_pixel_indices()).astype(int).tolist(),
            saturation_counts=min(full_scale / scale, 65535),
            counts_scale=scale,
            min_exposure_ms=math.ceil(shortest_ms) if whole_ms_only else shortest_ms,
            max_exposure_ms=(longest_us - 1) // 1000,
            whole_ms_only=whole_ms_only,
        )

    def _nonlinearity(self, full_scale: float) -> list[float]:
        """Return [1.0] for a unit that was sold without this calibration, whose slots are blank or zero."""
        try:
            if feature := self._device.f.nonlinearity_coefficients:
                coefficients = feature.get_nonlinearity_coefficients()
            elif eeprom := self._device.f.eeprom:
                order = int(float(eeprom.eeprom_read_slot(14)))
                coefficients = [
                    float(eeprom.eeprom_read_slot(6 + power)) for power in range(min(order, 7) + 1)
                ]
            else:
                return [1.0]
        except ValueError:
            return [1.0]
        if not any(coefficients):
            return [1.0]
        gains = np.polynomial.polynomial.polyval(np.linspace(0, 0.9 * full_scale, 20), coefficients)
        if not ((gains > 0.5) & (gains < 2)).all():
            raise ValueError("its nonlinearity polynomial would more than halve or double the counts")
        return list(coefficients)

    def set_exposure(self, exposure_ms: float) -> None:
        if exposure_ms == self._exposure_ms:
            return
        self.info.require_exposure(exposure_ms)
        try:
            self._feature.set_integration_time_micros(round(exposure_ms * 1000))
        except _FAILURES as error:
            raise _lost(error) from error
        self._longest_under_way_ms = max(self._longest_under_way_ms, self._exposure_ms)
        self._usb.default_timeout = _GRACE_MS + math.ceil(self._longest_under_way_ms)
        self._exposure_ms = exposure_ms

    def read_fresh(self) -> Frame:
        earliest_s = self._clock.now() + self._exposure_ms / 1000 * _CLOCK_TOLERANCE
        for _ in range(self._stale_frames):
            self.read_next()
        frame = self.read_next()
        for _ in range(_MOST_STALE - self._stale_frames):
            if frame.received_s < earliest_s:  # too soon to be fresh, whatever the config says
                frame = self.read_next()
        self._longest_under_way_ms, self._usb.default_timeout = 0.0, _GRACE_MS
        self._confirm_direction()
        return frame

    def read_next(self) -> Frame:
        try:
            intensities = self._feature.get_intensities()  # it knows each model's byte order
        except _FAILURES as error:
            raise _lost(error) from error
        counts = intensities[: len(self.info.wavelengths_nm)] / self.info.counts_scale
        return Frame(np.minimum(counts + 0.5, 65535).astype(np.uint16), self._received_s)

    def _read_in_sync(self) -> Array:
        raw: Array = self._read_raw()
        self._received_s = self._clock.now()
        if len(raw) % 2 and raw[-1] != _SYNC:  # the models that send none have frames of an even length
            raise DeviceError("A frame from the spectrometer was out of step. Check its USB cable.")
        return raw

    def close(self) -> None:
        self._device.close()


def _lost(error: Exception) -> DeviceError:
    if isinstance(error, usb.core.USBTimeoutError):
        return DeviceError("The spectrometer sent no frame in time. Check its USB cable.")
    if isinstance(error, usb.core.USBError):
        return DeviceError(f"Lost the spectrometer ({error.strerror}). Check its USB cable.")
    return DeviceError("A frame from the spectrometer was cut short or garbled. Check its USB cable.")
