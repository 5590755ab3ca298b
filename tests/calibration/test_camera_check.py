"""The review camera's quick check."""

import pytest

from firmware_sim.review_camera import SimulatedCamera
from scanner.devices import DeviceError
from testkit.calibration import WITH_CAMERA, calibrated, checked
from testkit.rig import BenchRig


def test_the_camera_tells_a_mirror_and_later_a_roll_that_is_not_its_own(tmp_path):
    mounting = {"camera_roll_deg": 4, "camera_offset_deg": (0.4, -0.3)}
    bench = BenchRig(tmp_path, WITH_CAMERA, mirrored=True, zero_deg=(2, -1), **mounting)
    assert "mirrored" in checked(bench).message

    result = calibrated(bench)
    assert result.pointing.mirrored and result.mirror_witness == "the camera"
    bench.controls.change(scene_seed=5, panel="absent")
    assert checked(bench).passed

    bench.controls.change(zero_deg=[3, 0])
    found = checked(bench)
    assert found.passed is False and "0.1" in found.message


def test_a_camera_that_was_never_calibrated_is_not_believed_on_roll(tmp_path):
    found = checked(BenchRig(tmp_path, camera_roll_deg=5))
    assert found.passed and "not checked" in found.message


@pytest.mark.parametrize("cover", ["cap", "white"])
def test_a_blank_view_is_neither_a_pass_nor_a_failure(tmp_path, cover):
    assert checked(BenchRig(tmp_path, cover=cover)).passed is None


def test_a_broken_camera_is_named_and_raises_nothing(tmp_path, monkeypatch):
    def no_picture(camera):
        raise DeviceError("The camera sent no picture.")

    monkeypatch.setattr(SimulatedCamera, "capture", no_picture)
    found = checked(BenchRig(tmp_path))
    assert found.passed is None and "no picture" in found.message
