"""What runs in the device child: it alone holds the rig and writes `raw.h5`."""

import gc
import time
from contextlib import ExitStack, suppress

from hscube.atomic import discard_leftovers
from scanner.devices import DeviceError, RigOptions, StreamingMotors, open_rig
from scanner.models import CalibrationHints, DeviceStatus, PointingCheck, ReferenceKind, ScanSettings
from scanner.service.child import Parent, raise_priority
from scanner.store import References, ScanFolder

PROBE_EXPOSURE_MS = 10.0


class DeviceHost:
    """Acquisition is imported locally, so that the daemon can name these methods without loading it."""

    def __init__(self, options: RigOptions, parent: Parent) -> None:
        raise_priority()
        self._options, self._parent = options, parent
        self._references = References(options.data_dir)
        self._open = ExitStack()
        self._pointing_check: PointingCheck | None = None

    def connect(self) -> DeviceStatus:
        import scanner.acquire  # noqa: F401 (loaded now, while the watchdog allows for connecting)

        self.disconnect()
        self._rig = self._open.enter_context(open_rig(self._options))
        if self._options.config.camera.index is not None:
            from scanner.acquire.calibration import check_pointing

            self._pointing_check = check_pointing(self._rig, self._options)
        return self.status()

    def disconnect(self) -> None:
        with suppress(DeviceError):  # closing what has been unplugged
            self._open.close()
        self.__dict__.pop("_rig", None)
        gc.collect()  # seabreeze resets the USB device whenever an old handle is collected

    def status(self) -> DeviceStatus:
        info = self._rig.spectrometer.info
        return DeviceStatus(
            state="ready",
            spectrometer=f"{info.model} {info.serial_number}",
            can_stream=isinstance(self._rig.motors, StreamingMotors),
            clock_ahead_s=round(self._rig.clock.utc() - time.time()),
            pointing_check=self._pointing_check,
        )

    def probe(self) -> DeviceStatus:
        """Raise if an idle device has gone."""
        spectrometer = self._rig.spectrometer
        self._rig.motors.position()
        spectrometer.set_exposure(max(PROBE_EXPOSURE_MS, spectrometer.info.min_exposure_ms))
        spectrometer.read_fresh()
        return self.status()

    def scan(self, request: ScanSettings, folder: ScanFolder, confirmed: bool) -> DeviceStatus:
        from scanner.acquire import run_scan

        discard_leftovers(folder.path)  # of a device process that was killed as it wrote
        config = self._references.apply(self._options.config)
        run_scan(self._rig, config, request, folder, self._references, self._parent, confirmed)
        return self.status()

    def capture(self, kind: ReferenceKind, request: ScanSettings) -> DeviceStatus:
        from scanner.acquire import capture_reference

        config = self._references.apply(self._options.config)
        capture_reference(self._rig, config, kind, request, self._references, self._parent)
        return self.status()

    def calibrate(self, hints: CalibrationHints) -> DeviceStatus:
        from scanner.acquire.calibration import calibrate

        calibrate(self._rig, self._options, self._parent, hints)
        return self.status()
