"""The daemon, the commands and the table all read a scan's results from its folder."""

import csv
import io
import os
import shutil

from scanner.cli.main import run
from testkit.daemon import SMALL, Daemon, until
from testkit.rig import BenchRig


def table_of(daemon, words):
    return list(csv.DictReader(io.StringIO(daemon.http.get("/table.csv", params={"q": words}).text)))


def test_a_running_scan_is_not_processed_and_its_earlier_cubes_lapse(slow, tmp_path, capsys):
    scan_id = slow.submit(rows=20, cols=20)
    folder, cube = str(slow.folder(scan_id)), f"/scans/{scan_id}/files/restored.h5"
    slow.wait_pixels(scan_id, 3)
    assert run(["process", folder]) == 2
    assert "Another hsscan is scanning" in capsys.readouterr().err
    assert slow.http.get(cube).status_code == 404

    slow.tell(scan_id, "pause").raise_for_status()
    pixels = slow.wait_state(scan_id, "paused")["pixels_done"]
    slow.tell(scan_id, "process").raise_for_status()
    assert slow.wait_for(scan_id, lambda scan: not scan["processing"])["verdict"]
    assert slow.http.get(cube).is_success
    slow.tell(scan_id, "resume").raise_for_status()
    slow.wait_pixels(scan_id, pixels + 1)
    slow.tell(scan_id, "cancel").raise_for_status()
    scan = slow.wait_state(scan_id, "cancelled")
    assert (scan["verdict"], "restored.h5" in scan["files"]) == (None, False)
    assert slow.http.get(cube).status_code == 409
    for path in (folder, f"{folder}/restored.h5"):
        assert run(["convert", path, str(tmp_path / "cube.npz")]) == 2
        assert "resumed after it was processed" in capsys.readouterr().err
    assert run(["process", folder]) == 0
    assert slow.http.get(cube).is_success


def test_processing_on_the_command_line_changes_the_one_verdict(daemon, tmp_path):
    scan_id = daemon.wait_done(daemon.submit(plot="one-verdict"))["id"]
    assert daemon.scan(scan_id)["verdict"]["good"]
    other = BenchRig(tmp_path, clock_jump_s=86_400).scan(rows=1, cols=1, exposures_ms=[10])
    assert run(["process", str(daemon.folder(scan_id)), "--white", str(other), "--overwrite"]) == 0
    (row,) = table_of(daemon, "one-verdict")
    kinds = [finding["kind"] for finding in daemon.scan(scan_id)["verdict"]["findings"]]
    assert "stale_white" in kinds
    assert row["verdict"].split() == kinds


def test_scans_with_lost_records_or_from_the_command_line_are_listed_with_their_problems(daemon, tmp_path):
    source = daemon.folder(daemon.wait_done(daemon.submit(plot="copied"))["id"])
    by_command = BenchRig(tmp_path).scan(rows=2, cols=3, exposures_ms=[10], plot="copied")
    for name, spoilt in {
        "no-record": "scan.json",
        "no-labels": "labels.json",
        "no-cube": "restored.h5",
    }.items():
        (shutil.copytree(source, tmp_path / name) / spoilt).write_text("")
        (tmp_path / name).rename(daemon.folder(name))
    shutil.copytree(by_command, daemon.folder("unprocessed"))
    assert run(["process", str(by_command)]) == 0
    shutil.copytree(by_command, daemon.folder("by-command"))

    scans = {scan["id"]: scan for scan in daemon.http.get("/scans?q=copied").json()}
    for name, state, words in (
        ("no-record", "done", "scan.json cannot be read"),
        ("no-labels", "done", "labels.json cannot be read"),
        ("no-cube", "done", "restored.h5 is damaged"),
        ("unprocessed", "failed", "Process it"),
        ("by-command", "done", ""),
    ):
        assert (scans[name]["state"], words in scans[name]["message"]) == (state, True)
    assert (scans["by-command"]["pixels_done"], scans["by-command"]["verdict"]["good"]) == (6, True)
    problems = {row["scan"]: bool(row["problem"]) for row in table_of(daemon, "copied")}
    assert problems == {
        source.name: False,
        "no-record": False,
        "no-labels": True,
        "no-cube": True,
        "by-command": False,
    }

    assert daemon.http.patch("/scans/no-labels", json={"crop": "okra"}).json()["message"] == ""
    assert len(list(daemon.folder("no-labels").glob("labels-damaged-*.json"))) == 1
    for name in ("unprocessed", "no-cube"):
        daemon.tell(name, "process").raise_for_status()
        scan = daemon.wait_for(name, lambda scan: not scan["processing"])
        assert (scan["state"], scan["message"], "restored.h5" in scan["files"]) == ("done", "", True)
    daemon.folder("by-command").rename(tmp_path / "taken-away")
    assert len(daemon.http.get("/scans?q=copied").json()) == len(scans) - 1


def test_without_torch_a_scan_gets_its_reflectance_its_verdict_and_a_message(tmp_path, monkeypatch):
    torches = {"no libtorch": "raise ImportError('no libtorch')", "died 3 times": "import os; os._exit(3)"}
    (tmp_path / "torch.py").write_text(torches["no libtorch"])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Daemon(tmp_path / "data") as daemon:
        for words, torch in torches.items():
            (tmp_path / "torch.py").write_text(torch)  # a worker that failed is replaced for the next scan
            scan = daemon.wait_state(daemon.submit(), "failed")
            assert (scan["verdict"]["good"], "reflectance.h5" in scan["files"]) == (True, True)
            assert words in scan["message"]
            assert daemon.http.get(f"/scans/{scan['id']}/pictures/NDVI").is_success
            assert (daemon.health()["status"], daemon.health()["worker"]) == ("degraded", "down")

        assert run(["process", str(daemon.folder(scan["id"]))]) == 0  # this process has its torch
        until(lambda: daemon.scan(scan["id"])["state"] == "done")
        assert daemon.http.delete(f"/scans/{scan['id']}").status_code == 204


def test_a_data_folder_that_is_moved_degrades_the_health_and_takes_no_scan(daemon):
    scans, away = daemon.http.get("/scans").json(), daemon.data_dir.with_name("moved")
    daemon.data_dir.rename(away)
    try:
        health = until(lambda: (health := daemon.health())["status"] == "degraded" and health)
        assert "has been moved" in health["message"]
        assert daemon.http.post("/scans", json=SMALL).status_code == 409
        assert daemon.http.post("/white").status_code == 409
        assert len(daemon.http.get("/scans").json()) == len(scans)
    finally:
        away.rename(daemon.data_dir)
    until(lambda: daemon.health()["status"] == "ok")
