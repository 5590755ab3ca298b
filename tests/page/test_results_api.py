"""The routes of results, against the cubes on disk."""

import csv
import io
import re
import zipfile
from typing import get_args

import numpy as np
import psutil
import pytest
import spectral
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from hscube.formats import read_cube, write_cube
from scanner.analysis import compute_index
from scanner.outputs import DownloadFormat
from testkit.daemon import until

FILES = {"measured": "reflectance.h5", "restored": "restored.h5"}


@pytest.fixture
def get(daemon, crop_scan):
    return lambda part, **query: daemon.http.get(f"/scans/{crop_scan}/{part}", params=query)


@pytest.fixture
def cubes(daemon, crop_scan):
    return {source: read_cube(daemon.folder(crop_scan) / name) for source, name in FILES.items()}


def pixels_of(response):
    return np.asarray(Image.open(io.BytesIO(response.raise_for_status().content)))


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.raise_for_status().text)))


def file_name(response):
    return re.search(r"filename(?:=\"|\*=utf-8'')([^\"]+)", response.headers["content-disposition"])[1]


@pytest.mark.parametrize("source", FILES)
def test_a_pixels_spectrum_is_the_files_own(get, cubes, source):
    answer, cube = get("spectrum", region="3,17", source=source).json(), cubes[source]
    good = cube.flags[3, 17] == 0
    assert answer["source"] == source
    np.testing.assert_allclose(answer["wavelengths_nm"], cube.wavelengths_nm, atol=1e-4)
    for name, layer in (("values", cube.values), ("noise", cube.noise)):
        expected = np.where(good, layer[3, 17], np.nan)
        np.testing.assert_allclose(np.array(answer[name], float), expected, atol=1e-6)


def test_a_box_averages_the_noise_of_measured_pixels_down(get):
    one, box = (get("spectrum", region=region, source="measured").json() for region in ("5,5", "4-7,4-7"))
    assert max(box["pixels"]) == 16
    assert np.nanmedian(np.array(box["noise"], float) / np.array(one["noise"], float)) == pytest.approx(
        0.25, rel=0.4
    )


def test_an_index_map_has_its_values_noise_and_formula(get, cubes):
    expected = compute_index(cubes["measured"], "NDVI")
    answer = get("maps/ndvi", source="measured", region="2-4,6-9").json()
    np.testing.assert_allclose(np.array(answer["values"], float), expected.values[2:5, 6:10], atol=1e-5)
    np.testing.assert_allclose(np.array(answer["noise"], float), expected.noise[2:5, 6:10], atol=1e-5)
    assert answer["mean"] == pytest.approx(np.nanmean(expected.values[2:5, 6:10]), abs=1e-5)
    assert expected.index.formula in answer["view"]["meaning"]


def test_every_offered_view_has_a_picture_and_both_cubes_share_its_scale(get):
    views = get("views").json()["views"]
    assert {"true", "false", "band", "vegetation", "unusual", "NDVI"} <= {view["name"] for view in views}
    for view in views:
        measured, restored = (get(f"pictures/{view['name']}", source=source) for source in FILES)
        assert pixels_of(measured).shape == pixels_of(restored).shape == (15, 20, 3)
        assert measured.headers.get("x-scale") == restored.headers.get("x-scale")
        assert ("x-scale" in measured.headers) == (view["kind"] in ("band", "score", "index"))


def test_the_colour_bar_reads_a_bands_picture_back(daemon, get):
    response = get("pictures/band", nm=800)
    low, high = map(float, response.headers["x-scale"].split(","))
    bar = pixels_of(daemon.http.get("/colour-bar.png"))[::-1, 0].astype(int)
    position = np.abs(pixels_of(response)[:, :, None] - bar).sum(axis=-1).argmin(axis=-1) / (len(bar) - 1)
    values = np.array(get("maps/band", nm=800).json()["values"], float).clip(low, high)
    known = np.isfinite(values)
    np.testing.assert_allclose((low + position * (high - low))[known], values[known], atol=(high - low) / 100)


def test_the_live_picture_looks_like_the_finished_one(get):
    live, finished = pixels_of(get("live.png")), pixels_of(get("pictures/true"))
    assert (live[..., 3] == 255).all()
    assert np.median(np.abs(live[..., :3].astype(int) - finished)) < 12


