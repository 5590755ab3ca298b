import json
from dataclasses import replace

import numpy as np
import pytest

from hscube.cube import Cube, Flag
from hscube.formats import read_cube, write_cube


@pytest.fixture
def source(tmp_path, cube):
    write_cube(tmp_path / "in.h5", cube)
    return tmp_path / "in.h5"


def test_a_chain_through_every_format_changes_nothing(hsscan, source, cube):
    for suffix in (".mat", ".hdr", ".tif", ".npz"):
        assert hsscan("convert", source, source.with_suffix(suffix)).status == 0
        source = source.with_suffix(suffix)
    np.testing.assert_array_equal(read_cube(source).values, cube.values)


def test_crops_and_bins(hsscan, tmp_path):
    nm = np.arange(400.5, 500)
    values = np.tile(nm / 1000, (4, 5, 1)) + np.arange(5)[:, None]
    write_cube(tmp_path / "a.h5", Cube(values, nm, np.full(values.shape, 0.1)))
    hsscan(
        "convert",
        tmp_path / "a.h5",
        tmp_path / "b.h5",
        "--range",
        "420:460",
        "--bin",
        20,
        "--region",
        "1-2,3",
    )
    binned = read_cube(tmp_path / "b.h5")
    assert binned.wavelengths_nm.tolist() == [430, 450]
    np.testing.assert_allclose(binned.values, [[[3.43, 3.45]]] * 2, rtol=1e-6)
    np.testing.assert_allclose(binned.noise, 0.1 / np.sqrt(20), rtol=1e-5)


def test_gives_wavelengths_to_a_cube_without(hsscan, tmp_path):
    np.savez(tmp_path / "a.npz", cube=np.ones((2, 2, 31)))
    assert "no wavelengths" in hsscan("indices", tmp_path / "a.npz").err
    hsscan("convert", tmp_path / "a.npz", tmp_path / "b.hdr", "--wavelengths", "400:700:10")
    assert json.loads(hsscan("info", tmp_path / "b.hdr", "--json").out)["wavelengths_nm"] == [400, 700]


def test_percent_is_never_taken_for_reflectance(hsscan, tmp_path, cube):
    write_cube(tmp_path / "percent.mat", Cube(100 * cube.values, cube.wavelengths_nm))
    assert "--scale 100" in hsscan("indices", tmp_path / "percent.mat").err
    hsscan("convert", tmp_path / "percent.mat", tmp_path / "a.h5", "--scale", 100)
    np.testing.assert_allclose(read_cube(tmp_path / "a.h5").values, cube.values, rtol=1e-6)
    assert hsscan("indices", tmp_path / "a.h5").status == 0


def test_says_when_flags_are_lost_and_can_blank_them(hsscan, tmp_path, cube):
    cube.flags[0, :2] = Flag.UNSTEADY_LIGHT
    write_cube(tmp_path / "a.h5", cube)
    assert "2 pixels are flagged" in hsscan("convert", tmp_path / "a.h5", tmp_path / "b.hdr").err
    assert hsscan("convert", tmp_path / "a.h5", tmp_path / "c.hdr", "--blank-flagged").err == ""
    np.testing.assert_array_equal(np.isnan(read_cube(tmp_path / "c.hdr").values), cube.flags != 0)


def test_a_scan_folder_gives_its_restored_cube_unless_told_otherwise(hsscan, tmp_path, cube):
    write_cube(tmp_path / "reflectance.h5", cube)
    write_cube(tmp_path / "restored.h5", replace(cube, attrs={"method": "m"}))
    hsscan("convert", tmp_path, tmp_path / "best.npz")
    hsscan("convert", tmp_path, tmp_path / "measured.npz", "--source", "measured")
    assert read_cube(tmp_path / "best.npz").is_restored
    assert not read_cube(tmp_path / "measured.npz").is_restored


def test_replaces_nothing_unasked_and_never_a_measurement(hsscan, source, tmp_path):
    for name in ("out.img", "raw.h5"):
        (tmp_path / name).write_text("mine")
    assert "already exists" in hsscan("convert", source, tmp_path / "out.hdr").err
    assert "never replaced" in hsscan("convert", source, tmp_path / "raw.h5", "--overwrite").err
    assert (tmp_path / "out.img").read_text() == (tmp_path / "raw.h5").read_text() == "mine"
    assert hsscan("convert", source, tmp_path / "out.hdr", "--overwrite").status == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["out.jpg"], "the extension must be"),
        (["out.h5", "--range", "100:200"], "No band lies in"),
        (["out.h5", "--range", "red"], "Give LOW:HIGH"),
        (["out.h5", "--bin", "0"], "greater than 0"),
        (["out.h5", "--bin", "nan"], "finite"),
        (["out.h5", "--region", "0-4,0"], "must lie within rows 0-3"),
        (["out.h5", "--region", "top"], "Give rows, then columns"),
        (["out.h5", "--interleave", "bil"], "ENVI"),
        (["out.h5", "--wavelengths", "400,500"], "31 bands but 2 wavelengths"),
        (["out.h5", "--exposure", "10"], "holds no raw.h5"),
    ],
)
def test_a_bad_request_is_refused_in_a_line(hsscan, source, tmp_path, arguments, reason):
    outcome = hsscan("convert", source, tmp_path / arguments[0], *arguments[1:])
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert reason in outcome.err
    assert list(tmp_path.iterdir()) == [source]


def test_info_gives_shape_range_and_gaps(hsscan, source):
    text = hsscan("info", source).out
    assert "4 rows x 5 columns x 31 bands, 400.123 to 1000.46 nm" in text
    assert "Flagged missing: 5% of the values" in text
