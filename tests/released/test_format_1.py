"""Data that release 0.1.0 stored opens, whole.

The data folder is a simulated rig's, 2 degrees out of true and then calibrated, with a dark, a flat field and
three scans: `finished`, processed again with the panel files old.csv and then new.csv; `outdated`, paused,
processed, resumed and paused again; and `paused`, a sweep. They saw format-1-scene.npz, that release's
built-in crop, through a ray.
"""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from firmware_sim.controls import Controls
from hscube.formats import read_cube
from scanner.cli.main import run
from scanner.processing.frames import calibrate_frames
from scanner.processing.radiometry import Radiometry
from testkit.daemon import Daemon
from testkit.evidence import measured
from testkit.rig import compute_reflectance, raw_of


def unpack(name, folder):
    zipfile.ZipFile(Path(__file__).with_name(name)).extractall(folder)


def assert_alike(again, stored):
    assert (np.isnan(again.values) == np.isnan(stored.values)).all()
    assert np.nanmax(np.abs(again.values - stored.values) / stored.noise) < 0.25


@pytest.mark.parametrize("scan", ["step", "sweep"])
def test_a_scan_opens_and_is_processed_again_with_raw_untouched(tmp_path, scan):
    unpack("format-1-scans.zip", tmp_path)
    folder = tmp_path / scan
    stored, raw = read_cube(folder / "reflectance.h5"), (folder / "raw.h5").read_bytes()
    assert read_cube(folder).is_restored
    assert read_cube(folder).values.shape == stored.values.shape
    assert run(["process", str(folder)]) == 2
    assert run(["process", str(folder), "--overwrite"]) == 0
    assert_alike(read_cube(folder / "reflectance.h5"), stored)
    assert (folder / "raw.h5").read_bytes() == raw


def test_a_swept_frame_gets_its_path_and_a_blanked_one_is_left_out(tmp_path):
    unpack("format-1-scans.zip", tmp_path)
    raw = raw_of(tmp_path / "sweep")
    frames = calibrate_frames(Radiometry(raw, np.empty(0)), raw.scene[raw.scene["row"] == 0])
    from_end_to_next_start = np.linalg.norm(frames.path_deg[1:, 0] - frames.path_deg[:-1, 2], axis=1)
    assert (
        np.median(from_end_to_next_start / np.linalg.norm(np.diff(frames.path_deg[:, 1], axis=0), axis=1))
        < 0.1
    )

    with h5py.File(raw.path, "r+", locking=False) as file:
        file["frames/counts"][raw.whites["slot"][1], 900:] = 0
    cube = compute_reflectance(tmp_path / "sweep")
    assert cube.attrs["damaged_frames"] == 1
    stored = read_cube(tmp_path / "sweep/reflectance.h5")
    assert np.nanmax(np.abs(cube.values - stored.values) / stored.noise) < 1


def test_a_data_folder_lists_resumes_and_is_processed_again(tmp_path):
    unpack("format-1-data-folder.zip", tmp_path)
    calibration = json.loads((tmp_path / "references/rig.json").read_text())["pointing"]
    Controls(tmp_path).change(scene=Path(__file__).with_name("format-1-scene.npz"), beam_deg=0)
    with Daemon(tmp_path) as daemon:
        paused, outdated, finished = daemon.http.get("/scans").json()
        assert [scan["name"] for scan in (paused, outdated, finished)] == ["paused", "outdated", "finished"]
        assert (finished["state"], finished["plot"], finished["verdict"]["good"]) == ("done", "A1", True)
        assert finished["comparison"]["default"]["psnr_db"] > finished["comparison"]["raw"]["psnr_db"]
        assert daemon.http.get(f"/scans/{finished['id']}/pictures/NDVI").is_success
        assert daemon.http.get(f"/scans/{paused['id']}/live.png").is_success
        assert daemon.http.get(f"/scans/{outdated['id']}/files/restored.h5").status_code == 409
        assert daemon.health()["last_white"]["kind"] == "target"

        stored = read_cube(daemon.folder(finished["id"]) / "reflectance.h5")
        daemon.http.post(f"/scans/{finished['id']}/process", json={"overwrite": True}).raise_for_status()
        again = daemon.wait_for(finished["id"], lambda scan: not scan["processing"])
        assert again["provenance"]["panel_calibration"] == "new.csv"
        assert_alike(read_cube(daemon.folder(finished["id"]) / "reflectance.h5"), stored)

        for scan in (outdated, paused):
            before = measured(daemon.folder(scan["id"]))
            assert 0 < before.done.sum() == scan["pixels_done"] < 48
            daemon.tell(scan["id"], "resume").raise_for_status()
            done = daemon.wait_done(scan["id"])
            assert (done["pixels_done"], done["verdict"]["good"]) == (48, True)
            assert before.lost_or_changed(daemon.folder(scan["id"])) == 0

        new = daemon.wait_done(daemon.submit(mode="sweep"))
        assert new["provenance"]["flat_field"] and new["provenance"]["stored_dark"]
        pointing = raw_of(daemon.folder(new["id"])).header.pointing.model_dump(mode="json")
        assert pointing == calibration | {"beam_deg": []}, "0.1.0 measured no beam"
