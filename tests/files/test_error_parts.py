from dataclasses import replace

import h5py
import numpy as np
import pytest
import xarray

import restore
from hscube.bands import band_mean, bin_bands
from hscube.cube import Cube, Flag
from hscube.error_parts import DetectorError, ErrorParts, LocalError, SharedError, coarse_bands
from hscube.errors import InputError
from hscube.formats import hdf5, read_cube, write_cube
from hscube.plausibility import flag_implausible
from hscube.regions import Region, mean_spectrum
from hscube.uncertainty import with_local_error
from scanner.analysis import analyse

NM = np.arange(660.0, 810, 0.5)
LEAF = np.interp(NM, [690, 740], [0.06, 0.5]).astype(np.float32)
COARSE = coarse_bands(NM)
CORRELATION = np.exp(-np.abs(np.subtract.outer(np.arange(15), np.arange(15))) / 30)


def described(rows=6, cols=8, local=0.004):
    """Return leaves without any error, but with a description of one."""
    shape = (rows, cols, 15)
    ramp = np.linspace(0.5, 1.5, rows * cols * 15, dtype=np.float32).reshape(shape)
    error = ErrorParts(
        COARSE,
        DetectorError(ramp, np.where(np.abs(NM - 761) < 2, 0.03, 0.01).astype(np.float32)),
        LocalError(local * ramp[::-1], CORRELATION, CORRELATION),
        SharedError(np.full(len(NM), 0.004), np.full((1, len(NM)), 0.001), NM[None] / 2e6),
    )
    values = np.tile(LEAF, (rows, cols, 1))
    return Cube(values, NM, error.whole_sigma(values), np.zeros(values.shape, np.uint16), error=error)


def drawn(cube, seed):
    """Return the cube with one draw of the error that it describes."""
    rng, error = np.random.default_rng(seed), cube.error
    local = rng.standard_normal(error.local.sigma.shape) @ np.linalg.cholesky(CORRELATION).T
    gain = 1 + rng.normal(0, error.shared.white) + rng.normal() * error.shared.gains[0]
    values = cube.values * gain + rng.normal() * error.shared.offsets[0]
    values += rng.normal(0, cube.detector_noise) + local[..., COARSE] * error.local_sigma()
    return replace(cube, values=values.astype(np.float32))


@pytest.fixture(scope="module")
def draws():
    return [drawn(described(), seed) for seed in range(150)]


def test_a_band_scatters_as_it_states(draws):
    bands = [band_mean(cube, 765, 30) for cube in draws]
    scatter = np.std([band.values for band in bands], axis=0)
    assert np.mean(scatter / bands[0].noise) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("region", [Region(2, 2, 3, 3), Region(0, 5, 0, 7)])
def test_a_regions_binned_spectrum_scatters_as_it_states(draws, region):
    means = [mean_spectrum(bin_bands(cube, 25), region) for cube in draws]
    assert np.std([mean.values for mean in means], axis=0) == pytest.approx(means[0].noise, rel=0.17)


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".mat"])
def test_a_part_of_a_cube_keeps_its_error_through_a_file(tmp_path, suffix):
    cube, part = described(), (slice(1, 3), slice(2, 7), slice(45, 230))
    write_cube(tmp_path / f"a{suffix}", cube.select(*part))
    back = read_cube(tmp_path / f"a{suffix}", scale=10)
    np.testing.assert_allclose(back.detector_noise, cube.detector_noise[part] / 10, rtol=1e-5)
    np.testing.assert_allclose(back.error.whole_sigma(back.values), cube.noise[part] / 10, rtol=1e-5)


def test_the_parts_open_in_xarray_and_parts_that_do_not_fit_are_refused(tmp_path):
    write_cube(tmp_path / "a.h5", described())
    with xarray.open_dataset(tmp_path / "a.h5", engine="h5netcdf", group="error") as error:
        assert error.local_sigma.dims == ("row", "col", "coarse_band")
        assert error.shared_white.dims == ("wavelength",)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["error/coarse_band_of"][0] = 99
    with pytest.raises(InputError, match="do not fit"):
        read_cube(tmp_path / "a.h5")


def test_another_local_error_changes_the_noise_and_leaves_the_detectors_part():
    cube = with_local_error(described(), described(local=0.1).error.local)
    np.testing.assert_allclose(cube.noise, described(local=0.1).noise)
    np.testing.assert_array_equal(cube.detector_noise, described().detector_noise)


def test_a_large_local_error_coarsens_neither_the_file_nor_the_restored_cube(tmp_path):
    calm = drawn(described(), 0)
    sharp = with_local_error(calm, described(local=0.3).error.local)
    hdf5.create(tmp_path / "a.h5", sharp, compact=True)
    stored = read_cube(tmp_path / "a.h5")
    assert np.mean(((stored.values - calm.values) / calm.detector_noise) ** 2) < 0.01
    restored = restore.restore_cube(replace(stored, values=calm.values))
    assert np.std(restored.values - restore.restore_cube(calm).values) < 2e-4
    np.testing.assert_allclose(restored.noise, restored.error.whole_sigma(restored.values), rtol=0.01)
    np.testing.assert_allclose(restored.noise, sharp.error.local_sigma(), rtol=0.03)


@pytest.mark.parametrize("name", ["NDVI", "NDRE", "REP"])
def test_an_index_and_its_plot_mean_scatter_as_they_state(draws, name):
    analyses = [analyse(cube, [name]) for cube in draws]
    maps, plots = [each.indices[name] for each in analyses], [each.statistics(name) for each in analyses]
    assert np.mean(np.std([each.values for each in maps], axis=0) / maps[0].noise) == pytest.approx(
        1, abs=0.07
    )
    assert np.std([plot.mean for plot in plots]) == pytest.approx(plots[0].mean_se, rel=0.2)


def test_pixels_near_the_plants_threshold_add_to_the_error_of_the_plants_mean():
    values = np.tile(LEAF[::4], (6, 8, 1))
    values[:2] = np.interp(NM[::4], [690, 740], [0.15, 0.35])  # an NDVI of 0.4
    noisy = np.random.default_rng(0).normal(values, 0.002, (60, *values.shape))
    plots = [analyse(Cube(each, NM[::4], each * 0 + 0.002), ["NDVI"]).statistics("NDVI") for each in noisy]
    assert plots[0].plants_se > 10 * plots[0].mean_se
    assert np.std([plot.plants_mean for plot in plots]) == pytest.approx(plots[0].plants_se, rel=0.4)


def test_values_far_below_zero_are_flagged_unless_noise_explains_them():
    cube = described()
    cube.values[0, 0, :20], cube.values[0, 1, 5], cube.values[5, 7, 202] = -0.04, -0.3, -0.2
    negative = flag_implausible(cube).flags == Flag.NEGATIVE
    assert np.argwhere(negative).tolist() == [*([0, 0, band] for band in range(20)), [0, 1, 5]]
    assert not cube.flags.any()
