"""The thread that gives the rig its work: references first, then scans, oldest first."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from hscube.errors import HsscanError, InputError
from scanner.models import (
    Change,
    Config,
    DiskFull,
    NeedsUser,
    Progress,
    ScanRecord,
    ScanRequest,
    Stopped,
    White,
    WhiteState,
    disk_advice,
)
from scanner.service.catalogue import Catalogue
from scanner.service.logs import scan_log
from scanner.service.outage import MAX_OUTAGE_S, real_time_s
from scanner.service.scan_queue import ScanQueue
from scanner.service.supervisor import DevicesMissing, DeviceSupervisor, GaveUp
from scanner.service.white_queue import WhiteQueue
from scanner.store import ScanFolder

IDLE_WAIT_S = 0.25

log = logging.getLogger(__name__)


class RigLoop:
    def __init__(
        self,
        devices: DeviceSupervisor,
        catalogue: Catalogue,
        queue: ScanQueue,
        whites: WhiteQueue,
        config: Config,
        closing: threading.Event,
    ) -> None:
        self._devices, self._catalogue, self._queue, self._whites = devices, catalogue, queue, whites
        self._config, self._closing = config, closing
        self._white_due_s = time.monotonic()
        self._awake_s = real_time_s()

    def step(self) -> None:
        """Do one piece of work, or look after the idle devices."""
        with self._queue.changed:
            work = self._queue.changed.wait_for(self._next_work, IDLE_WAIT_S)
        if work:
            work()
            self._awake_s = real_time_s()
        else:
            self._tend()

    def _next_work(self) -> Callable[[], None] | None:
        if self._closing.is_set():
            return None
        if real_time_s() - self._awake_s > MAX_OUTAGE_S:  # the laptop slept
            self._queue.hold_after_outage()
        self._awake_s = real_time_s()
        self._queue.review_waiting(self._devices.connected, self._devices.status.message)
        if white := self._whites.start_next():
            return partial(self._capture, *white)
        if scan := self._queue.start_next():
            return partial(self._scan, *scan)
        return None

    def _tend(self) -> None:
        self._devices.tend(self._closing.is_set)
        every_s = self._config.light.white_every_s
        if every_s and self._devices.connected and time.monotonic() >= self._white_due_s:
            self._white_due_s = time.monotonic() + every_s
            # A white must not create anew a data folder that has been moved.
            if self._catalogue.root.exists():
                self._whites.add("panel", ScanRequest(), scheduled=True)

    def _scan(self, scan: ScanRecord, confirmed: bool) -> None:
        folder = self._catalogue.folder(scan.id)
        try:
            with folder.locked(), scan_log(folder):
                change = self._measure(scan, folder, confirmed)
        except (InputError, OSError) as error:  # a command is processing it, or its folder is gone
            change = Change("paused", f"{error} Then resume.")
        self._queue.finish(scan.id, change, self._catalogue.pixels_on_disk(scan.id))
        if self._closing.is_set() and self._catalogue[scan.id].state == "queued":
            self._queue.note_shutdown(scan.id)

    def _measure(self, scan: ScanRecord, folder: ScanFolder, confirmed: bool) -> Change:
        """Run a scan as far as it goes, and return its next state."""
        try:
            self._devices.scan(
                scan,
                folder,
                scan.plan.disk_bytes,
                confirmed,
                partial(self._queue.advance, scan.id),
                lambda: self._closing.is_set() or bool(self._catalogue[scan.id].stopping),
            )
        except Stopped:
            return Change("queued")  # the queue puts in the pause or the cancel that the user asked for
        except DevicesMissing as error:
            message = f"{error} The scan goes on by itself once the devices answer."
            return Change("paused", message, resumes_itself=True)
        except NeedsUser as error:
            # A closing white that could not be read is still needed.
            need = error.need or self._catalogue[scan.id].need
            return Change("paused", str(error), asks_user=True, need=need)
        except GaveUp as error:
            return Change("paused", str(error))
        except DiskFull as error:
            return Change("paused", f"{error} Then resume.")
        except OSError as error:
            return Change("paused", f"{disk_advice(error)} Then resume.")
        except HsscanError as error:
            # A rig that is set up wrongly is no fault of this scan, and would fail the whole queue.
            return Change("failed" if self._devices.connected else "paused", str(error))
        except Exception as error:  # the scan must not stay `running` with nobody running it
            log.exception("Unexpected fault")
            return Change("failed", f"Unexpected fault ({error!r}). The scan's log has the details.")
        return Change("restoring")

    def _capture(self, white: White, request: ScanRequest) -> None:
        def on_progress(progress: Progress) -> None:
            self._whites.advance(white.id, progress)

        def should_stop() -> bool:
            return self._closing.is_set() or self._whites[white.id].state == "cancelled"

        state: WhiteState = "done"
        message = ""
        try:
            self._devices.capture(white.kind, request, on_progress, should_stop)
        except Stopped:
            state = "cancelled"
        except (HsscanError, OSError) as error:
            state, message = "failed", str(error)
        log.info("The %s reference is %s. %s", white.kind, state, message)
        with self._queue.changed:  # or a resume that follows this white could come between the two
            if state == "done":
                self._queue.reference_stored(white.kind)
            self._whites.enter(white.id, state, message)
