"""Pause, resume and cancel, while a scan runs in real time."""

import json

import h5py
import numpy as np

from firmware_sim.controls import Controls
from testkit.daemon import SMALL, until
from testkit.evidence import measured

LONG = {"rows": 20, "cols": 20}


def test_events_follow_a_scan_through_a_pause_to_its_end(slow):
    scan_id = slow.submit(rows=8, cols=10)

    def events():
        with slow.http.stream("GET", f"/scans/{scan_id}/events") as stream:
            assert stream.headers["Content-Type"].startswith("text/event-stream")
            yield from (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))

    seen = []
    for scan in events():
        if scan["pixels_done"] and not any(earlier["pixels_done"] for earlier in seen):
            slow.tell(scan_id, "pause").raise_for_status()
        seen.append(scan)
    assert seen[-1]["state"] == "paused"
    assert 0 < seen[-1]["pixels_done"] == measured(slow.folder(scan_id)).done.sum() < 80
    assert slow.tell(scan_id, "pause").status_code == 409

    slow.tell(scan_id, "resume").raise_for_status()
    seen += events()
    assert (seen[-1]["state"], seen[-1]["verdict"]["good"]) == ("done", True)
    assert (np.diff([scan["pixels_done"] for scan in seen]) >= 0).all()
    left_s = [scan["seconds_left"] for scan in seen if scan["phase"] == "scanning"]
    assert left_s[-1] < left_s[0]


def test_what_a_cancelled_scan_measured_becomes_reflectance(slow):
    scan_id = slow.submit(**LONG)
    slow.wait_pixels(scan_id, 3)
    assert slow.http.get(f"/scans/{scan_id}/files/raw.h5").status_code == 409
    assert slow.http.delete(f"/scans/{scan_id}").status_code == 409
    slow.tell(scan_id, "cancel").raise_for_status()
    assert slow.tell(scan_id, "cancel").status_code == 409
    slow.wait_state(scan_id, "cancelled")
    assert slow.tell(scan_id, "resume").status_code == 409

    slow.tell(scan_id, "process").raise_for_status()
    scan = slow.wait_for(scan_id, lambda scan: not scan["processing"])
    assert scan["state"] == "cancelled"
    assert "missing_pixels" in [finding["kind"] for finding in scan["verdict"]["findings"]]
    with h5py.File(slow.folder(scan_id) / "reflectance.h5") as file:
        has_value = np.isfinite(file["reflectance"][()]).any(axis=2)
    assert (has_value == measured(slow.folder(scan_id)).done).all()


def test_a_scan_can_be_stopped_while_it_waits_homes_or_takes_its_white(slow):
    slow.child("device process").kill()
    homing, white, waiting = slow.submit(**LONG), slow.submit(**LONG), slow.submit()
    assert slow.tell(waiting, "cancel").json()["state"] == "cancelled"
    slow.wait_state(homing, "running")
    slow.tell(homing, "cancel").raise_for_status()
    slow.wait_state(homing, "cancelled")
    slow.wait_for(white, lambda scan: scan["phase"] not in (None, "connecting"))
    slow.tell(white, "pause").raise_for_status()
    slow.wait_state(white, "paused")
    assert not (slow.folder(waiting) / "raw.h5").exists()
    slow.tell(white, "resume").raise_for_status()
    slow.wait_pixels(white)


def test_a_hanging_read_holds_up_neither_answers_nor_a_cancel(slow):
    controls, scan_id = Controls(slow.data_dir), slow.submit(**LONG)
    slow.wait_pixels(scan_id)
    controls.inject("usb_hang")
    until(lambda: not controls.pending("usb_hang"))
    assert slow.health()["running"] == scan_id
    slow.tell(scan_id, "cancel").raise_for_status()
    assert slow.wait_state(scan_id, "cancelled")["pixels_done"] == measured(slow.folder(scan_id)).done.sum()


def test_the_queue_has_a_limit(slow):
    for _ in range(5):
        slow.submit(**LONG)
    refusal = slow.http.post("/scans", json=SMALL)
    assert refusal.status_code == 429
    assert "5 scans" in refusal.json()["detail"]
