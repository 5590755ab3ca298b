import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restore
from hscube.cube import Cube, Flag
from hscube.errors import InputError
from restore.weights import shipped_file
from tests.restore.exposures import NM, crop, exposed, gain_db, rms


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    shape=st.tuples(
        st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 2, 3, 7, 8, 19, 31, 97, 257, 700])
    ),
    method=st.sampled_from(restore.METHODS),
    content=st.sampled_from(["noisy", "constant", "zero", "clipped"]),
    scale=st.sampled_from([1e-6, 1, 65535]),
    missing=st.sampled_from([0, 0.02, 0.6, 1]),
    noise_std=st.sampled_from([None, 0, 0.05]),
    seed=st.integers(0, 9),
)
@pytest.mark.filterwarnings("error")
def test_any_cube_gives_numbers_exactly_where_it_had_them(
    shape, method, content, scale, missing, noise_std, seed
):
    rng = np.random.default_rng(seed)
    nm = 400 + np.cumsum(rng.uniform(0.05, 1, shape[2]) ** 3) * 1500 / shape[2]
    noisy = rng.random((*shape[:2], 1)) * np.linspace(0.2, 1, shape[2]) + rng.normal(0, 0.05, shape)
    cube = (
        scale
        * {"noisy": noisy, "constant": 0 * noisy + 0.5, "zero": 0 * noisy, "clipped": noisy.clip(0, 0.4)}[
            content
        ]
    )
    cube[rng.random(shape) < missing] = rng.choice([np.nan, np.inf])
    given_cube = cube.copy()
    restored, sigma = restore.estimate(cube, nm, noise_std and scale * noise_std, method)
    known = np.isfinite(cube)
    np.testing.assert_array_equal(cube, given_cube)
    np.testing.assert_array_equal(np.isfinite(restored), known)
    np.testing.assert_array_equal(sigma > 0, known)
    assert np.all(np.abs(restored - cube)[known] < 0.6 * scale)


@pytest.mark.parametrize("shape", [(1, 1), (1, 20), (20, 1), (3, 3)])
def test_a_few_pixels_are_restored_too(shape):
    part = np.s_[: shape[0], : shape[1]]
    noisy, truth = exposed(crop())[0][part], crop()[part]
    assert gain_db(restore.denoise(noisy, NM), noisy, truth) > 12


def test_unevenly_spaced_bands():
    bands = np.unique(np.random.default_rng(0).integers(len(NM), size=500))
    bands = bands[(bands < 600) | (bands > 900)]
    noisy, truth = exposed(crop())[0][..., bands], crop()[..., bands]
    assert gain_db(restore.denoise(noisy, NM[bands]), noisy, truth) > 16


@pytest.mark.parametrize("with_map", [False, True])
def test_gaps_do_not_disturb_the_values_around_them(with_map):
    truth = crop()
    noisy, std = exposed(truth)
    whole = restore.denoise(noisy, NM)
    noisy[18:], noisy[4:7, 5:9], noisy[..., 900:930] = np.nan, np.nan, np.nan
    noisy[truth > np.percentile(truth, 98)] = np.nan  # saturated
    noisy[np.random.default_rng(0).random(noisy.shape) < 0.01] = np.nan
    restored, _ = restore.estimate(noisy, NM, np.where(np.isnan(noisy), np.nan, std) if with_map else None)
    assert rms(restored - truth) < 1.2 * rms((whole - truth)[np.isfinite(noisy)])


def test_a_cube_keeps_its_flags_and_says_how_it_was_restored():
    noisy, std = exposed(crop(8, 8))
    flags = np.zeros(noisy.shape, np.uint8)
    flags[2, 3, 100:200], flags[5] = Flag.SATURATED, Flag.UNSTEADY_LIGHT
    restored = restore.restore_cube(Cube(noisy, NM, std, flags, {"site": "north"}), "default")
    np.testing.assert_array_equal(restored.flags, flags)
    np.testing.assert_array_equal(np.isnan(restored.values), flags == Flag.SATURATED)
    assert np.nanmean(restored.noise) < 0.2 * std.mean()
    assert restored.attrs["site"] == "north"
    assert restored.attrs["method"] == restore.DEFAULT_METHOD
    assert len(restored.attrs["weights_sha256"]) == 64


def test_both_methods_are_scored_against_the_long_exposure():
    short, long = (Cube(exposed(crop(), ms, ms)[0][..., 400:700], NM[400:700]) for ms in (10, 200))
    short.values[20:], long.values[3, 4, :50], long.values[..., 7] = np.nan, np.nan, np.nan
    scores = json.loads(json.dumps(restore.compare_exposures(short, long), allow_nan=False))
    assert scores["raw"]["psnr_db"] + 8 < scores["hs-dncnn"]["psnr_db"] < scores["default"]["psnr_db"]
    assert scores["raw"]["ssim"] < scores["default"]["ssim"] <= 1
    assert scores["raw"]["nsad"] > 2 * scores["default"]["nsad"]
    assert restore.compare_exposures(short.select(slice(2)), long.select(slice(2)))["raw"]["ssim"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((4, 3)), [1, 2, 3]), "rows, columns and bands"),
        ((np.ones((2, 2, 3)), [500, 600]), "3 bands but 2 wavelengths"),
        ((np.ones((2, 2, 3)), [500, 700, 600]), "increase"),
        ((np.ones((2, 2, 3)), [500, 600, 700], [1, 1]), "does not fit"),
        ((np.ones((2, 2, 3)), [500, 600, 700], -1), "0 or more"),
        ((np.ones((2, 2, 3)), [500, 600, 700], None, "bm4d"), "hs-dncnn"),
        ((np.ones((1, 1, 20_000)), np.arange(20_000)), "limit"),
        (("leaf", [500]), "numbers"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        restore.estimate(*arguments)


def test_a_weights_file_is_matched_to_its_method(tmp_path):
    assert [restore.check_weights(shipped_file(each)) for each in restore.METHODS] == list(restore.METHODS)
    with pytest.raises(InputError, match="does not hold weights for the method hs-dncnn"):
        restore.denoise(np.ones((1, 1, 1)), [500], "hs-dncnn", shipped_file(restore.DEFAULT_METHOD))
    (tmp_path / "cut.safetensors").write_bytes(shipped_file("hs-dncnn").read_bytes()[:5000])
    with pytest.raises(InputError, match="does not hold weights"):
        restore.check_weights(tmp_path / "cut.safetensors")


def test_shipped_weights_stay_under_10_mb():
    assert sum(shipped_file(each).stat().st_size for each in restore.METHODS) < 10e6


def test_naming_the_methods_loads_nothing_heavy():
    code = "import sys, restore; restore.method_named('default'); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
