import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restore
from hscube.crop import crop_scene
from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from restore.defects import repaired
from scanner.cli.main import run
from tests.restore.exposures import crop, exposed, rms

SCENE = crop_scene(32, 40).cube
NM = np.linspace(420, 900, 49)
TRUTH = np.apply_along_axis(lambda spectrum: np.interp(NM, SCENE.bands_nm, spectrum), 2, SCENE.values)
_rng = np.random.default_rng(0)
NOISY = (TRUTH + _rng.normal(0, 0.01, TRUTH.shape)).astype(np.float32)
STRIPES = _rng.normal(0, 0.03, TRUTH.shape[1:]).astype(np.float32)
SOME = _rng.random(TRUTH.shape) < 0.005


def test_stripes_and_stuck_values_are_removed_and_sigma_allows_for_what_is_left():
    restored, sigma = restore.estimate(np.where(SOME, 1, NOISY + STRIPES), NM)
    assert rms(restored - TRUTH) < 0.009
    assert 0.88 < np.mean(np.abs(restored - TRUTH) < 1.96 * sigma) < 0.995


def test_the_command_can_keep_them(tmp_path):
    write_cube(source := tmp_path / "a.h5", Cube((NOISY + STRIPES)[:16, :16], NM))
    errors = []
    for name, options in (("b.h5", []), ("c.h5", ["--keep-defects"])):
        assert run(["restore", str(source), "--out", str(tmp_path / name), *options]) == 0
        errors.append(rms(read_cube(tmp_path / name).values - TRUTH[:16, :16]))
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize(
    "stripes",
    [STRIPES * (np.arange(40) % 10 == 3)[:, None], STRIPES * (NM < 500), STRIPES[:, :1], 0.3 * SOME[0]],
    ids=["some columns", "some bands", "alike in all bands", "single elements"],
)
def test_other_kinds_of_stripe(stripes):
    spoilt = (NOISY + stripes).astype(np.float32)
    assert rms(repaired(spoilt).values - NOISY) < 0.45 * rms(stripes)


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("where", [SOME, SOME[0], SOME[..., :1]], ids=["values", "elements", "pixels"])
def test_what_is_stuck_is_replaced(where, level):
    stuck = np.broadcast_to(where, NOISY.shape)
    spoilt = np.where(stuck, np.float32(level), NOISY)
    values = repaired(spoilt).values
    # A whole pixel has only its neighbours to go by.
    assert rms((values - TRUTH)[stuck]) < (0.1 if where.shape[-1] == 1 else 0.03)
    assert rms((values - NOISY)[~stuck]) < 0.002


@pytest.mark.parametrize("period", [2, 5, 40])
@pytest.mark.parametrize("texture", [0, 0.1])
def test_dead_straight_crop_rows_are_no_stripes(period, texture):
    leaf, soil = 0.05 + 0.45 / (1 + np.exp((715 - NM) / 12)), np.linspace(0.1, 0.3, len(NM))
    shade = np.random.default_rng(1).normal(1, texture, (32, 40, 1))
    rows = shade * np.where(np.arange(40)[:, None] % period == 1, leaf, soil) + NOISY - TRUTH
    rows = rows.astype(np.float32)
    np.testing.assert_allclose(repaired(rows).values, rows, atol=1e-3)
    assert rms(repaired(rows + STRIPES).values - rows) < 0.012


@pytest.mark.parametrize(("side", "width_nm"), [(1, 30), (2, 5), (3, 12)])
def test_a_strong_lesion_among_stuck_values_is_kept(side, width_nm):
    lesion = np.zeros_like(NOISY)
    lesion[9 : 9 + side, 14 : 14 + side] = 0.3 * np.exp(-2.773 * ((NM - 600) / width_nm) ** 2)
    values = repaired(np.where(SOME & (lesion < 1e-3), np.float32(1), NOISY + lesion)).values
    assert np.vdot(values - NOISY, lesion) / np.vdot(lesion, lesion) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("exposure_ms", [2, 200])
def test_a_cube_from_one_spectrometer_is_left_alone(exposure_ms):
    noisy = exposed(crop(), exposure_ms)[0].astype(np.float32)
    assert repaired(noisy).values is noisy


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(8, 32), st.integers(8, 40), st.integers(12, 49)),
    missing=st.sampled_from([0, 0.02, 0.5]),
    scale=st.sampled_from([1e-6, 1, 65535]),
)
@pytest.mark.filterwarnings("error")
def test_gaps_stay_gaps_and_no_repair_makes_a_cube_worse(shape, missing, scale):
    part = tuple(map(slice, shape))
    spoilt = np.where(SOME, np.float32(1), NOISY + STRIPES)[part].copy()
    spoilt[np.random.default_rng(0).random(shape) < missing] = np.nan
    values = repaired(spoilt * np.float32(scale)).values / scale
    np.testing.assert_array_equal(np.isnan(values), np.isnan(spoilt))
    assert rms(values - TRUTH[part]) <= 1.001 * rms(spoilt - TRUTH[part])
