import io

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio

from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from tests.files.leaves import NM, VALUES, WAVELENGTHS, listed, save_envi

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
GAINS, OFFSETS = np.linspace(2e-5, 1e-4, 61), np.linspace(-0.1, 0, 61)
PACKED = np.rint((VALUES - OFFSETS) / GAINS).astype("uint16")
TIMES_10000 = np.rint(VALUES * 10_000)


def osavi(hsscan, *arguments):
    outcome = hsscan("table", *arguments, "--index", "OSAVI")
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out)).OSAVI.tolist()


@pytest.mark.parametrize(
    "fields",
    [
        f"data gain values = {listed(GAINS)}\ndata offset values = {listed(OFFSETS)}",
        f"data gain values = {listed(GAINS * 100)}\ndata offset values = {listed(OFFSETS * 100)}\n"
        "reflectance scale factor = 100",
        f"data reflectance gain values = {listed(GAINS)}\n"
        f"data reflectance offset values = {listed(OFFSETS)}\n"
        f"data gain values = {listed([0.5] * 61)}",
    ],
    ids=["gains", "gains to percent", "beside radiance gains"],
)
def test_gains_and_offsets_are_applied_and_survive_a_conversion(hsscan, tmp_path, fields):
    source = save_envi(tmp_path / "a.hdr", PACKED, WAVELENGTHS + fields)
    assert hsscan("convert", source, tmp_path / "b.hdr").status == 0
    for path in (source, tmp_path / "b.hdr"):
        np.testing.assert_allclose(read_cube(path).values, VALUES, atol=6e-5)
    assert "one scale cannot replace" in hsscan("indices", source, "--scale", 10_000).err


def test_a_factor_that_is_stated_twice_is_applied_once(tmp_path):
    fields = f"data gain values = {listed([1e-4] * 61)}\nreflectance scale factor = 10000"
    path = save_envi(tmp_path / "a.hdr", TIMES_10000.astype("int16"), fields)
    for scale in (None, 10_000):
        np.testing.assert_allclose(read_cube(path, scale=scale).values, VALUES, atol=6e-5)


def test_gains_and_offsets_of_tiff_and_netcdf(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 5, 4, 61, dtype="uint16") as file:
        file.write(PACKED.transpose(2, 0, 1))
        file.scales, file.offsets = GAINS, OFFSETS
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["rho"] = (TIMES_10000 - 3000).astype("int16")
        file["rho"].attrs.update(scale_factor=1e-4, add_offset=0.3)
    for name in ("a.tif", "a.nc"):
        np.testing.assert_allclose(read_cube(tmp_path / name).values, VALUES, atol=6e-5)


@pytest.mark.parametrize("suffix", [".hdr", ".tif", ".h5", ".mat", ".npz"])
@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_numbers_with_no_scale_need_one_from_the_user(hsscan, tmp_path, dtype, suffix):
    write_cube(path := tmp_path / f"a{suffix}", Cube(TIMES_10000.astype(dtype), NM))
    for command in ("indices", "table"):
        outcome = hsscan(command, path)
        assert (outcome.status, "`--scale 10000`" in outcome.err) == (2, True)
    scaled, right = osavi(hsscan, path, save_envi(tmp_path / "right.hdr"), "--scale", 10_000)
    assert scaled == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        ["b.npz"],
        ["b.h5", "--bin", 10],
        ["b.hdr", "--data-type", "float32"],
        ["b.hdr", "--data-type", "int32"],
    ],
)
def test_converting_counts_does_not_make_them_reflectance(hsscan, tmp_path, arguments):
    source = save_envi(tmp_path / "a.hdr", np.rint(VALUES * 50_000).astype("uint16"))
    hsscan("convert", source, out := tmp_path / arguments[0], *arguments[1:])
    assert "--white and --dark" in hsscan("indices", out).err
    np.testing.assert_allclose(read_cube(out, scale=50_000).values, VALUES, atol=2e-5)


def test_an_npz_that_uses_its_full_scale_is_reflectance(hsscan, tmp_path):
    np.savez(tmp_path / "a.npz", cube=np.rint(VALUES * 65_535).astype("uint16"), wavelengths_nm=NM)
    ours, right = osavi(hsscan, tmp_path / "a.npz", save_envi(tmp_path / "right.hdr"))
    assert ours == pytest.approx(right, abs=1e-4)


def test_a_scale_that_leaves_the_scene_black_is_refused(hsscan, tmp_path):
    assert "Check the scale" in hsscan("indices", save_envi(tmp_path / "a.hdr"), "--scale", 10_000).err


@pytest.mark.parametrize(
    ("marker", "field"),
    [(np.finfo("f4").min, "-3.4e+38"), (-1.23e34, ""), (9.96921e36, ""), (-9999, ""), (-1.1, "-1.1")],
)
def test_a_marker_in_a_cube_is_no_value(hsscan, tmp_path, marker, field):
    values = VALUES.copy()
    values[1, 2, 20:30] = marker
    path = save_envi(tmp_path / "a.hdr", values, f"{WAVELENGTHS}data ignore value = {field}")
    np.testing.assert_array_equal(read_cube(path).values, np.where(values == VALUES, VALUES, np.nan))
    assert "values 0.036 to 0.55" in hsscan("info", path).out


def test_a_types_largest_number_is_a_gap_where_it_cannot_be_reflectance(tmp_path):
    path = save_envi(tmp_path / "a.hdr", np.array([[[5000, 65_535]]], "uint16"), "")
    np.testing.assert_array_equal(read_cube(path, scale=10_000).values, [[[0.5, np.nan]]])
    assert read_cube(path, scale=65_535).values[0, 0, 1] == 1
