"""Slips that must cost no data and give no wrong value."""

import shutil

import numpy as np
import pytest

from hscube.formats import read_cube
from scanner.cli.main import run
from scanner.models import Config
from scanner.models.config import ProcessingConfig
from testkit.rig import BenchRig

HALF = "nm,reflectance\n300,0.5\n700,0.5\n1100,0.5\n"


@pytest.fixture(scope="module")
def processed(tmp_path_factory):
    folder = BenchRig(tmp_path_factory.mktemp("rig")).scan(rows=3, cols=4, exposures_ms=[50])
    assert run(["process", str(folder)]) == 0
    return folder


@pytest.fixture
def scan(processed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(processed, tmp_path / "scan")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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
    ],
)
def test_a_slip_is_refused_and_changes_nothing(scan, line):
    before = contents(scan)
    assert run(line.split()) == 2
    assert contents(scan) == before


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
