"""The restored cube of whole scans, against the simulator's true scene."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restore
from hscube.bands import bin_bands
from hscube.cube import Cube, Flag
from hscube.formats import read_cube
from restore.solver.sight import Sight, Window, tensor
from scanner.cli.main import run
from scanner.processing import measure, restore_scan
from scanner.store import ScanFolder
from testkit.rig import compute_restored
from testkit.scenes import within

NM = np.array([400.0, 550, 680, 740, 1000])
LEAF, LESION = np.array([0.04, 0.12, 0.04, 0.48, 0.46]), np.array([0.06, 0.3, 0.24, 0.45, 0.44])
OFF_AXIS = {"rows": 14, "cols": 18, "centre_deg": (6, 2)}  # where the bands look most of a pixel apart


def banded_error(rig, folder, cube):
    """Return the error and the stated sigma of 10 nm bands, without the border."""
    cube = within(cube, 420, 900)
    bands, truth = (
        bin_bands(each, 10) for each in (cube, replace(cube, values=rig.truth(folder, cube.bands_nm)))
    )
    return (bands.values - truth.values)[2:-2, 2:-2], bands.noise[2:-2, 2:-2]


@pytest.mark.parametrize(
    ("asked", "least_gain_db"),
    [
        ({"exposures_ms": [10], "mode": "sweep"}, 2.5),
        ({"exposures_ms": [20, 200], "mode": "step"}, 5),
        ({"exposures_ms": [50], "mode": "step", "pitch_deg": 0.05}, 5),
    ],
)
def test_solving_beats_denoising_alone_and_states_its_error(bench, asked, least_gain_db):
    rig = bench()
    folder = rig.scan(**OFF_AXIS, **asked)
    measurement = measure(ScanFolder(folder))
    error, sigma = banded_error(rig, folder, restore_scan(measurement))
    denoised, _ = banded_error(rig, folder, restore.restore_cube(measurement.cube))
    assert 20 * np.log10(np.linalg.norm(denoised) / np.linalg.norm(error)) > least_gain_db
    assert 0.88 < np.mean(np.abs(error) < 1.96 * sigma) < 0.995
    assert 0.7 < np.linalg.norm(sigma) / np.linalg.norm(error) < 1.6


def test_a_lesion_of_two_pixels_keeps_its_contrast_through_the_commands(bench, tmp_path):
    scene = Cube(np.tile(LEAF, (12, 30, 1)), NM)
    scene.values[5, 25:27] = LESION
    rig = bench(scene=scene)
    folder = rig.scan(rows=12, cols=30, exposures_ms=[10])
    assert run(["process", str(folder)]) == 0
    assert run(["restore", str(folder), "--out", str(tmp_path / "again.h5")]) == 0
    cube, again = (within(read_cube(each), 500, 700) for each in (folder, tmp_path / "again.h5"))
    true, kept = (
        values[5, 25:27].mean() - values[1:4].mean()
        for values in (rig.truth(folder, cube.bands_nm), cube.values)
    )
    assert 0.85 < kept / true < 1.1
    np.testing.assert_allclose(again.values, cube.values, atol=0.003)


def test_glints_do_not_ring(bench):
    scene = Cube(np.tile(LEAF, (12, 16, 1)), NM)
    scene.values[[3, 8], [4, 11]] = 6
    cube = compute_restored(bench(scene=scene).scan(rows=12, cols=16, exposures_ms=[10]))
    assert (within(cube, 540, 560).flags[[3, 8], [4, 11]] & Flag.GLINT).all()
    assert bin_bands(within(cube, 450, 690), 20).values.min() > 0


@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 1000), beam=st.floats(0, 1.6), frames=st.integers(1, 40))
def test_the_forward_model_has_its_adjoint_and_sees_a_plain_scene_as_it_is(seed, beam, frames):
    rng, window = np.random.default_rng(seed), Window((20.0, -5.0), (9, 12))
    paths = rng.uniform((23, -2), (26, 4), (frames, 1, 2)) + rng.uniform(-0.5, 0.5, (frames, 3, 2))
    values = rng.standard_normal((frames, 2), np.float32)
    sight = Sight.of(
        restore.Frames(values, values, paths, np.array([1.02, 0.98]), np.array([beam, 1]), 1, 1), window
    )
    scene = tensor(window.coefficients(rng.standard_normal((2, 18, 24), np.float32)))
    forward, back = (sight(scene) * tensor(values)).sum(), (scene * sight.adjoint(tensor(values))).sum()
    assert float(forward) == pytest.approx(float(back), abs=1e-3)
    plain = tensor(window.coefficients(np.full((2, 18, 24), 0.4)))
    np.testing.assert_allclose(sight(plain).numpy(), 0.4, atol=1e-4)
