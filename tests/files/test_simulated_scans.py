"""From the simulated rig to an answer."""

import numpy as np
import pytest

from hscube.crop import crop_scene
from hscube.formats import read_cube, write_cube
from scanner.analysis.unusual import unusual_pixels
from scanner.processing.judging import judge
from testkit.rig import BenchRig, compute_reflectance


def test_lesions_stand_out_in_a_10_ms_sweep(tmp_path):
    scan = BenchRig(tmp_path, scene_seed=100).scan(rows=30, cols=40, exposures_ms=[10], mode="sweep")
    scene, cube = crop_scene(30, 40, 100), compute_reflectance(scan)
    found = unusual_pixels(cube).mask
    assert found[scene.lesions].mean() > 0.9
    assert found[~scene.lesions].sum() < 0.01 * (scene.leaves & ~scene.lesions).sum()
    assert judge(cube).good


@pytest.mark.parametrize(
    ("simulation", "asked", "label"),
    [
        ({}, {"exposures_ms": [3000]}, "saturation"),
        ({"light": 0.05}, {"exposures_ms": [10]}, "weak_signal"),
        ({}, {"preview": True}, "good"),
    ],
)
def test_the_verdict_follows_the_conditions(tmp_path, simulation, asked, label):
    scan = BenchRig(tmp_path, **simulation).scan(rows=4, cols=5, **asked)
    assert judge(compute_reflectance(scan)).label == label


def test_exports_one_exposure_and_the_counts_behind_it(tmp_path, hsscan):
    scan = BenchRig(tmp_path).scan(rows=4, cols=5, exposures_ms=[10, 200])
    write_cube(scan / "reflectance.h5", compute_reflectance(scan))

    def exported(name, *options):
        assert hsscan("convert", scan, tmp_path / name, "--range", "550:750", *options).status == 0
        return read_cube(tmp_path / name)

    merged, short = exported("merged.h5"), exported("short.h5", "--exposure", 10)
    assert short.noise.mean() > 4 * merged.noise.mean()
    scene, white = (exported(f"{name}.hdr", "--quantity", name) for name in ("scene", "white"))
    assert white.attrs["units"] == "counts/ms"
    assert np.abs(scene.values / white.values - merged.values).mean() < 0.002
    assert "Indices need reflectance" in hsscan("indices", tmp_path / "scene.hdr").err
    assert "only 10, 200" in hsscan("convert", scan, tmp_path / "x.h5", "--exposure", 50).err
