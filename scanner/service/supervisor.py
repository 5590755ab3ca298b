"""Keeps the device child alive and connected, and carries a job through faults."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from functools import partial

from hscube.errors import HsscanError
from scanner.devices import DeviceError, RigOptions
from scanner.models import CalibrationHints, DeviceStatus, Progress, ReferenceKind, ScanSettings, Stopped
from scanner.service.child import POLL_S, Child, ChildLost, Patience, UnexpectedFault
from scanner.service.device_host import DeviceHost
from scanner.service.outage import MAX_OUTAGE_S, TOO_LONG, real_time_s
from scanner.store import ScanFolder

CONNECT_ATTEMPTS = 3
FAULTS_IN_A_ROW = 6  # with no new pixel between them
RETRY_S = 0.5
IDLE_CHECK_S = 3.0
STOP_S = 2.0
FRAMES_PER_READ = 4  # the one under way, two stale ones and the fresh one
SLOWEST_ALLOCATION_BYTES_S = 100e6  # the device process is silent while it allocates a scan's disk space

RECONNECTING_MAY_MEND = (DeviceError, ChildLost, UnexpectedFault)

ShouldStop = Callable[[], bool]
OnProgress = Callable[[Progress], None]

log = logging.getLogger(__name__)


class DevicesMissing(HsscanError):
    """The rig could not be opened."""


class GaveUp(HsscanError):
    """The rig opens, but going on unattended would be useless or unsafe."""


class DeviceSupervisor:
    """For one thread at a time; only `status` may be read from others.

    A job raises `Stopped`, `DevicesMissing`, `GaveUp`, or whatever acquisition refused or failed with.
    """

    def __init__(self, options: RigOptions) -> None:
        self._options, self._limits = options, options.config.service
        self._child = self._start()
        self._checked_s = -IDLE_CHECK_S
        self._read_s = 0.0  # the longest that a healthy read can take at the exposure in use
        self.status = DeviceStatus()

    @property
    def connected(self) -> bool:
        return self.status.state in ("ready", "busy")

    def tend(self, should_stop: ShouldStop) -> None:
        """While idle, see every few seconds whether the devices have gone or come back."""
        if time.monotonic() - self._checked_s < IDLE_CHECK_S:
            return
        try:
            if self.connected:
                self.status = self._child.call(DeviceHost.probe, self._patience(), should_stop)
            else:
                self._connect(should_stop)
            self._read_s = 0.0  # the last job's exposure is no longer in use
        except (HsscanError, OSError) as error:
            self._lose(error, should_stop())
        self._checked_s = time.monotonic()

    def scan(
        self,
        request: ScanSettings,
        folder: ScanFolder,
        disk_bytes: int,
        confirmed: bool,
        on_progress: OnProgress,
        should_stop: ShouldStop,
    ) -> None:
        """Make or finish a scan. The user's confirmation holds for the first attempt only."""
        job = partial(DeviceHost.scan, request=request, folder=folder)
        first, later = partial(job, confirmed=confirmed), partial(job, confirmed=False)
        self._run(first, later, on_progress, should_stop, disk_bytes / SLOWEST_ALLOCATION_BYTES_S)

    def capture(
        self, kind: ReferenceKind, request: ScanSettings, on_progress: OnProgress, should_stop: ShouldStop
    ) -> None:
        job = partial(DeviceHost.capture, kind=kind, request=request)
        self._run(job, job, on_progress, should_stop)

    def calibrate(self, hints: CalibrationHints, on_progress: OnProgress, should_stop: ShouldStop) -> None:
        job = partial(DeviceHost.calibrate, hints=hints)
        self._run(job, job, on_progress, should_stop)

    def close(self) -> None:
        if self.connected:
            with suppress(HsscanError, OSError):
                self._child.call(DeviceHost.disconnect, Patience(STOP_S))
        self._child.kill()

    def _run(
        self,
        job: Callable[[DeviceHost], DeviceStatus],
        retry: Callable[[DeviceHost], DeviceStatus],
        on_progress: OnProgress,
        should_stop: ShouldStop,
        disk_s: float = 0.0,
    ) -> None:
        faults, most_pixels, heard_s = 0, 0, real_time_s()
        patience = self._patience(disk_s)

        def on_report(progress: Progress) -> None:
            nonlocal faults, most_pixels, heard_s
            self._read_s, heard_s = FRAMES_PER_READ * progress.exposure_ms / 1000, real_time_s()
            patience.silence_s, patience.stop_s = astuple(self._patience(disk_s))
            if progress.pixels_done > most_pixels:
                faults, most_pixels = 0, progress.pixels_done
            on_progress(progress)

        while True:
            self._insist_on_connection(should_stop)
            if real_time_s() - heard_s > MAX_OUTAGE_S:
                raise GaveUp(TOO_LONG)
            self._show(state="busy")
            try:
                self.status = self._child.call(job, patience, should_stop, on_report)
                return
            except RECONNECTING_MAY_MEND as error:
                self._lose(error, should_stop())
            finally:
                if self.connected:
                    self._show(state="ready")
            faults, job = faults + 1, retry
            if faults >= FAULTS_IN_A_ROW:
                raise GaveUp(
                    f"{self.status.message} This happened {faults} times in a row; put it right and resume."
                )

    def _patience(self, disk_s: float = 0.0) -> Patience:
        return Patience(self._limits.watchdog_s + self._read_s + disk_s, STOP_S + self._read_s)

    def _start(self) -> Child[DeviceHost]:
        return Child("The device process", partial(DeviceHost, self._options))

    def _connect(self, should_stop: ShouldStop) -> None:
        if not self._child.is_alive():
            self._child.kill()
            self._child = self._start()
        self.status = self._child.call(DeviceHost.connect, Patience(self._limits.connect_s), should_stop)
        log.info("Connected to %s, and homed.", self.status.spectrometer)
        if check := self.status.pointing_check:
            log.log(logging.INFO if check.passed else logging.WARNING, "%s", check.message)

    def _insist_on_connection(self, should_stop: ShouldStop) -> None:
        for attempt in range(CONNECT_ATTEMPTS):
            until_s = time.monotonic() + attempt * RETRY_S
            while time.monotonic() < until_s and not should_stop():
                time.sleep(POLL_S)
            if should_stop():
                raise Stopped
            try:
                return None if self.connected else self._connect(should_stop)
            except RECONNECTING_MAY_MEND as error:
                self._lose(error, should_stop())
        raise DevicesMissing(self.status.message)

    def _lose(self, error: Exception, on_purpose: bool) -> None:
        if on_purpose:
            self._show(state="connecting", message="")
            return
        if str(error) != self.status.message:  # a missing device would fill the log
            log.warning("%s", error)
        self._show(state="missing", message=str(error))

    def _show(self, **changes: str) -> None:
        self.status = self.status.model_copy(update=changes)
