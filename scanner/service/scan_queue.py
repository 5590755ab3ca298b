"""The states of the scans, and every way from one to another."""

import hashlib
import logging
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from hscube.errors import InputError
from scanner.acquire.control import Progress
from scanner.request import Labels
from scanner.service.catalogue import Catalogue
from scanner.service.errors import Conflict, disk_advice
from scanner.service.logs import scan_log
from scanner.service.outage import MAX_OUTAGE_S, TOO_LONG, real_time_s
from scanner.service.records import Estimate, Scan, ScanOrder, State, Stop, Summary
from scanner.store.folder import LABELS, RAW, read_labels, write_labels

STOP_WAIT_S = 1.0  # about two pixels: long enough for the answer to show the new state as a rule

log = logging.getLogger(__name__)


class ScanQueue:
    """Each method is one atomic step. `changed` is its lock, and wakes whoever waits for work."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._scans = catalogue
        self.changed = threading.Condition()
        self._confirmed: set[str] = set()  # resumed by the user, and not yet started
        self._due_s: dict[str, float] = {}  # on the monotonic clock, which cannot jump
        self._waiting_since_s: dict[str, float] = {}  # for missing devices
        self._methods: dict[str, str] = {}  # asked for with `process`

    # What a user does.

    def add(self, order: ScanOrder, admit: Callable[[], Estimate], key: str | None = None) -> Scan:
        """Queue a scan that `admit` allows, unless `key` shows that this is a retry."""
        digest = key and hashlib.sha256(order.model_dump_json().encode()).hexdigest()
        with self.changed:
            earlier = key and next((scan for scan in self._scans.all() if scan.idempotency_key == key), None)
            if not earlier:
                return self._create(order, admit(), idempotency_key=key, order_digest=digest)
            if earlier.order_digest != digest:
                raise InputError(
                    f"This Idempotency-Key belongs to scan {earlier.id}, which asked for something else."
                )
            return earlier

    def stop(self, scan_id: str, state: Stop) -> Scan:
        """Pause or cancel. A running scan takes the state once its file is closed."""
        with self.changed:
            scan = self._scans[scan_id]
            already = scan.state == state and not (scan.held_by or scan.resumes_itself)
            if not scan.unfinished or scan.stopping == "cancelled" or already:
                raise _conflict(scan, state)
            if scan.state != "running":
                stopped = self._enter(scan_id, state)
                self._hand_over_hold(scan_id, state)
                return stopped
            self._scans.save(scan_id, stopping=state)
            self.changed.wait_for(lambda: not self._scans[scan_id].stopping, STOP_WAIT_S)
            return self._scans[scan_id]

    def resume(self, scan_id: str) -> Scan:
        with self.changed:
            scan = self._scans[scan_id]
            if scan.stopping == "paused":
                return self._scans.save(scan_id, stopping=None)
            if scan.state != "paused":
                raise _conflict(scan, "resumed")
            if scan.asks_user:
                self._confirmed.add(scan_id)
            return self._release(scan)

    def ask_to_process(self, scan_id: str, method: str | None, overwrite: bool) -> Scan:
        with self.changed:
            scan = self._scans[scan_id]
            if not scan.at_rest:
                raise _conflict(scan, "processed")
            if not scan.pixels_done:
                raise Conflict(f"Scan {scan_id} has no measured pixel.")
            if scan.state == "done" and not overwrite:
                raise Conflict(f'Scan {scan_id} has its results. Send "overwrite": true to replace them.')
            if method:
                self._methods[scan_id] = method
            self.changed.notify_all()
            return self._scans.save(scan_id, processing=True)

    def relabel(self, scan_id: str, changes: Labels) -> Scan:
        """Change the labels that are set in `changes`."""
        update = {name: getattr(changes, name) for name in changes.model_fields_set}
        with self.changed:
            folder, labels = self._scans.root / self._scans[scan_id].id, self._scans[scan_id].labels
            if (folder / LABELS).exists():  # it may have been edited by hand
                labels = read_labels(folder)
            labels = labels.model_copy(update=update)
            write_labels(folder, labels)
            return self._scans.save(scan_id, **dict(labels))

    def delete(self, scan_id: str) -> None:
        with self.changed:
            scan = self._scans[scan_id]
            if not scan.at_rest:
                raise _conflict(scan, "deleted")
            self._scans.trash(scan_id)
            self._forget(scan_id)
            self._hand_over_hold(scan_id, "deleted")
            log.info("Scan %s was moved to the trash.", scan_id)

    # What the rig's thread does.

    def start_next(self) -> tuple[Scan, bool] | None:
        """Return the oldest scan that is due, now running, and whether the user has just resumed it."""
        with self.changed:
            now_s = time.monotonic()
            for scan in self._scans.active():
                if scan.state == "queued" and not scan.processing and self._due_s.get(scan.id, 0) <= now_s:
                    confirmed = scan.id in self._confirmed
                    self._confirmed.discard(scan.id)
                    self._due_s[scan.id] = now_s  # the next of its series counts from here
                    return self._enter(scan.id, "running", phase="connecting", verdict=None), confirmed
            return None

    def advance(self, scan_id: str, progress: Progress) -> None:
        with self.changed:
            self._scans.show(
                scan_id,
                phase=progress.phase,
                pixels_done=max(progress.pixels_done, self._scans[scan_id].pixels_done),
                seconds_left=progress.seconds_left,
                light=progress.light,
            )

    def finish(self, scan_id: str, state: State, message: str = "", **changes: Any) -> None:
        """End a run. What the user asked for meanwhile wins; a pause of its own holds the queue too."""
        with self.changed:
            scan = self._scans.show(scan_id, **changes)
            if scan.stopping and state != "failed":
                self._enter(scan_id, scan.stopping)
            elif state == "restoring":
                self._restore(scan)
            else:
                self._enter(scan_id, state, message, **changes)
                if state == "paused":
                    self._hold_queue(scan_id, f"It waits behind scan {scan_id}. {message}")

    def review_waiting(self, connected: bool, fault: str) -> None:
        """Go on with the scans that wait for the devices, unless they have waited too long."""
        with self.changed:
            for scan_id, since_s in list(self._waiting_since_s.items()):
                if real_time_s() - since_s > MAX_OUTAGE_S:
                    self._enter(scan_id, "paused", f"{fault} {TOO_LONG}".strip())
                elif connected:
                    self._release(self._scans[scan_id])

    def hold_after_outage(self) -> None:
        """Let nothing start by itself: the scanner may stand at another plot by now."""
        with self.changed:
            for scan_id in list(self._waiting_since_s):
                self._enter(scan_id, "paused", TOO_LONG)
            if first := next((scan for scan in self._scans.active() if scan.state == "queued"), None):
                self.finish(first.id, "paused", TOO_LONG)

    # What the worker's thread does.

    def next_to_process(self) -> tuple[Scan, str | None] | None:
        """Return the oldest scan that waits for the worker, and the method that was asked for."""
        scan = next((scan for scan in self._scans.active() if scan.processing), None)
        return (scan, self._methods.get(scan.id, scan.method)) if scan else None

    def processed(self, scan_id: str, summary: Summary) -> None:
        with self.changed:
            scan = self._end_processing(scan_id, **dict(summary))
            if scan.measured and scan.state in ("restoring", "failed", "done"):
                self._enter(scan_id, "done", processing=False)
            else:
                self._scans.save(scan_id, processing=False)

    def processing_failed(self, scan_id: str, error: Exception) -> None:
        with self.changed:
            scan = self._end_processing(scan_id)
            if scan.state != "restoring":
                self._scans.save(scan_id, message=f"Processing failed: {error}", processing=False)
            elif isinstance(error, OSError):
                self._enter(scan_id, "paused", f"{disk_advice(error)} Then resume.", processing=False)
            else:
                self._enter(
                    scan_id, "failed", f"{RAW} is safe, but processing failed: {error}", processing=False
                )

    # What a restart does.

    def recover(self, outage_was_short: bool, count_pixels: Callable[[str], int]) -> None:
        with self.changed:
            for scan in self._scans.active():
                if scan.state == "running":
                    with scan_log(self._scans.root / scan.id):
                        log.warning("The daemon ended during scan %s without stopping it: a crash.", scan.id)
                    scan = self._enter(scan.id, scan.stopping or "queued", pixels_done=count_pixels(scan.id))
                if scan.state == "queued" and scan.due_at and scan.repeat:
                    wait_s = (scan.due_at - datetime.now(UTC)).total_seconds()
                    self._due_s[scan.id] = time.monotonic() + min(wait_s, scan.repeat.every_s)
                if scan.resumes_itself:
                    self._waiting_since_s[scan.id] = real_time_s()
            if not outage_was_short:
                self.hold_after_outage()

    def _end_processing(self, scan_id: str, **changes: Any) -> Scan:
        self._methods.pop(scan_id, None)
        self.changed.notify_all()
        return self._scans.show(scan_id, **changes)

    def _create(self, order: ScanOrder, plan: Estimate, wait_s: float = 0, **extra: Any) -> Scan:
        now = datetime.now(UTC)
        scan = Scan(
            **{name: getattr(order, name) for name in ScanOrder.model_fields},
            id=f"{now.astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            number=max((scan.number for scan in self._scans.all()[-1:]), default=0) + 1,
            created_at=now,
            due_at=now + timedelta(seconds=wait_s) if wait_s > 0 else None,
            plan=plan,
            pixels_total=plan.pixels_total,
            seconds_left=plan.expected_s,
            **extra,
        )
        folder = self._scans.root / scan.id
        folder.mkdir()
        try:
            write_labels(folder, scan.labels)
            self._scans.add(scan)
        except OSError:
            shutil.rmtree(folder)
            raise
        if wait_s > 0:
            self._due_s[scan.id] = time.monotonic() + wait_s
        self.changed.notify_all()
        return scan

    def _enter(self, scan_id: str, state: State, message: str = "", **changes: Any) -> Scan:
        with scan_log(self._scans.root / scan_id):
            log.info("Scan %s is %s. %s", scan_id, state, message)
        cleared = {
            "phase": None,
            "stopping": None,
            "held_by": None,
            "resumes_itself": False,
            "asks_user": False,
        }
        self._waiting_since_s.pop(scan_id, None)
        if changes.get("resumes_itself"):
            self._waiting_since_s[scan_id] = real_time_s()
        if state == "paused":
            self._confirmed.discard(scan_id)
        if state not in ("queued", "running", "paused"):
            cleared["seconds_left"] = None
            self._forget(scan_id)
        self.changed.notify_all()
        return self._scans.save(scan_id, **{**cleared, **changes, "state": state, "message": message})

    def _forget(self, scan_id: str) -> None:
        self._confirmed.discard(scan_id)
        self._due_s.pop(scan_id, None)
        self._waiting_since_s.pop(scan_id, None)

    def _hold_queue(self, scan_id: str, message: str) -> None:
        for scan in self._scans.active():
            if scan.state == "queued":
                self._enter(scan.id, "paused", message, held_by=scan_id)

    def _hand_over_hold(self, scan_id: str, fate: str) -> None:
        """When a scan that holds others ends, the first of them holds the rest."""
        held = [scan.id for scan in self._scans.active() if scan.held_by == scan_id]
        if held and fate != "paused":
            message = f"Scan {scan_id} before it was {fate}. Resume if the scanner stands at the right plot."
            self._enter(held[0], "paused", message)
            for other in held[1:]:
                self._enter(other, "paused", f"It waits behind scan {held[0]}. {message}", held_by=held[0])

    def _release(self, scan: Scan) -> Scan:
        for held in self._scans.active():
            if held.held_by == scan.id:
                self._enter(held.id, "queued")
        return self._restore(scan) if scan.measured else self._enter(scan.id, "queued")

    def _restore(self, scan: Scan) -> Scan:
        """Queue the next of a measured scan's series, once only, and hand the scan to the worker."""
        started_s = self._due_s.get(scan.id, time.monotonic())
        if scan.repeat and scan.repeat.count != 1 and all(s.repeat_of != scan.id for s in self._scans.all()):
            left = scan.repeat.model_copy(update={"count": scan.repeat.count and scan.repeat.count - 1})
            try:
                wait_s = started_s + left.every_s - time.monotonic()
                self._create(scan.model_copy(update={"repeat": left}), scan.plan, wait_s, repeat_of=scan.id)
            except OSError as error:
                log.error("The series of scan %s ends here: %s", scan.id, error)
        return self._enter(scan.id, "restoring", processing=True)


def _conflict(scan: Scan, verb: str) -> Conflict:
    now = "being processed" if scan.processing else f"being {scan.stopping}" if scan.stopping else scan.state
    return Conflict(f"Scan {scan.id} is {now}, so it cannot be {verb}.")
