import json
import re
import signal
import subprocess
import sys

import h5py
import psutil
import pytest

from firmware_sim.controls import Controls
from scanner.cli.main import run
from testkit.daemon import HSSCAN, until
from testkit.evidence import error_from_scene, measured


def hsscan(*arguments):
    return run([str(each) for each in arguments])


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_scan_is_interrupted_resumed_through_faults_and_then_kept_from_harm(tmp_path, capsys):
    out, controls = tmp_path / "plot", Controls(tmp_path / "data")
    controls.change(hold_still=True)
    scan = ["scan", "--simulate", "--data-dir", tmp_path / "data", "--out", out]
    request = ["--rows", "8", "--cols", "10", "--exposures", "10", "--mode", "step", "--plot", "=1+1"]
    command = [*HSSCAN, *map(str, scan), *request, "--realtime"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as first:
        until(lambda: measured(out).done.any())
        first.send_signal(signal.SIGINT)
        assert "with --resume" in first.communicate()[1]
    assert first.returncode == 1
    before = measured(out)
    assert not before.done.all()

    assert hsscan(*scan, *request) == 2
    assert "already holds a scan" in capsys.readouterr().err
    assert hsscan(*scan, "--resume", "--rows", 9) == 2
    assert "rows = 8" in capsys.readouterr().err

    controls.inject("shifted_frame", after_s=3)
    controls.inject("failed_open", after_s=3, times=3)  # as often as it tries before it waits
    assert hsscan(*scan, *request, "--resume") == 0
    printed = capsys.readouterr()
    assert "The scan is good." in printed.out
    assert "80/80" in printed.err
    assert not controls.pending("shifted_frame") and not controls.pending("failed_open")
    assert before.lost_or_changed(out) == 0
    assert error_from_scene(out).mean < 0.02
    assert json.loads((out / "labels.json").read_text())["plot"] == "=1+1"

    files = {path: path.read_bytes() for path in out.iterdir()}
    assert hsscan(*scan, "--resume") == 2
    assert {path: path.read_bytes() for path in out.iterdir()} == files


def test_a_stored_white_serves_a_list_of_points(tmp_path, capsys):
    rig = ["--simulate", "--data-dir", tmp_path / "data"]
    scan = [
        "scan",
        *rig,
        "--white",
        "target",
        "--point",
        "-1,0.5",
        "--point",
        "2,0",
        "--out",
        tmp_path / "two",
    ]
    assert hsscan(*scan) == 1
    assert "white is stored" in capsys.readouterr().err
    assert not (tmp_path / "two").exists()
    assert hsscan("white", *rig) == 0
    assert hsscan(*scan) == 0
    with h5py.File(tmp_path / "two" / "restored.h5") as file:
        assert file["reflectance"].shape[:2] == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--rows 0", "rows"),
        ("--exposures 2", "3.8"),
        ("--exposures 10;50", "commas"),
        ("--exposures nan", "finite"),
        ("--centre 30,0", "prisms reach only"),
        ("--centre 1", "two numbers"),
        ("--preview --pitch 1", "preview"),
        ("--method magic", "hs-dncnn"),
        ("--position 91,0", "latitude"),
        ("--scene no-such-cube.npz", "no-such-cube.npz"),
        ("--resume", "holds no raw.h5"),
        ("--confirm", "--resume"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(tmp_path, capsys, arguments, words):
    assert hsscan("scan", "--simulate", "--out", tmp_path / "out", *arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not list(tmp_path.iterdir())


def test_a_scan_too_large_for_the_memory_is_refused_with_the_size_that_fits(tmp_path, capsys, monkeypatch):
    small = psutil.virtual_memory()._replace(total=2e9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    # With no room on the disk either, a scan that fits the memory is refused too, and none is run.
    (config := tmp_path / "rig.toml").write_text("[service]\nkeep_free_mb = 1_000_000_000\n")

    def refusal(rows):
        grid = ["--rows", rows, "--cols", 100, "--exposures", 200]
        assert hsscan("scan", "--simulate", "--config", config, *grid, "--out", tmp_path / "out") == 2
        return capsys.readouterr().err

    rows = int(re.search(r"GB of memory.* at most ([\d,]+) pixels", refusal(500))[1].replace(",", "")) // 100
    assert "memory" in refusal(rows + 1)
    assert "disk" in refusal(rows)
    assert list(tmp_path.iterdir()) == [config]


def test_a_users_motor_class_that_raises_is_reported_without_a_traceback(tmp_path, capsys):
    (tmp_path / "motors.py").write_text("def Motors(settings, clock):\n    return {}['gear']\n")
    (tmp_path / "rig.toml").write_text("[motors]\ndriver = 'motors.py'\n")
    assert hsscan("scan", "--simulate", "--config", tmp_path / "rig.toml", "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "gear" in line


def test_an_estimate_scans_nothing(tmp_path, capsys):
    assert hsscan("scan", "--simulate", "--estimate", "--exposures", 10, "--out", tmp_path / "out") == 0
    assert "30 x 40 pixels in sweep mode" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