def test_envi_opens_elsewhere_with_the_chosen_pixels_and_bands(daemon, get, cubes, tmp_path):
    response = get("export", source="measured", region="1-3,2-6", range_nm=[500, 600], interleave="bil")
    zipfile.ZipFile(io.BytesIO(response.raise_for_status().content)).extractall(tmp_path)
    image, cube = spectral.open_image(str(next(tmp_path.glob("Beet-*-measured.hdr")))), cubes["measured"]
    bands = (cube.wavelengths_nm >= 500) & (cube.wavelengths_nm <= 600)
    np.testing.assert_array_equal(image.asarray(), cube.values[1:4, 2:7, bands])
    np.testing.assert_allclose(image.bands.centers, cube.wavelengths_nm[bands], atol=1e-4)
    until(lambda: not any((daemon.data_dir / "downloads").iterdir()))


@pytest.mark.parametrize("form", ["h5", "npz", "mat", "tif"])
def test_each_cube_format_reads_back(get, cubes, tmp_path, form):
    response = get("export", format=form, region="0-1,0-2").raise_for_status()
    (path := tmp_path / file_name(response)).write_bytes(response.content)
    np.testing.assert_array_equal(read_cube(path).values, cubes["restored"].values[:2, :3])


def test_an_exports_name_says_what_its_values_are(get):
    assert file_name(get("export", format="png")).endswith("-restored.png")
    assert file_name(get("export", format="csv", exposure_ms=10, bin_nm=50)).endswith("-measured-10ms.csv")
    assert file_name(get("export", format="npz", quantity="white", region="0,0")).endswith("-white.npz")


def test_a_downloaded_spectrum_agrees_with_itself_and_not_with_a_tilted_copy(daemon, crop_scan, get):
    def compare(file):
        return daemon.http.post(f"/scans/{crop_scan}/compare?region=7,7", content=file)

    saved = get("spectrum.csv", region="7,7")
    assert compare(saved.content).json()["nsad"] < 1e-3
    bands = [
        (float(row["wavelength_nm"]), float(row["reflectance"]))
        for row in rows_of(saved)
        if row["reflectance"]
    ]
    tilted = "".join(f"{nm};{100 * value * (1200 - nm) / 500}\r\n".replace(".", ",") for nm, value in bands)
    answer = compare(tilted).json()
    assert answer["reference_was_percent"]
    assert answer["nsad"] > 0.03
    refused = compare(b"no spectrum")
    assert refused.status_code == 422
    assert refused.json()["detail"].startswith("Cannot read the file")


def test_the_table_has_a_row_for_each_matching_scan_and_region(daemon, crop_scan, get):
    rows = rows_of(
        daemon.http.get("/table.csv", params={"q": "beet a7", "region": ["north=0-6,0-19", "9,9"]})
    )
    assert [(row["scan"], row["plot"], row["source"]) for row in rows] == [(crop_scan, "A7", "restored")] * 2
    assert rows[0]["region"] == "north"
    assert float(rows[1]["NDVI"]) == pytest.approx(get("maps/NDVI", region="9,9").json()["mean"], abs=1e-5)


def test_info_tells_the_cubes_size(get, cubes):
    info = get("info", source="measured").json()
    assert (info["rows"], info["cols"], info["bands"]) == cubes["measured"].values.shape


@pytest.mark.parametrize(
    ("part", "query", "status", "words"),
    [
        ("spectrum", {"region": "15,0"}, 422, "rows 0-14"),
        ("spectrum", {"region": "left"}, 422, "Give rows, then columns"),
        ("pictures/band", {"nm": 2000}, 422, "does not cover"),
        ("pictures/band", {"nm": "nan"}, 422, "nm"),
        ("pictures/sepia", {}, 404, "NDVI"),
        ("maps/true", {}, 422, "picture"),
        ("export", {"exposure_ms": 20}, 422, "only 10, 50"),
        ("export", {"fromat": "tif"}, 422, "fromat"),
    ],
)
def test_a_refusal_names_its_cause(get, part, query, status, words):
    response = get(part, **query)
    assert response.status_code == status
    assert words in response.json()["detail"]


