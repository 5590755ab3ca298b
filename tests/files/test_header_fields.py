import numpy as np
import pytest
import spectral

from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from tests.files.leaves import NM, VALUES, listed, save_envi

FIELDS = (
    f"wavelength units = Micrometers\nwavelength = {listed(NM / 1000)}\nfwhm = {listed(NM / 100_000)}\n"
    f"description = {{Plot 7,\n second day}}\ndefault bands = {{25, 16, 7}}\n"
    f"band names = {listed(range(61))}\n"
    "map info = {UTM, 1, 1, 500000, 4000000, 2, 2, 33, North}\nsensor type = FX10\nmethod = pushbroom\n"
    f"solar irradiance = {listed(NM + 1)}\nbinning = {{2, 1}}\n"
)


@pytest.fixture
def converted(hsscan, tmp_path):
    def header(*options, through=".h5"):
        hsscan("convert", save_envi(tmp_path / "a.hdr", fields=FIELDS), tmp_path / f"b{through}")
        assert hsscan("convert", tmp_path / f"b{through}", tmp_path / "c.hdr", *options).status == 0
        return spectral.envi.read_envi_header(str(tmp_path / "c.hdr"))

    return header


@pytest.mark.parametrize("through", [".hdr", ".h5", ".tif", ".npz", ".mat"])
def test_every_field_survives_any_format(converted, tmp_path, through):
    header = converted(through=through)
    np.testing.assert_allclose(np.array(header["fwhm"], float), NM / 100)
    assert header["description"] == "Plot 7,\nsecond day"
    assert (header["default bands"], header["binning"]) == (["25", "16", "7"], ["2", "1"])
    assert (header["sensor type"], header["method"]) == ("FX10", "pushbroom")
    assert not read_cube(tmp_path / "c.hdr").is_restored


def test_fields_follow_a_cut(converted):
    header = converted("--range", "450:700", "--region", "1-2,3-4")
    np.testing.assert_allclose(np.array(header["fwhm"], float), NM[5:31] / 100)
    np.testing.assert_allclose(np.array(header["solar irradiance"], float), NM[5:31] + 1)
    assert (header["default bands"], header["band names"][0]) == (["20", "11", "2"], "5")
    assert header["map info"][1:5] == ["-2", "0", "500000", "4000000"]


def test_fields_that_no_longer_hold_are_dropped(converted):
    header = converted("--bin", 20, "--range", "500:1000")
    assert not {"fwhm", "band names", "solar irradiance", "default bands"} & header.keys()
    assert header["sensor type"] == "FX10"


def test_fields_follow_bands_that_are_sorted(tmp_path):
    fields = "wavelength = {600, 400, 500}\nfwhm = {6, 4, 5}\ndefault bands = {1}"
    attrs = read_cube(save_envi(tmp_path / "a.hdr", VALUES[..., :3], fields)).attrs
    assert attrs == {"fwhm": "4, 5, 6", "default bands": "3"}


def test_our_own_fields_are_readable(tmp_path):
    attrs = {"site": "Zürich, north", "pitch_deg": 0.2, "verdict": '{"findings":[]}', "notes": "a{ " * 2000}
    write_cube(tmp_path / "a.hdr", Cube(VALUES, NM, attrs=attrs))
    text = (tmp_path / "a.hdr").read_text("utf-8")
    assert (
        "hsscan site = 'Zürich, north'\nhsscan pitch_deg = 0.2\nhsscan verdict = '{\"findings\":[]}'\n"
        in text
    )
    assert read_cube(tmp_path / "a.hdr").attrs == attrs


def test_the_attributes_of_version_0_2_are_read(tmp_path):
    field = 'hsscan attributes = {%7B"site":"Z%5Cu00fcrich%20n\north"%2C"exposures_ms":[10.0%2C50.0]%7D}'
    attrs = read_cube(save_envi(tmp_path / "a.hdr", fields=field)).attrs
    assert attrs == {"site": "Zürich north", "exposures_ms": [10, 50]}
