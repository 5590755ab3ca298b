import re
from dataclasses import replace

import numpy as np
import pytest

from hscube.bands import band_mean
from hscube.cube import Cube, Flag
from hscube.errors import InputError
from hscube.regions import Region, mean_spectrum
from scanner.analysis import INDICES, analyse, compute_index
from scanner.analysis.indices import available_indices

NM = np.arange(400.0, 1001)
LEAF = 0.04 + NM / 50_000 + 0.08 * np.exp(-(((NM - 550) / 35) ** 2)) + 0.45 / (1 + np.exp((718 - NM) / 12))


def leaves(rows=2, cols=3, noise=0.01):
    values = np.tile(LEAF, (rows, cols, 1)).astype(np.float32)
    return Cube(values, NM, np.full_like(values, noise), np.zeros(values.shape, np.uint8))


@pytest.mark.parametrize("name", INDICES)
def test_an_index_is_its_stored_formula(name):
    formula = INDICES[name].formula
    bands = {f"R{nm}": LEAF[int(nm) - 400] for nm in re.findall(r"R(\d+)", formula)}
    assert compute_index(leaves(), name, width_nm=1).values == pytest.approx(eval(formula, bands), rel=1e-4)


def test_known_values_on_a_ramp():
    ramp = Cube(NM[None, None] / 1000, NM)
    expected = {"NDVI": 0.08844, "REP": 725, "MCARI": 0, "TCARI": -0.00403, "OSAVI": 0.09252, "SIPI": 2.95833}
    assert {name: compute_index(ramp, name).values.item() for name in expected} == pytest.approx(
        expected, abs=1e-3
    )


def test_a_band_is_the_mean_over_its_width():
    spike = Cube((NM == 672)[None, None] * 1.0, NM)
    assert [band_mean(spike, 670, width).values.item() for width in (2, 10, 20)] == pytest.approx(
        [0, 0.1, 0.05]
    )


def test_flagged_values_are_left_out():
    cube = leaves()
    cube.flags[0, 0], cube.flags[0, 1, 395:405] = Flag.UNSTEADY_LIGHT, Flag.SATURATED
    cube.values[0, 2, 400], cube.flags[0, 2, 400] = 99, Flag.EXTENDED
    ndvi = compute_index(cube, "ndvi").values
    assert np.isnan(ndvi[0, :2]).all()
    assert ndvi[0, 2] == pytest.approx(ndvi[1, 0], abs=1e-4)


@pytest.mark.parametrize("kept", [NM <= 799, (NM < 740) | (NM > 860)])
def test_no_band_stands_in_for_one_that_is_absent(kept):
    cube = leaves().select(bands=kept)
    assert "PRI" in available_indices(cube.bands_nm)
    assert "NDVI" not in available_indices(cube.bands_nm)
    with pytest.raises(InputError, match="NDVI is unavailable"):
        compute_index(cube, "NDVI")


def test_stated_noise_is_the_real_scatter():
    clean = leaves(40, 40)
    noisy = replace(clean, values=np.random.default_rng(0).normal(clean.values, 0.01))
    ndvi = compute_index(noisy, "NDVI")
    assert ndvi.values.std() == pytest.approx(ndvi.noise.mean(), rel=0.06)
    box = mean_spectrum(noisy, Region(0, 9, 0, 9))
    assert (box.values - LEAF).std() == pytest.approx(box.noise.mean(), rel=0.1)
    assert box.spread.mean() == pytest.approx(0.01, rel=0.03)


def test_a_restored_cubes_errors_do_not_average_out():
    restored = replace(leaves(), attrs={"method": "any"})
    assert mean_spectrum(restored, Region.whole(restored)).noise == pytest.approx(0.01)
    assert band_mean(restored, 670, 10).noise == pytest.approx(0.01)


def test_a_mean_spectrum_counts_only_good_values(cube):
    cube.flags[0, 0, :5], cube.flags[..., 30] = Flag.EXTENDED, Flag.NO_WHITE
    good = np.ma.masked_array(cube.values, cube.flags != 0).reshape(20, 31)
    for where in (Region.whole(cube), np.ones((4, 5), bool)):
        found = mean_spectrum(cube, where)
        np.testing.assert_array_equal(found.pixels, good.count(axis=0))
        np.testing.assert_allclose(found.values, good.mean(axis=0).filled(np.nan), rtol=1e-5)
        np.testing.assert_allclose(found.spread, good.std(axis=0).filled(np.nan), rtol=1e-4)


def test_one_wild_pixel_does_not_rule_a_plots_red_edge():
    cube = leaves(5, 5)
    cube.values[0, 0] = 0.2 + 0.1 * (NM > 760) + 1e-6 * NM  # hardly any slope from 700 to 740 nm
    ordinary = compute_index(cube, "REP").values[1, 1]
    assert analyse(cube, ["REP"]).statistics("REP").mean == pytest.approx(ordinary, abs=0.1)
