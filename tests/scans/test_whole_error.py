from dataclasses import replace

import numpy as np
import pytest

import restore
from hscube.bands import bin_bands, trusted_values
from hscube.cube import Cube, Flag
from scanner.analysis import analyse
from scanner.processing.judging import judge
from testkit.rig import compute_reflectance
from testkit.scenes import within

LEAF = Cube(np.tile([0.05, 0.05, 0.5, 0.5], (10, 14, 1)), np.array([400.0, 690, 740, 1000]))


@pytest.mark.parametrize(("mode", "exposure_ms"), [("sweep", 20), ("step", 200)])
def test_bands_of_a_sharp_canopy_are_as_wrong_as_they_state(bench, mode, exposure_ms):
    rig = bench()
    folder = rig.scan(rows=12, cols=16, centre_deg=(5, 2), exposures_ms=[exposure_ms], mode=mode)
    whole = compute_reflectance(folder)
    cube = within(whole, 420, 900)
    bands, truth = (
        bin_bands(each, 10) for each in (cube, replace(cube, values=rig.truth(folder, cube.bands_nm)))
    )
    error = (bands.values - truth.values)[1:-1, 1:-1]
    sigma, detector = bands.noise[1:-1, 1:-1], bands.detector_noise[1:-1, 1:-1]
    assert np.mean(np.abs(error) < 1.96 * detector) < 0.8
    assert 0.9 < np.mean(np.abs(error) < 1.96 * sigma) < 0.995
    assert 0.7 < np.linalg.norm(sigma) / np.linalg.norm(error) < 1.7
    assert judge(whole).good


@pytest.mark.parametrize(("mode", "exposure_ms"), [("sweep", 10), ("step", 50)])
def test_a_glint_is_flagged_and_spoils_neither_its_neighbours_nor_the_plot(bench, mode, exposure_ms):
    scene = replace(LEAF, values=LEAF.values.copy())
    scene.values[[2, 7], [3, 11]] = 6
    folder = bench(scene=scene).scan(rows=10, cols=14, pitch_deg=0.4, exposures_ms=[exposure_ms], mode=mode)
    measured = compute_reflectance(folder)
    for cube in (measured, restore.restore_cube(measured)):
        assert (within(cube, 540, 560).flags[[2, 7], [3, 11]] & Flag.GLINT).all()
        assert bin_bands(within(cube, 450, 690), 40).values.min() > -0.02
        assert np.abs(cube.values[cube.flags == 0] - 0.5).max() <= 1
        analysis = analyse(cube, ["NDVI"])
        assert analysis.valid.mean() > 0.75
        assert analysis.statistics("NDVI").mean == pytest.approx(0.45 / 0.55, abs=0.01)


def test_spikes_of_noise_are_flagged_and_still_count_in_a_mean(bench):
    dark = replace(LEAF, values=LEAF.values * 0 + 0.05)
    cube = within(compute_reflectance(bench(scene=dark).scan(rows=6, cols=8, exposures_ms=[4])), 900, 1000)
    assert cube.values.min() < -3
    assert (
        cube.values[cube.flags == 0].mean() > cube.values.mean() + 0.05
    )  # which is why a mean must not leave them out
    assert cube.values[cube.flags == 0].min() >= -0.5
    assert np.nanmean(trusted_values(bin_bands(cube, 50))) == pytest.approx(cube.values.mean(), abs=0.01)
