"""The queue's rules, with the test playing the rig and the worker."""

import errno
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hscube.errors import InputError
from scanner.models import (
    HOLD_THE_WHITE,
    TAKE_THE_WHITE_AWAY,
    Change,
    Conflict,
    Estimate,
    Progress,
    ScanOrder,
)
from scanner.service import scan_queue
from scanner.service.catalogue import Catalogue
from scanner.service.scan_queue import ScanQueue

PLAN = Estimate(rows=2, cols=2, pitch_deg=0.2, mode="step", pixels_total=4, expected_s=1, disk_bytes=1)
ENDINGS = {
    "measured": Change("restoring"),
    "stopped": Change("queued"),
    "asks": Change("paused", "Hold the white in front.", asks_user=True),
    "closing white": Change("paused", "Hold the white, then resume.", asks_user=True, need="closing_white"),
    "no white": Change("paused", "No white is stored.", asks_user=True, need="hand_white"),
    "full disk": Change("paused", "The disk is full."),
    "unplugged": Change("paused", "No spectrometer.", resumes_itself=True),
    "failed": Change("failed", "No white."),
}


class Bench:
    def __init__(self, data_dir):
        self.data_dir = data_dir
        self.restart()

    def restart(self, outage_was_short=True):
        self.scans = Catalogue(self.data_dir)
        self.queue = ScanQueue(self.scans)
        self.queue.recover(outage_was_short)

    def add(self, key=None, **order):
        return self.queue.add(ScanOrder(**order), lambda: PLAN, key).id

    def end(self, scan_id, ending):
        self.queue.finish(scan_id, ENDINGS[ending], 4 if ending == "measured" else 0)

    def run(self, ending):
        """Play the next scan, and return whether the rig was told that the user had confirmed."""
        scan, confirmed = self.queue.start_next()
        self.end(scan.id, ending)
        return confirmed

    def states(self):
        return [scan.state for scan in self.scans.all()]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(scan_queue, "STOP_WAIT_S", 0)
    return Bench(tmp_path)


@pytest.mark.parametrize(("ending", "confirms"), [("asks", True), ("full disk", False), ("unplugged", False)])
def test_only_a_resume_after_a_question_confirms_and_only_once(bench, ending, confirms):
    scan = bench.add()
    assert not bench.run(ending)
    bench.queue.resume(scan)
    assert bench.run("stopped") == confirms
    assert not bench.run("measured")


def test_a_confirmation_does_not_outlast_another_pause(bench):
    scan = bench.add()
    bench.run("asks")
    bench.queue.resume(scan)
    bench.queue.stop(scan, "paused")
    bench.queue.resume(scan)
    assert not bench.run("measured")


def test_cancelling_the_scan_that_holds_the_queue_starts_nothing(bench):
    first, second, _ = bench.add(), bench.add(), bench.add()
    bench.run("asks")
    bench.queue.stop(first, "cancelled")
    assert bench.states() == ["cancelled", "paused", "paused"]
    bench.queue.resume(second)
    assert bench.states() == ["cancelled", "queued", "queued"]


def test_a_held_scan_does_not_repeat_the_advice_of_the_one_before(bench):
    first, second = bench.add(), bench.add()
    bench.run("closing white")
    held = bench.scans[second]
    assert (first in held.message, "white" in held.message, held.need) == (True, False, None)


def test_a_closing_white_is_needed_until_it_is_read_and_can_hold_the_next_plot(bench):
    first, second, third = bench.add(), bench.add(), bench.add()
    bench.run("closing white")
    bench.queue.resume(first, hold_queue=True)
    running, confirmed = bench.queue.start_next()
    assert (running.need, confirmed) == ("closing_white", True)
    for phase, need in ((HOLD_THE_WHITE, "closing_white"), (TAKE_THE_WHITE_AWAY, None)):
        bench.queue.advance(first, Progress(phase, 4, 0, None, 10))
        assert bench.scans[first].need == need
    bench.end(first, "measured")
    bench.restart()
    assert [scan.need for scan in bench.scans.all()] == [None, "next_plot", None]
    assert (bench.scans[third].held_by, bench.queue.start_next()) == (second, None)
    bench.queue.resume(second)
    assert not bench.run("measured"), "starting a plot consents to nothing"


@pytest.mark.parametrize("state", ["paused", "cancelled"])
@pytest.mark.parametrize(("hold_queue", "next_state"), [(True, "paused"), (False, "queued")])
def test_a_stop_holds_the_next_scan_only_if_asked_to(bench, state, hold_queue, next_state):
    first, _ = bench.add(), bench.add()
    bench.queue.start_next()
    bench.queue.stop(first, state, hold_queue)
    bench.end(first, "stopped")
    assert bench.states() == [state, next_state]


