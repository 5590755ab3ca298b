import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

import restore
from hscube.crop import crop_scene
from hscube.light import detected_sun
from tests.restore.exposures import NM, crop, exposed, gain_db, rms


def kept_share(feature, noisy):
    change = restore.denoise(noisy + feature, NM) - restore.denoise(noisy, NM)
    return np.vdot(change, feature) / np.vdot(feature, feature)


def test_a_restored_10_ms_cube_is_cleaner_than_a_raw_200_ms_one():
    truth = crop()
    restored = restore.denoise(exposed(truth)[0], NM)
    # The shipped weights give 0.51. The first estimates alone, with an untrained network, give 0.56.
    assert rms(restored - truth) < 0.53 * rms(exposed(truth, 200)[0] - truth)


def test_hs_dncnn_gains_more_than_the_band_smoother_that_it_starts_as():
    truth = crop()
    noisy = exposed(truth)[0]
    # The shipped weights gain 14.6 dB, and the untrained network 12.5 dB.
    assert gain_db(restore.denoise(noisy, NM, method="hs-dncnn"), noisy, truth) > 13.5


@pytest.mark.parametrize("method", restore.METHODS)
@pytest.mark.parametrize("exposure_ms", [260, 100_000])
@pytest.mark.parametrize("bands", [np.s_[:400], np.s_[::64]], ids=["fine", "coarse"])
def test_a_clean_cube_gets_no_worse(method, exposure_ms, bands):
    truth = crop()[..., bands]
    noisy = exposed(crop(), exposure_ms)[0][..., bands]
    assert gain_db(restore.denoise(noisy, NM[bands], method), noisy, truth) > -1e-3  # 0, but for rounding


@pytest.mark.parametrize("method", restore.METHODS)
@pytest.mark.parametrize("bands", [np.s_[:400], np.s_[::64]], ids=["fine", "coarse"])
def test_a_cube_without_noise_comes_back_as_it_was(method, bands):
    truth = crop()[..., bands]
    assert np.abs(restore.denoise(truth, NM[bands], method) - truth).max() < 1e-3


@pytest.mark.parametrize(("side", "width_nm", "centre_nm"), [(1, 30, 560), (2, 12, 690), (3, 3, 610)])
def test_a_plain_lesion_is_kept(side, width_nm, centre_nm):
    noisy, std = exposed(crop())
    lesion = np.zeros_like(noisy)
    lesion[9 : 9 + side, 14 : 14 + side] = np.exp(-2.773 * ((NM - centre_nm) / width_nm) ** 2)
    assert kept_share(20 * lesion / np.linalg.norm(lesion / std), noisy) == pytest.approx(1, abs=0.15)


def test_fluorescence_in_the_oxygen_line_survives_though_no_pixel_shows_it():
    noisy, std = exposed(crop())
    patch = crop_scene(24, 32).leaves
    patch[:, 16:] = False
    ends = np.array([755, 772])
    depth = np.maximum(np.interp(NM, ends, detected_sun(ends)) / detected_sun(NM) - 1, 0) * (
        abs(NM - 763) < 8
    )
    glow = 0.02 * patch[..., None] * crop() * depth
    assert np.linalg.norm(glow / std, axis=2).max() < 1.5
    assert kept_share(glow, noisy) > 0.7


def test_a_sharp_line_that_every_pixel_shares_is_kept():
    line = 1 - 0.1 * np.exp(-2.773 * ((NM - 589) / 1.0) ** 2)
    truth = (crop() * line).astype(np.float32)
    restored = restore.denoise(exposed(truth)[0], NM)
    band = np.searchsorted(NM, 589)
    depth = 1 - restored[..., band].mean() / crop()[..., band].mean()
    assert depth == pytest.approx(1 - line[band], abs=0.02)


@pytest.mark.parametrize("exposure_ms", [2, 10, 200])
def test_the_95_percent_interval_holds_the_truth(exposure_ms):
    restored, sigma = restore.estimate(exposed(crop(), exposure_ms)[0], NM)
    assert 0.90 < np.mean(np.abs(restored - crop()) < 1.96 * sigma) < 0.99


def test_hs_dncnn_states_its_error_to_within_a_half():
    restored, sigma = restore.estimate(exposed(crop())[0][..., 500:800], NM[500:800], method="hs-dncnn")
    assert rms((restored - crop()[..., 500:800]) / sigma) == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize("error", [0.8, 1.25])
def test_a_noise_map_that_is_somewhat_wrong_costs_nothing(error):
    truth = crop()
    noisy, std = exposed(truth)
    right, wrong = (
        gain_db(restore.estimate(noisy, NM, each)[0], noisy, truth) for each in (std, error * std)
    )
    assert wrong > right - 0.1


def test_resampled_noise_is_not_taken_for_signal():
    truth = gaussian_filter(crop(), (1, 1, 0))
    noise = exposed(truth)[0] - truth
    noise[::2] = shift(noise[::2], (0, 0.5, 0), order=1, mode="mirror")  # every other row is less noisy
    assert gain_db(restore.denoise(truth + noise, NM), truth + noise, truth) > 20


def test_pixels_taken_under_a_cloud_get_a_wider_interval():
    truth = crop()
    noisy = exposed(truth)[0]
    noisy[10] = exposed(truth, 2)[0][10]
    restored, sigma = restore.estimate(noisy, NM)
    assert sigma[10].mean() > 1.5 * sigma[3].mean()
    assert gain_db(restored[10], noisy[10], truth[10]) > 15


def test_tiles_leave_no_seam():
    truth = np.tile(crop()[:12, :, ::40], (1, 12, 1))
    noisy = truth + np.random.default_rng(0).normal(0, 0.03, truth.shape)
    by_column = np.sqrt(np.mean((restore.denoise(noisy, NM[::40]) - truth) ** 2, axis=(0, 2)))
    assert by_column.max() < 0.015
