"""The states of the scans, and every way from one to another."""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from hscube.errors import InputError
from scanner.models import (
    Change,
    Conflict,
    Estimate,
    Labels,
    NotFound,
    Progress,
    ReferenceKind,
    RestorationFailed,
    ScanOrder,
    ScanRecord,
    ScanSettings,
    Series,
    Step,
    Stop,
    disk_advice,
)
from scanner.service.advice import fitted_advice
from scanner.service.catalogue import COPIED_IN_UNFINISHED, RESUME_IF_THERE, Catalogue
from scanner.service.logs import scan_log
from scanner.service.outage import MAX_OUTAGE_S, TOO_LONG, real_time_s

STOP_WAIT_S = 1.0  # about two pixels: long enough for the answer to show the new state as a rule

_PROCESSING_FAILED = "Processing failed:"
_MET_BY: dict[Step | None, tuple[ReferenceKind, ...]] = {
    "hand_white": ("hand",),
    "target_white": ("target", "hand", "panel"),  # such a scan uses the newest white of any kind
}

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

    def add(self, order: ScanOrder, admit: Callable[[], Estimate], key: str | None = None) -> ScanRecord:
        """Queue a scan that `admit` allows, unless `key` shows that this is a retry."""
        digest = key and hashlib.sha256(order.model_dump_json().encode()).hexdigest()
        with self.changed:
            earlier = key and next((scan for scan in self._scans.all() if scan.idempotency_key == key), None)
            if not earlier:
                return self._create(order, order.repeat, admit(), key=key, digest=digest)
            if earlier.order_digest != digest:
                raise InputError(
                    f"This Idempotency-Key belongs to scan {earlier.id}, which asked for something else."
                )
            return earlier

    def stop(self, scan_id: str, state: Stop, hold_queue: bool = False) -> ScanRecord:
        """Pause or cancel. A running scan takes the state once its file is closed.

        With `hold_queue`, here and in `resume`, the next scan waits for a resume of its own.
        """
        with self.changed:
            scan = self._scans[scan_id]
            already = scan.state == state and not (scan.held_by or scan.resumes_itself)
            if not scan.unfinished or scan.stopping == "cancelled" or already:
                raise _conflict(scan, state)
            if hold_queue:
                self._hold_next(scan)
            if scan.state != "running":
                stopped = self._enter(scan, Change(state, holds_queue=scan.holds_queue and state == "paused"))
                if state == "cancelled":
                    self._hand_over_hold(scan_id, state)
                return stopped
            self._scans.save(scan.asked_to_stop(state))
            self.changed.wait_for(lambda: not self._scans[scan_id].stopping, STOP_WAIT_S)
            return self._scans[scan_id]

    def resume(self, scan_id: str, hold_queue: bool = False) -> ScanRecord:
        with self.changed:
            scan = self._scans[scan_id]
            if "paused" not in (scan.state, scan.stopping):
                raise _conflict(scan, "resumed")
            if hold_queue:
                self._hold_next(scan)
            if scan.stopping:
                return self._scans.save(scan.asked_to_stop(None))
            if scan.asks_user:
                self._confirmed.add(scan_id)
            return self._release(scan)

    def ask_to_process(self, scan_id: str, method: str | None, overwrite: bool) -> ScanRecord:
        with self.changed:
            scan = self._scans[scan_id]
            if not scan.at_rest:
                raise _conflict(scan, "processed")
            if not scan.pixels_done:
                raise Conflict(f"Scan {scan_id} has no measured pixel.")
            if scan.state == "done" and not overwrite and self._scans.folder(scan_id).results().is_whole:
                raise Conflict(f'Scan {scan_id} has its results. Send "overwrite": true to replace them.')
            if method:
                self._methods[scan_id] = method
            self.changed.notify_all()
            return self._scans.save(scan.with_worker(processing=True))

    def relabel(self, scan_id: str, changes: Labels) -> ScanRecord:
        """Change the labels that are set in `changes`."""
        with self.changed:
            scan = self._scans[scan_id]
            return self._scans.save(scan.with_labels(self._scans.folder(scan_id).relabel(changes, scan)))

    def delete(self, scan_id: str) -> None:
        with self.changed:
            scan = self._scans[scan_id]
            if not scan.at_rest:
                raise _conflict(scan, "deleted")
            self._scans.trash(scan_id)
            self._forget(scan_id)
            self._hand_over_hold(scan_id, "deleted")
            log.info("Scan %s was moved to the trash.", scan_id)

    def first_waiting(self) -> str | None:
        """Return the scan to see to first. Moving on to the next plot comes after any work at this one."""
        waiting = [scan for scan in self._scans.active() if scan.waits_for_user]
        return min(waiting, key=lambda scan: scan.need == "next_plot").id if waiting else None

    def follow_folders(self) -> None:
        """List the scans that were copied into the data folder, and drop those that were moved out."""
        new, gone = self._scans.changed_folders()
        if not (new or gone):
            return
        with self.changed:
            for scan in self._scans.take_in(new):
                if scan.unfinished and not self._scans.is_inferred(scan.id):  # its record is another daemon's
                    counted = scan.counted(self._scans.pixels_on_disk(scan.id), scan.measured)
                    self._enter(counted, Change("paused", COPIED_IN_UNFINISHED))
            for scan in self._scans.all():
                if scan.id in gone and scan.at_rest:
                    self._scans.forget(scan.id)
                    self._forget(scan.id)
                    self._hand_over_hold(scan.id, "moved away")

    def follow_results(self) -> None:
        """Call a scan done that stopped short here, but has since been finished on the command line."""
        for scan in self._scans.all():
            stopped_short = scan.state == ("failed" if scan.measured else "paused")
            if stopped_short and scan.at_rest and self._scans.is_finished_on_disk(scan):
                with self.changed:
                    if scan in self._scans.all():
                        self._enter(scan.counted(scan.pixels_total, measured=True), Change("done"))
                        self._hand_over_hold(scan.id, "finished elsewhere")

    # What the rig's thread does.

    def start_next(self) -> tuple[ScanRecord, bool] | None:
        """Return the oldest scan that is due, now running, and whether the user has just resumed it."""
        with self.changed:
            now_s = time.monotonic()
            for scan in self._scans.active():
                if scan.state == "queued" and not scan.processing and self._due_s.get(scan.id, 0) <= now_s:
                    confirmed = scan.id in self._confirmed
                    self._confirmed.discard(scan.id)
                    self._due_s[scan.id] = now_s  # the next of its series counts from here
                    running = Change("running", need=scan.need)
                    return self._enter(scan.with_worker(processing=False), running), confirmed
            return None

    def advance(self, scan_id: str, progress: Progress) -> None:
        with self.changed:
            self._scans.keep_in_memory(self._scans[scan_id].advanced(progress))

    def finish(self, scan_id: str, change: Change, pixels_on_disk: int) -> None:
        """End a run in the state that the rig reached, unless the user has asked for another meanwhile."""
        with self.changed:
            scan = self._scans[scan_id].counted(pixels_on_disk, measured=change.state == "restoring")
            if change.state == "failed":
                self._fail(scan, change.message)
            elif scan.stopping:
                self._enter(scan, Change(scan.stopping))
            elif change.state == "restoring":
                self._restore(scan)
            elif change.state == "paused":
                self._pause_queue(scan, change)
            else:
                self._enter(scan, change)

    def note_shutdown(self, scan_id: str) -> None:
        with self.changed:
            self._scans.save(self._scans[scan_id].interrupted("The scanner's program was shut down"))

    def reference_stored(self, kind: ReferenceKind) -> None:
        """Tell the scans that asked for such a white what is left to do.

        They no longer ask anything, so a resume cannot count as consent to a white that has gone stale since.
        """
        with self.changed:
            for scan in self._scans.active():
                if scan.state == "paused" and kind in _MET_BY.get(scan.need, ()):
                    in_front = kind != "panel"
                    message = f"The white is stored. {'Take it away, then' if in_front else 'Now'} resume."
                    need: Step | None = "white_away" if in_front else None
                    self._enter(scan, Change("paused", message, holds_queue=scan.holds_queue, need=need))

    def review_waiting(self, connected: bool, fault: str) -> None:
        """Go on with the scans that wait for the devices, unless they have waited too long."""
        with self.changed:
            for scan_id, since_s in list(self._waiting_since_s.items()):
                if real_time_s() - since_s > MAX_OUTAGE_S:
                    self._pause_queue(self._scans[scan_id], Change("paused", f"{fault} {TOO_LONG}".strip()))
                elif connected:
                    self._release(self._scans[scan_id])

    def hold_after_outage(self) -> None:
        """Let nothing start by itself: the scanner may stand at another plot by now."""
        with self.changed:
            for scan in self._scans.active():
                if scan.resumes_itself or self._scans[scan.id].state == "queued":
                    self._pause_queue(scan, Change("paused", TOO_LONG))

    # What the worker's thread does.

    def next_for_worker(self) -> tuple[ScanRecord, str | None] | None:
        """Return the scan whose turn it is, and the method asked for. Cubes come before comparisons."""
        waiting = [scan for scan in self._scans.active() if scan.processing or scan.comparing]
        scan = min(waiting, key=lambda scan: not scan.processing, default=None)
        return (scan, self._methods.get(scan.id)) if scan else None

    def processed(self, scan_id: str) -> None:
        with self.changed:
            scan = self._end_processing(scan_id)
            scan = scan.with_worker(processing=False, comparing=scan.has_several_exposures)
            if scan.measured and scan.state in ("restoring", "failed", "done"):
                self._enter(scan, Change("done"))
            else:
                self._scans.save(scan)

    def processing_failed(self, scan_id: str, error: Exception) -> None:
        with self.changed:
            scan = self._end_processing(scan_id).with_worker(processing=False)
            if scan.state != "restoring":
                reason = fitted_advice(str(error), scan.unfinished)
                self._scans.save(scan.with_message(f"{scan.message} {_PROCESSING_FAILED} {reason}".strip()))
            elif isinstance(error, OSError):
                self._enter(scan, Change("paused", f"{disk_advice(error)} Then resume."))
            elif isinstance(error, RestorationFailed):
                advice = "The measured cube and its verdict are ready, so there is no need to scan again."
                self._enter(scan, Change("failed", f"{error} {advice}"))
            else:
                self._enter(scan, Change("failed", f"The frames are safe, but processing failed: {error}"))

    def compared(self, scan_id: str) -> None:
        with self.changed, suppress(NotFound):  # it may have been deleted meanwhile
            scan = self._scans[scan_id]
            self._scans.save(scan.with_worker(processing=scan.processing))

    # What a restart does.

    def recover(self, outage_was_short: bool) -> None:
        with self.changed:
            for scan in self._scans.active():
                if scan.state == "running":
                    with scan_log(self._scans.folder(scan.id)):
                        log.warning("The daemon ended during scan %s without stopping it: a crash.", scan.id)
                    counted = scan.counted(self._scans.pixels_on_disk(scan.id), measured=False)
                    noted = counted.interrupted("A crash or a power cut ended the scanner's program")
                    scan = self._enter(noted, Change(scan.stopping or "queued"))
                if scan.state == "queued" and scan.due_at and scan.repeat:
                    wait_s = (scan.due_at - datetime.now(UTC)).total_seconds()
                    self._due_s[scan.id] = time.monotonic() + min(wait_s, scan.repeat.every_s)
                if scan.resumes_itself:
                    self._waiting_since_s[scan.id] = real_time_s()
            if not outage_was_short:
                self.hold_after_outage()

    def _end_processing(self, scan_id: str) -> ScanRecord:
        """Return the scan without what an earlier attempt to process it has added to its message."""
        self._methods.pop(scan_id, None)
        self.changed.notify_all()
        scan = self._scans[scan_id]
        return scan.with_message(scan.message.partition(_PROCESSING_FAILED)[0].strip())

    def _create(
        self,
        settings: ScanSettings,
        series: Series | None,
        plan: Estimate,
        wait_s: float = 0,
        repeat_of: str | None = None,
        key: str | None = None,
        digest: str | None = None,
    ) -> ScanRecord:
        now = datetime.now(UTC)
        scan = ScanRecord(
            **{name: getattr(settings, name) for name in ScanSettings.model_fields},
            id=f"{now.astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            number=self._scans.next_number,
            created_at=now,
            repeat=series,
            repeat_of=repeat_of,
            due_at=now + timedelta(seconds=wait_s) if wait_s > 0 else None,
            plan=plan,
            pixels_total=plan.pixels_total,
            seconds_left=plan.expected_s,
            idempotency_key=key,
            order_digest=digest,
        )
        if holder := next((each for each in self._scans.active() if each.holds_queue), None):
            scan = scan.entered(_waiting_behind(holder))
        self._scans.add(scan)
        if wait_s > 0:
            self._due_s[scan.id] = time.monotonic() + wait_s
        self.changed.notify_all()
        return scan

    def _enter(self, scan: ScanRecord, change: Change) -> ScanRecord:
        with scan_log(self._scans.folder(scan.id)):
            log.info("Scan %s is %s. %s", scan.id, change.state, change.message)
        scan = scan.entered(change)
        scan = scan.with_message(fitted_advice(scan.message, scan.unfinished))
        self._waiting_since_s.pop(scan.id, None)
        if scan.resumes_itself:
            self._waiting_since_s[scan.id] = real_time_s()
        if scan.state == "paused":
            self._confirmed.discard(scan.id)
        if not scan.unfinished:
            self._forget(scan.id)
        self.changed.notify_all()
        return self._scans.save(scan)

    def _forget(self, scan_id: str) -> None:
        self._confirmed.discard(scan_id)
        self._due_s.pop(scan_id, None)
        self._waiting_since_s.pop(scan_id, None)

    def _pause_queue(self, scan: ScanRecord, pause: Change) -> None:
        """Pause a scan, and behind it all that are queued or are posted before it goes on."""
        holder = self._enter(scan, pause._replace(holds_queue=True))
        for other in self._scans.active():
            if other.state == "queued":
                self._enter(other, _waiting_behind(holder))

    def _hand_over_hold(self, scan_id: str, fate: str) -> None:
        """When a scan that holds others ends, the first of them holds the rest."""
        held = [scan for scan in self._scans.active() if scan.held_by == scan_id]
        self._hold(held, f"The scan before it was {fate}. {RESUME_IF_THERE}")

    def _hold_next(self, scan: ScanRecord) -> None:
        others = (other for other in self._scans.active() if other.id != scan.id)
        behind = [other for other in others if other.state == "queued" or other.held_by == scan.id]
        self._hold(behind, "Aim the scanner at this plot, then resume.")

    def _hold(self, scans: list[ScanRecord], message: str) -> None:
        """Let the first of these wait until the scanner stands at its plot, and the rest behind it."""
        if scans:
            holder = self._enter(scans[0], Change("paused", message, holds_queue=True, need="next_plot"))
            for other in scans[1:]:
                self._enter(other, _waiting_behind(holder))

    def _release(self, scan: ScanRecord) -> ScanRecord:
        for held in self._scans.active():
            if held.held_by == scan.id:
                self._enter(held, Change("queued"))
        if scan.measured:
            return self._restore(scan)
        # Every other step is over by the resume, but a closing white must be held until it has been read.
        return self._enter(scan, Change("queued", need=scan.need if scan.need == "closing_white" else None))

    def _restore(self, scan: ScanRecord) -> ScanRecord:
        """Hand a measured scan to the worker, once the next of its series is queued."""
        try:
            self._continue_series(scan)
        except OSError as error:
            message = f"The next scan of its series could not be queued. {disk_advice(error)} Then resume."
            return self._enter(scan, Change("paused", message))
        return self._enter(scan, Change("restoring"))

    def _fail(self, scan: ScanRecord, message: str) -> None:
        """One failure does not end a series. Two in a row do, as every later scan would fail too."""
        if scan.series_goes_on and scan.stopping != "cancelled":
            if any(
                each.id == scan.repeat_of and each.state == "failed" and not each.measured
                for each in self._scans.all()
            ):
                message += " Its series ends here, because the scan before it failed too."
            else:
                try:
                    self._continue_series(scan)
                    message += " Its series goes on."
                except OSError as error:
                    message += f" Its series ends here. {disk_advice(error)}"
        self._enter(scan, Change("failed", message))

    def _continue_series(self, scan: ScanRecord) -> None:
        series, is_continued = scan.repeat, any(each.repeat_of == scan.id for each in self._scans.all())
        if series and scan.series_goes_on and not is_continued:
            left = Series(every_s=series.every_s, count=series.count and series.count - 1)
            wait_s = self._due_s.get(scan.id, time.monotonic()) + series.every_s - time.monotonic()
            self._create(scan, left, scan.plan, wait_s, repeat_of=scan.id)


def _waiting_behind(holder: ScanRecord) -> Change:
    """The holder's advice is not repeated: followed on this scan, it would start it at the wrong moment."""
    return Change("paused", f"It waits behind scan {holder.id}. See to that one first.", held_by=holder.id)


def _conflict(scan: ScanRecord, verb: str) -> Conflict:
    now = "being processed" if scan.processing else f"being {scan.stopping}" if scan.stopping else scan.state
    return Conflict(f"Scan {scan.id} is {now}, so it cannot be {verb}.")
