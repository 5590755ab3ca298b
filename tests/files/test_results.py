import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray
from PIL import Image

from hscube.crop import crop_scene
from hscube.cube import Flag
from hscube.formats import write_cube
from scanner.analysis import compute_index
from scanner.analysis.canopy import vegetation_mask
from scanner.models import Labels
from scanner.outputs.export import file_stem
from scanner.processing.judging import judge
from scanner.store import ScanFolder, load_cube

HOSTILE = ["<script>alert(1)</script>", "=1+1", "../x", '@a";=2+2\n-3', "{{ 7 * 7 }}"]


@pytest.fixture
def crop():
    cube = crop_scene(20, 30).cube
    attrs = {"started_utc": "2026-06-01T10:00:00Z"}
    return replace(
        cube, noise=cube.values * 0 + 0.002, flags=np.zeros(cube.values.shape, np.uint8), attrs=attrs
    )


def save_scan(folder, cube, restored=False, **labels):
    attrs = cube.attrs | {"verdict": judge(cube).model_dump_json()}
    write_cube(folder / "reflectance.h5", replace(cube, attrs=attrs))
    if restored:
        write_cube(folder / "restored.h5", replace(cube, attrs=attrs | {"method": "net"}))
    ScanFolder(folder).relabel(Labels(**labels))
    return folder


def table(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_days_table_says_where_each_row_comes_from(hsscan, tmp_path, crop):
    save_scan(tmp_path / "scans/a", crop, restored=True, plot="7b")
    crop.flags[:5] = Flag.UNSTEADY_LIGHT
    save_scan(tmp_path / "scans/b", crop)
    (tmp_path / "scans/c").mkdir()
    (tmp_path / "scans/c/raw.h5").touch()
    outcome = hsscan("table", tmp_path)
    rows = table(outcome).astype(object).fillna("")
    assert rows[["scan", "plot", "source", "model", "verdict", "valid_share"]].values.tolist() == [
        ["a", "7b", "restored", "net", "good", 1],
        ["b", "", "measured", "", "unsteady_light", 0.75],
    ]
    assert rows.time_utc[0] == "2026-06-01T10:00:00Z"
    assert "Left out" in outcome.err


def test_regions_average_their_own_pixels_and_never_the_panels(hsscan, tmp_path, crop):
    ndvi, plants = compute_index(crop, "NDVI").values, vegetation_mask(crop)
    crop.values[:, :4], crop.flags[:, :4] = 0.99, Flag.PANEL
    scan = save_scan(tmp_path / "a", crop)
    west, panel = table(
        hsscan("table", scan, "--region", "west=0-19,0-9", "--region", "0-1,0-1")
    ).itertuples()
    assert (west.region, west.pixels, west.valid_share, west.verdict) == ("west", 120, 1, "good")
    assert pytest.approx(ndvi[:, 4:10].mean()) == west.NDVI
    assert west.NDVI_plants == pytest.approx(ndvi[:, 4:10][plants[:, 4:10]].mean())
    assert panel.pixels == 0
    assert np.isnan(panel.NDVI)


def test_a_cube_without_near_infrared_gives_what_it_can(hsscan, tmp_path, crop):
    scan = save_scan(tmp_path / "a", crop.select(bands=crop.bands_nm <= 700))
    row = table(hsscan("table", scan)).iloc[0]
    assert np.isfinite(row.PRI)
    assert np.isnan([row.NDVI, row.plant_share, row.unusual_share]).all()
    assert "Unavailable at 400-700 nm: NDVI" in hsscan("indices", scan).out
    assert hsscan("indices", scan, "--index", "NDVI").status == 2
    assert hsscan("report", scan).status == 0
    assert "Finding plants needs 670 and 800 nm" in (scan / "report.html").read_text("utf-8")


def test_a_scan_with_no_measured_pixel_still_has_a_report_and_a_row(hsscan, tmp_path, crop):
    crop.values[:], crop.flags[:] = np.nan, Flag.MISSING
    scan = save_scan(tmp_path / "a", crop)
    assert table(hsscan("table", scan)).valid_share[0] == 0
    assert hsscan("report", scan).status == 0
    assert "600 of 600 pixels were not measured" in (scan / "report.html").read_text("utf-8")


def test_saved_maps_carry_their_formulas(hsscan, tmp_path, crop):
    scan = save_scan(tmp_path / "a", crop)
    for name in ("maps.h5", "maps.csv", "maps.png"):
        assert hsscan("indices", scan, "--index", "ndvi", "--width", 20, "--out", tmp_path / name).status == 0
    expected = compute_index(crop, "NDVI", 20).values
    with xarray.open_dataset(tmp_path / "maps.h5", engine="h5netcdf") as maps:
        np.testing.assert_allclose(maps.NDVI, expected, rtol=1e-6)
        assert (maps.NDVI.formula, maps.NDVI.band_width_nm) == ("(R800 - R670) / (R800 + R670)", 20)
        assert maps.plants.dims == maps.unusual.dims == ("row", "col")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "maps.csv").NDVI, expected.ravel(), rtol=1e-6)
    assert Image.open(tmp_path / "maps.png").width > 500


def test_the_report_is_one_file_in_which_names_stay_text(hsscan, tmp_path, crop):
    labels = dict(zip(("name", "plot", "site", "crop", "notes"), HOSTILE, strict=True))
    crop.attrs["<script>key"] = "<script>value"
    scan = save_scan(tmp_path / "a", crop, **labels)
    assert hsscan("report", scan).status == 0
    page = Page((scan / "report.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert all(text in page.text for text in [*HOSTILE, "The scan is good.", "(R800 - R670) / (R800 + R670)"])
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 7
    assert "already exists" in hsscan("report", scan).err


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text_in_the_table_and_in_file_names(hsscan, tmp_path, crop, name):
    scan = save_scan(tmp_path / "=a", crop, name=name)
    row = table(hsscan("table", scan, "--index", "NDVI", "--region", "+n=0,0")).iloc[0]
    assert (row["scan"], row["region"]) == ("'=a", "'+n")
    assert row["name"] == (f"'{name}" if name[0] in "=@" else name)
    stem = file_stem(scan.name, load_cube(scan).labels)
    assert stem[0] != "-"
    assert stem.replace("-", "").isalnum()