def test_work_at_this_plot_is_asked_for_before_the_move_to_the_next(bench):
    older, newer = bench.add(), bench.add()
    bench.queue.stop(newer, "paused", hold_queue=True)
    assert bench.queue.first_waiting() == older
    bench.queue.resume(newer)
    bench.run("closing white")
    assert bench.queue.first_waiting() == newer


def test_only_the_white_that_was_asked_for_ends_the_question(bench):
    first, _ = bench.add(), bench.add()
    bench.run("no white")
    bench.queue.reference_stored("panel")
    assert bench.scans[first].need == "hand_white"
    bench.queue.reference_stored("hand")
    assert (bench.scans[first].need, bench.states()) == ("white_away", ["paused", "paused"])
    bench.queue.resume(first)
    assert not bench.run("measured"), "the new white may have gone stale since, and nobody was told"


def test_crashes_are_noted_but_cannot_grow_a_record_without_end(bench):
    scan = bench.add()
    for _ in range(12):
        bench.queue.start_next()
        bench.restart()
    assert ["crash" in note for note in bench.scans[scan].interruptions] == [True] * 10


def test_advice_fits_the_state_and_names_no_command_that_a_daemon_refuses(bench):
    advice = "No dark. Take one (`hsscan white --kind dark`), then resume."
    for state, shown in {
        "failed": "No dark. Scan again.",
        "paused": "No dark. Take one (Take white on the page), then resume.",
    }.items():
        scan = bench.add()
        bench.queue.start_next()
        bench.queue.finish(scan, Change(state, advice), 0)
        assert bench.scans[scan].message == shown


def test_a_held_scan_that_the_user_paused_stays_paused(bench):
    first, second = bench.add(), bench.add()
    bench.run("asks")
    bench.queue.stop(second, "paused")
    bench.queue.resume(first)
    assert bench.states() == ["queued", "paused"]


@pytest.mark.parametrize(("away_s", "state"), [(599, "queued"), (601, "paused")])
def test_devices_that_were_away_for_ten_minutes_need_the_user(bench, monkeypatch, away_s, state):
    bench.add(), bench.add()
    monkeypatch.setattr(scan_queue, "real_time_s", lambda: 1000.0)
    bench.run("unplugged")
    monkeypatch.setattr(scan_queue, "real_time_s", lambda: 1000.0 + away_s)
    bench.queue.review_waiting(connected=True, fault="")
    assert bench.states() == [state, state]


def test_a_pause_at_the_last_pixel_resumes_into_restoration(bench):
    scan = bench.add()
    bench.queue.start_next()
    bench.queue.stop(scan, "paused")
    bench.end(scan, "measured")
    assert bench.states() == ["paused"]
    assert bench.queue.resume(scan).state == "restoring"


def test_a_full_disk_in_processing_pauses_and_does_not_fork_a_series(bench):
    scan = bench.add(repeat={"every_s": 3600})
    bench.run("measured")
    bench.queue.processing_failed(scan, OSError(errno.ENOSPC, "No space left on device"))
    assert "disk is full" in bench.scans[scan].message
    bench.queue.resume(scan)
    assert bench.states() == ["restoring", "queued"]
    bench.restart()
    assert bench.queue.start_next() is None, "the next of the series is not due for an hour"


def test_a_key_outlives_a_restart_and_belongs_to_one_request(bench):
    scan = bench.add("key", plot="A1")
    bench.restart()
    assert bench.add("key", plot="A1") == scan
    with pytest.raises(InputError, match="something else"):
        bench.add("key", plot="A2")


def test_a_damaged_record_hides_no_other_scan(bench):
    damaged, sound = bench.add(), bench.add()
    (bench.scans.root / damaged / "scan.json").write_text('{"id": ')
    bench.restart()
    assert {scan.id for scan in bench.scans.all()} == {damaged, sound}
    assert (bench.scans[damaged].state, bench.scans[sound].state) == ("failed", "queued")
    assert "scan.json cannot be read" in bench.scans[damaged].message


