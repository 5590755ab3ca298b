"""The thread that gives the rig its work: references first, then scans, oldest first."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hscube.errors import HsscanError, InputError
from scanner.acquire.control import NeedsUser, Progress, Stopped
from scanner.config import Config
from scanner.request import ScanRequest
from scanner.service.admission import check_room
from scanner.service.catalogue import Catalogue
from scanner.service.errors import disk_advice
from scanner.service.logs import scan_log
from scanner.service.outage import MAX_OUTAGE_S, real_time_s
from scanner.service.records import Scan, State, White
from scanner.service.scan_queue import ScanQueue
from scanner.service.supervisor import DevicesMissing, DeviceSupervisor, GaveUp
from scanner.service.white_queue import WhiteQueue
from scanner.store.folder import RAW
from scanner.store.raw import pixels_on_disk

IDLE_WAIT_S = 0.25

log = logging.getLogger(__name__)


def count_pixels(folder: Path, last_known: int) -> int:
    try:
        return pixels_on_disk(folder)
    except (HsscanError, OSError) as error:
        log.warning("%s", error)
        return last_known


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
            self._whites.add("panel", ScanRequest())

    def _scan(self, scan: Scan, confirmed: bool) -> None:
        folder = self._catalogue.root / scan.id
        with scan_log(folder):
            state, message, facts = self._measure(scan, folder, confirmed)
        pixels = count_pixels(folder, self._catalogue[scan.id].pixels_done)
        self._queue.finish(scan.id, state, message, pixels_done=pixels, **facts)

    def _measure(self, scan: Scan, folder: Path, confirmed: bool) -> tuple[State, str, dict[str, Any]]:
        """Run a scan as far as it goes. Return its next state, the reason, and other news for its record."""
        try:
            if not (folder / RAW).exists():  # the disk may have filled since the scan was admitted
                check_room(folder, scan.plan.disk_bytes, self._config.service.keep_free_mb)
        except (InputError, OSError) as error:
            return "paused", f"{error} Then resume.", {}
        try:
            self._devices.scan(
                scan.request,
                folder,
                scan.plan.disk_bytes,
                confirmed,
                partial(self._queue.advance, scan.id),
                lambda: self._closing.is_set() or bool(self._catalogue[scan.id].stopping),
            )
        except Stopped:
            return "queued", "", {}  # unless the user asked for another state, and still does
        except DevicesMissing as error:
            message = f"{error} The scan goes on by itself once the devices answer."
            return "paused", message, {"resumes_itself": True}
        except NeedsUser as error:
            return "paused", str(error), {"asks_user": True}
        except GaveUp as error:
            return "paused", str(error), {}
        except OSError as error:
            return "paused", f"{disk_advice(error)} Then resume.", {}
        except HsscanError as error:
            # A rig that is set up wrongly is no fault of this scan, and would fail the whole queue.
            return "failed" if self._devices.connected else "paused", str(error), {}
        except Exception as error:  # the scan must not stay `running` with nobody running it
            log.exception("Unexpected fault")
            return "failed", f"Unexpected fault ({error!r}). The scan's log has the details.", {}
        return "restoring", "", {"measured": True}

    def _capture(self, white: White, request: ScanRequest) -> None:
        def on_progress(progress: Progress) -> None:
            self._whites.update(
                white.id, pixels_done=progress.pixels_done, seconds_left=progress.seconds_left
            )

        def should_stop() -> bool:
            return self._closing.is_set() or self._whites[white.id].state == "cancelled"

        state, message = "done", ""
        try:
            self._devices.capture(white.kind, request, on_progress, should_stop)
        except Stopped:
            state = "cancelled"
        except (HsscanError, OSError) as error:
            state, message = "failed", str(error)
        log.info("The %s reference is %s. %s", white.kind, state, message)
        self._whites.update(white.id, state=state, message=message, seconds_left=None)