NUMBERS = st.floats() | st.floats(0, 1100) | st.sampled_from([0, 1e-320, 1e308, 400, 1000])
REGIONS = st.from_regex(r"([a-z=]{1,3}=)?[0-9]{1,2}(-[0-9]{1,2})?,[0-9](-[0-9]{1,2})?", fullmatch=True)
QUERIES = {
    "maps/band": {"nm": NUMBERS, "width_nm": NUMBERS, "region": REGIONS},
    "pictures/REP": {"width_nm": NUMBERS},
    "pictures/false": {"brightness": NUMBERS},
    "spectrum": {"region": REGIONS, "bin_nm": NUMBERS},
    "export": {
        "format": st.sampled_from(get_args(DownloadFormat)),
        "region": REGIONS,
        "bin_nm": NUMBERS,
        "range_nm": st.lists(NUMBERS, min_size=1, max_size=3),
        "data_type": st.sampled_from(["uint8", "int16", "float64"]),
    },
}


@pytest.mark.parametrize("part", QUERIES)
@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.data())
def test_any_numbers_get_an_answer_or_a_refusal(daemon, crop_scan, part, data):
    query = data.draw(st.fixed_dictionaries({}, optional=QUERIES[part]))
    assert daemon.http.get(f"/scans/{crop_scan}/{part}", params=query).status_code in (200, 422)


def test_a_scan_that_has_not_begun_has_an_empty_picture_and_no_results(daemon):
    first = daemon.wait_done(daemon.submit(name="series", repeat={"every_s": 3600}))
    waiting = daemon.http.get("/scans?q=series").json()[0]["id"]
    assert waiting != first["id"]
    assert not pixels_of(daemon.http.get(f"/scans/{waiting}/live.png")).any()
    for part in ("views", "export", "report.html"):
        assert daemon.http.get(f"/scans/{waiting}/{part}").status_code == 409
    daemon.tell(waiting, "cancel").raise_for_status()


def test_a_cube_that_is_replaced_is_read_anew(daemon):
    scan_id = daemon.wait_done(daemon.submit())["id"]
    path, address = daemon.folder(scan_id) / "restored.h5", f"/scans/{scan_id}/spectrum?region=1,2"
    before = daemon.http.get(address).json()["values"]
    write_cube(path, read_cube(path).select(bands=slice(100, 200)), overwrite=True)
    assert daemon.http.get(address).json()["values"] == before[100:200]


def test_a_damaged_cube_is_refused_and_the_other_still_shows(daemon):
    scan_id = daemon.wait_done(daemon.submit())["id"]
    path = daemon.folder(scan_id) / "restored.h5"
    path.write_bytes(path.read_bytes()[:5000])
    refused = daemon.http.get(f"/scans/{scan_id}/spectrum?region=0,0")
    assert (refused.status_code, "damaged" in refused.text) == (422, True)
    assert daemon.http.get(f"/scans/{scan_id}/spectrum?region=0,0&source=measured").is_success
    daemon.http.delete(f"/scans/{scan_id}").raise_for_status()  # a page opens the newest scan


def test_results_are_made_at_low_priority_by_a_process_that_may_die(daemon, get):
    before = get("pictures/NDVI").content
    viewer = daemon.child("viewer")
    assert viewer.nice() > daemon.process.nice() or viewer.nice() == 19
    viewer.kill()
    until(lambda: not viewer.is_running() or viewer.status() == psutil.STATUS_ZOMBIE)
    assert get("pictures/NDVI").content == before


@pytest.mark.parametrize("number", range(3), ids=["markup", "formula", "path"])
def test_a_hostile_name_stays_text_in_files_and_their_names(daemon, hostile_scans, number):
    name, path = hostile_scans[number]["name"], f"/scans/{hostile_scans[number]['id']}"
    parts = ("export", "report.html", "table.csv", "spectrum.csv?region=0,0")
    cube, report, table, spectrum = (daemon.http.get(f"{path}/{part}").raise_for_status() for part in parts)
    names = [
        *map(file_name, (cube, report, table, spectrum)),
        *zipfile.ZipFile(io.BytesIO(cube.content)).namelist(),
    ]
    assert all(re.fullmatch(r"\w[\w-]*\.\w+", each) for each in names)
    assert "<script" not in report.text
    (row,) = rows_of(table)
    assert row["name"] == row["plot"] == (f"'{name}" if name.startswith("=") else name)