class AnyOrder(RuleBasedStateMachine):
    """Users, the rig, the worker and restarts, in any order."""

    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self._patch = pytest.MonkeyPatch()
        self._patch.setattr(scan_queue, "STOP_WAIT_S", 0)
        self._patch.setattr("os.fsync", lambda descriptor: None)
        self.bench, self.running, self.cancelled = Bench(Path(self._folder.name)), None, set()

    def teardown(self):
        self._patch.undo()
        self._folder.cleanup()

    @rule()
    def add(self):
        self.bench.add()

    @precondition(lambda self: self.bench.scans.all())
    @rule(
        pick=st.integers(0, 5),
        action=st.sampled_from(["paused", "cancelled", "resume", "process", "delete"]),
        hold_queue=st.booleans(),
    )
    def act(self, pick, action, hold_queue):
        scans, queue = self.bench.scans.all(), self.bench.queue
        scan_id = scans[pick % len(scans)].id
        try:
            if action in ("paused", "cancelled"):
                queue.stop(scan_id, action, hold_queue)
            elif action == "process":
                queue.ask_to_process(scan_id, None, overwrite=True)
            elif action == "resume":
                queue.resume(scan_id, hold_queue)
            else:
                queue.delete(scan_id)
        except Conflict:
            assert self.bench.scans.all() == scans
        else:
            self.cancelled |= {scan_id} if action == "cancelled" else set()

    @rule(ending=st.sampled_from(list(ENDINGS)))
    def turn_the_rig(self, ending):
        if self.running:
            self.bench.end(self.running, ending)
            self.running = None
        elif started := self.bench.queue.start_next():
            self.running = started[0].id
            assert self.running not in self.cancelled

    @rule()
    def turn_the_worker(self):
        if waiting := self.bench.queue.next_for_worker():
            queue = self.bench.queue
            (queue.processed if waiting[0].processing else queue.compared)(waiting[0].id)

    @rule(short=st.booleans())
    def restart(self, short):
        before = [scan.id for scan in self.bench.scans.all()]
        self.bench.restart(short)
        self.running = None
        assert [scan.id for scan in self.bench.scans.all()] == before
        assert short or self.bench.queue.start_next() is None

    @invariant()
    def no_scan_is_stranded_or_wrongly_done(self):
        for scan in self.bench.scans.all():
            assert (scan.state == "running") == (scan.id == self.running)
            assert scan.state != "restoring" or scan.processing
            assert scan.state != "done" or (scan.measured and scan.id not in self.cancelled)
            assert not scan.held_by or self.bench.scans[scan.held_by].state == "paused"


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=40, stateful_step_count=40, deadline=None, derandomize=True)


def test_labels_edited_by_hand_outlive_a_change_over_rest(daemon):
    scan_id = daemon.submit(plot="old")
    daemon.wait_done(scan_id)
    (daemon.folder(scan_id) / "labels.json").write_text('{"plot": "by hand", "site": 12}')
    assert daemon.scan(scan_id)["site"] == "12"
    assert [scan["id"] for scan in daemon.http.get("/scans?q=by+hand").json()] == [scan_id]
    scan = daemon.http.patch(f"/scans/{scan_id}", json={"crop": "wheat"}).json()
    assert (scan["plot"], scan["crop"]) == ("by hand", "wheat")


def test_a_scan_posted_behind_a_held_queue_waits_also_after_a_restart(bench):
    first = bench.add()
    bench.run("asks")
    bench.restart()
    second = bench.add()
    assert (bench.scans[second].held_by, bench.queue.start_next()) == (first, None)
    bench.queue.resume(first)
    assert bench.states() == ["queued", "queued"]


def test_a_scan_that_the_user_paused_holds_no_other(bench):
    bench.queue.stop(bench.add(), "paused")
    bench.add()
    assert bench.states() == ["paused", "queued"]


def test_a_series_outlives_one_failure_and_says_why_it_ends_at_the_second(bench, monkeypatch):
    bench.add(repeat={"every_s": 1})
    now_s = iter(range(10**6, 10**7, 10))
    monkeypatch.setattr(scan_queue.time, "monotonic", lambda: next(now_s))
    for ending in ("failed", "measured", "failed", "failed"):
        bench.run(ending)
    assert bench.states() == ["failed", "restoring", "failed", "failed"]
    assert ["goes on" in scan.message for scan in bench.scans.all()] == [True, False, True, False]
    assert "series ends here" in bench.scans.all()[-1].message


def test_cubes_come_before_comparisons_and_a_scan_is_done_before_its_own(bench):
    first, second = bench.add(exposures_ms=[10, 50]), bench.add()
    bench.run("measured"), bench.run("measured")
    bench.queue.processed(first)
    assert (bench.scans[first].state, bench.scans[first].comparing) == ("done", True)
    assert bench.queue.next_for_worker()[0].id == second


def test_a_scan_from_another_daemons_queue_neither_starts_nor_holds_this_one(bench, tmp_path):
    other = Bench(tmp_path / "other")
    other.add(), other.run("asks"), other.add()
    shutil.copytree(other.scans.root, bench.scans.root, dirs_exist_ok=True)
    bench.queue.follow_folders()
    own = bench.add()
    assert bench.states() == ["paused", "paused", "queued"]
    assert bench.queue.start_next()[0].id == own
