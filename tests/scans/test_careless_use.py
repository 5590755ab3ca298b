"""Slips that must cost no data and give no wrong value."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import restore
from hscube.formats import read_cube, write_cube
from scanner.cli.main import run
from scanner.models import Config, Labels
from scanner.models.config import ProcessingConfig
from scanner.store import ScanFolder
from testkit.rig import BenchRig

HALF = "nm,reflectance\n300,0.5\n700,0.5\n1100,0.5\n"


@pytest.fixture(scope="module")
def processed(tmp_path_factory):
    folder = BenchRig(tmp_path_factory.mktemp("rig")).scan(
        rows=3,
        cols=4,
        exposures_ms=[50],
        plot="A1",
        name="Beet",
        site="Gilat",
        position={"latitude": 31.3, "longitude": 34.7},
    )
    assert run(["process", str(folder)]) == 0
    return folder


@pytest.fixture
def scan(processed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(processed, tmp_path / "scan")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "convert scan scan/reflectance.h5 --overwrite",
        "indices scan --out scan/restored.h5 --overwrite",
        "cassi design --train scan --method random --shots 1 --out scan/raw.h5 --overwrite",
        "convert scan x.npz --scale nan",
        "convert scan x.npz --scale 100 --exposure 50",
        "convert scan scan/labels.json/x.npz",
        "process scan/raw.h5",
        "restore other --out scan/restored.h5 --overwrite",
        "convert other scan/Reflectance.h5",
        "convert other scan/panel/table.csv",
        "convert other panel/restored.h5 --overwrite",
        "convert other link.h5 --overwrite",
        "convert cube.npz cube.npz --overwrite",
        "convert bare.hdr bare.hdr --overwrite",
        "convert cube.npz bare.hdr --overwrite",
        "convert pair.img pair.hdr --overwrite",
        "indices cube.npz --out scan/raw.h5 --overwrite",
        "cassi design --train . --method random --shots 1 --out cube.npz --overwrite",
        "cassi reconstruct cube.npz --design best-1 --noise 0 --out cube.npz --overwrite",
    ],
)
def test_a_slip_is_refused_and_changes_nothing(scan, line, capsys):
    shutil.copytree(scan, "other"), shutil.copytree(scan, "panel")
    Path("link.h5").symlink_to(scan / "restored.h5")
    for name in ("cube.npz", "bare.hdr", "pair.hdr"):
        write_cube(name, read_cube(scan))
    Path("bare.img").rename("bare")  # ENVI data needs no extension
    before = contents(scan.parent)
    assert run(line.split()) == 2
    assert contents(scan.parent) == before
    assert "--overwrite" not in line or re.search("never replaced|for its data", capsys.readouterr().err)


def test_an_empty_id_does_not_mean_the_running_scan(capsys):
    assert run(["cancel", ""]) == 2
    assert "id is empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        "processing.range_nm = [0.4, 1.0]",
        "processing.range_nm = [1500, 2500]",
        "processing.method = 'magic'",
        "processing.weights = 'infrared.csv'",
        "panel.calibration_file = 'infrared.csv'",
        "panel.calibration_file = '~panel.csv'",
    ],
)
def test_a_bad_config_is_refused_before_the_scan(tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "infrared.csv").write_text("1500,0.98\n2000,0.97\n2500,0.95\n")
    (tmp_path / "rig.toml").write_text(setting)
    assert run(["scan", "--simulate", "--config", "rig.toml", "--out", "scan"]) == 2
    assert not (tmp_path / "scan/raw.h5").exists()


def test_lost_weights_cost_no_result(bench, tmp_path):
    rig = bench(Config(processing=ProcessingConfig(weights=tmp_path / "gone.safetensors")))
    folder = rig.scan(rows=2, cols=2, exposures_ms=[50])
    assert run(["process", str(folder), "--method", "default"]) == 0
    before = contents(folder)
    assert run(["process", str(folder), "--overwrite"]) == 2
    assert contents(folder) == before


def test_a_panel_file_given_later_holds_for_everything_after(scan):
    (scan.parent / "half.csv").write_text(HALF)
    assert run(["convert", "scan", "own.npz", "--exposure", "50"]) == 0
    assert run(["process", "scan", "--panel", "half.csv", "--overwrite"]) == 0
    (scan.parent / "half.csv").unlink()
    assert run(["process", "scan", "--overwrite"]) == 0
    assert run(["convert", "scan", "half.npz", "--exposure", "50"]) == 0
    own, half, again = (
        np.nanmean(read_cube(each).values) for each in ("own.npz", "half.npz", "scan/reflectance.h5")
    )
    assert half == pytest.approx(own / 2)
    assert again == pytest.approx(half, rel=1e-3)  # the stored cube is rounded


def test_a_white_from_other_light_is_a_finding_and_no_basis_for_single_exposures(scan, bench, capsys):
    dimmer = bench(light=0.6).scan(rows=1, cols=1, exposures_ms=[50])
    assert run(["process", "scan", "--white", str(dimmer), "--overwrite"]) == 0
    assert "The light changed by 40%" in capsys.readouterr().out
    assert run(["convert", "scan", "one.npz", "--exposure", "50"]) == 2


def test_the_last_panel_file_given_holds_whatever_the_files_times_say(scan):
    for name in ("old.csv", "new.csv"):
        Path(name).write_text(HALF)
        assert run(["process", "scan", "--panel", name, "--overwrite"]) == 0
    shutil.copy("old.csv", scan / "panel")  # as from an earlier zip, unpacked over it
    shutil.unpack_archive(shutil.make_archive("day", "zip", scan), "unzipped")
    os.utime("unzipped/panel/new.csv", (0, 0))
    assert run(["process", "unzipped", "--overwrite"]) == 0
    assert read_cube("unzipped").attrs["panel_calibration"] == "new.csv"


@pytest.mark.parametrize("line", ["process scan --overwrite", "convert scan cube.hdr --overwrite"])
def test_a_killed_command_leaves_the_old_results_and_the_next_run_clears_its_leftovers(scan, line):
    assert run(["convert", "scan", "cube.hdr"]) == 0
    before = contents(scan.parent)
    killed_before_its_first_sync = (
        "import os; os.fsync = lambda _: os._exit(9); import scanner.cli.main as m; m.main()"
    )
    assert subprocess.run([sys.executable, "-c", killed_before_its_first_sync, *line.split()]).returncode == 9
    after = contents(scan.parent)
    assert before.items() <= after.items()
    assert sum(path.name.startswith(".partial-") for path in after) == 2
    assert run(line.split()) == 0
    assert contents(scan.parent).keys() == before.keys()


def test_a_restored_cube_from_another_run_is_never_taken_for_the_current_one(scan):
    earlier = (scan / "restored.h5").read_bytes()
    assert run(["process", "scan", "--overwrite"]) == 0
    (scan / "restored.h5").write_bytes(earlier)  # as a crash between the two renames would leave it
    assert not read_cube(scan).is_restored
    assert run(["convert", "scan/restored.h5", "x.npz"]) == 2
    assert run(["process", "scan"]) == 0
    assert read_cube(scan).is_restored


def test_a_restoration_that_fails_leaves_earlier_results_alone(scan, monkeypatch, capsys):
    before = contents(scan)
    monkeypatch.setattr(restore, "restore_cube", lambda *given: 1 / 0, raising=False)
    assert run(["process", "scan", "--overwrite"]) == 1
    assert "Restoration failed" in capsys.readouterr().err
    assert contents(scan) == before


@pytest.mark.parametrize(
    "line",
    [f"convert scan out.{suffix}" for suffix in ("h5", "hdr", "npz", "mat", "tif")]
    + [
        "convert scan/reflectance.h5 out.h5",
        "convert scan out.h5 --exposure 50",
        "restore scan --out out.h5",
    ],
)
def test_the_labels_and_the_id_travel_with_a_cube(scan, line, capsys):
    ScanFolder(scan).relabel(Labels(plot="B2", notes="rust"))
    assert run(line.split()) == 0
    (out,) = (word for word in line.split() if word.startswith("out."))
    attrs = read_cube(out).attrs
    assert [attrs[name] for name in ("scan_id", "plot", "name", "site")] == ["scan", "B2", "Beet", "Gilat"]
    capsys.readouterr()
    assert run(["table", out, "--index", "NDVI"]) == 0
    assert '"Beet","B2","Gilat","","","rust",31.3,34.7' in capsys.readouterr().out


def test_no_scan_holds_up_the_table_and_each_problem_is_named(scan, capsys):
    (shutil.copytree(scan, "bad-labels") / Path("labels.json")).write_bytes('{"plot": "é"}'.encode("cp1252"))
    (shutil.copytree(scan, "bad-cube") / Path("restored.h5")).write_bytes(b"")
    assert run(["table", ".", "--region", "0,0", "--region", "9,9"]) == 0
    printed = capsys.readouterr()
    rows = {(row["scan"], row["region"][:6]): row for row in csv.DictReader(printed.out.splitlines())}
    assert rows["bad-labels", "rows 0"]["NDVI"] == rows["scan", "rows 0"]["NDVI"] != ""
    assert "UTF-8" in rows["bad-labels", "rows 0"]["problem"]
    assert (rows["bad-cube", ""]["plot"], rows["bad-cube", ""]["verdict"]) == ("A1", "unreadable")
    assert "must lie within" in rows["scan", "rows 9"]["problem"]
    assert all(words in printed.err for words in ("UTF-8", "is damaged", "must lie within"))
