import numpy as np
import pytest

from hscube.cube import Flag
from hscube.formats import read_cube
from tests.files.leaves import NM, VALUES, WAVELENGTHS, save_envi, save_text

_rng = np.random.default_rng(0)
DARK, RESPONSE = _rng.uniform(90, 110, (5, 61)), _rng.uniform(2000, 3500, (5, 61))


def save_counts(path, reflectance, rows=3, exposure_ms=10):
    counts = np.broadcast_to(DARK + exposure_ms / 10 * RESPONSE * reflectance, (rows, 5, 61))
    numbers = np.rint(np.minimum(counts, 4095)).astype("uint16")
    return save_envi(path, numbers, f"{WAVELENGTHS}tint = {exposure_ms}\n", ".raw")


@pytest.fixture
def camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_counts(tmp_path / "plot.hdr", VALUES, 4)
    save_counts(tmp_path / "white.hdr", 1)
    save_counts(tmp_path / "dark.hdr", 0, 2)
    return tmp_path


def test_counts_become_reflectance_column_by_column(hsscan, camera):
    assert "--white and --dark" in hsscan("indices", "plot.hdr").err
    hsscan("convert", "plot.hdr", "out.hdr", "--white", "white.hdr", "--dark", "dark.raw")
    np.testing.assert_allclose(read_cube("out.hdr").values, VALUES, atol=6e-4)
    assert hsscan("indices", "out.hdr").status == 0


@pytest.mark.parametrize("panel", ["0.5", "grey.csv"])
def test_a_grey_panel_at_another_exposure(hsscan, camera, panel):
    save_counts(camera / "grey.hdr", 0.5, exposure_ms=20)
    save_text(camera / "grey.csv", "350,50\n1050,50\n")
    hsscan("convert", "plot.hdr", "out.h5", "--white", "grey.hdr", "--dark", "dark.hdr", "--panel", panel)
    np.testing.assert_allclose(read_cube("out.h5").values, VALUES, atol=6e-4)


def test_a_white_of_the_whole_frame_serves_pixel_by_pixel(hsscan, camera):
    light = np.linspace(0.5, 1, 4)[:, None, None]
    save_counts(camera / "plot.hdr", VALUES * light, 4)
    save_counts(camera / "white.hdr", light, 4)
    hsscan("convert", "plot.hdr", "out.h5", "--white", "white.hdr", "--dark", "dark.hdr")
    np.testing.assert_allclose(read_cube("out.h5").values, VALUES, atol=1.2e-3)


def test_what_was_saturated_or_unlit_is_flagged_and_no_number(hsscan, camera):
    scene, white = VALUES.copy(), np.ones(61)
    scene[1, 2, 30], white[0], white[50] = 3, 0, 3
    save_counts(camera / "plot.hdr", scene, 4)
    save_counts(camera / "white.hdr", white)
    hsscan("convert", "plot.hdr", "out.h5", "--white", "white.hdr", "--dark", "dark.hdr")
    cube, expected = read_cube("out.h5"), np.zeros(scene.shape)
    expected[1, 2, 30], expected[..., [0, 50]] = Flag.SATURATED, Flag.NO_WHITE
    np.testing.assert_array_equal(cube.flags, expected)
    np.testing.assert_array_equal(np.isnan(cube.values), expected != 0)


@pytest.mark.parametrize("folder", ["day_1", "day_1/capture"])
def test_a_specim_recording_as_it_lies(hsscan, tmp_path, folder):
    for prefix, reflectance, rows in (("", VALUES, 4), ("WHITEREF_", 1, 4), ("DARKREF_", 0, 2)):
        save_counts(tmp_path / f"day_1/capture/{prefix}day_1.hdr", reflectance, rows)
    save_text(tmp_path / "day_1/notes.txt", "sunny")
    assert "raw counts" in hsscan("table", tmp_path / folder).err
    assert "4 rows x 5 columns" in hsscan("info", tmp_path / folder).out
    assert hsscan("convert", tmp_path / folder, tmp_path / "out.h5").status == 0
    cube = read_cube(tmp_path / "out.h5")
    np.testing.assert_allclose(cube.values, VALUES, atol=6e-4)
    assert (cube.attrs["white_file"], cube.wavelengths_nm.tolist()) == ("WHITEREF_day_1.hdr", NM.tolist())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("out.h5 --white white.hdr", "both --white and --dark"),
        ("out.h5 --white dark.hdr --dark white.hdr", "swapped"),
        ("out.h5 --white binned.hdr --dark 100", "3 columns and 61 bands"),
        ("out.h5 --white white.hdr --dark long.hdr", "another exposure time"),
        ("out.h5 --white white.hdr --dark dark.hdr --panel 99", "a fraction"),
        ("white.hdr --white white.hdr --dark dark.hdr --overwrite", "is an input"),
    ],
)
def test_wrong_references_are_refused(hsscan, camera, options, reason):
    save_envi(camera / "binned.hdr", np.ones((2, 3, 61), "uint16"))
    save_counts(camera / "long.hdr", 0, exposure_ms=50)
    outcome = hsscan("convert", "plot.hdr", *options.split())
    assert (outcome.status, reason in outcome.err) == (2, True)
