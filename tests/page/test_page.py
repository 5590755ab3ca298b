"""The page in a real browser. Every visit also checks the console, and that no request leaves the daemon."""

import re
import zipfile

import numpy as np
import pytest
import spectral
from playwright.sync_api import expect

from firmware_sim.controls import Controls
from hscube.formats import read_cube
from scanner.analysis import compute_index
from testkit.browser import PHONE, downloaded, drag, painted, point_at, visit
from testkit.daemon import Daemon, until

TOKEN = "a-token-for-the-tests"
ENTRANCE = f"/?token={TOKEN}"


@pytest.fixture(scope="module")
def field_daemon(tmp_path_factory):
    """In real time, so that a scan can be watched and stopped, and behind a token, as for a phone."""
    with Daemon(tmp_path_factory.mktemp("field"), "--realtime", "--token", TOKEN) as daemon:
        daemon.http.headers["Authorization"] = f"Bearer {TOKEN}"
        yield daemon


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def start(page):
    """Start the scan in the form, and return its id once the page has opened it."""
    with page.expect_response("**/scans") as answer:
        press(page, "Start scan")
    scan_id = answer.value.json()["id"]
    page.wait_for_url(f"**#scan={scan_id}")
    return scan_id


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.timeout(400)
def test_the_whole_job_from_start_to_envi(browser, field_daemon, tmp_path):
    daemon = field_daemon
    with visit(browser, daemon.url, ENTRANCE) as page:
        expect(page.locator("#devices")).to_contain_text("Rig ready")
        order = page.locator("#order")
        order.get_by_text("More settings").click()
        for label, text in {"Rows": "12", "Columns": "16", "Name": "North strip"}.items():
            order.get_by_label(label).fill(text)
        expect(page.locator("#preset-standard output")).to_have_text(re.compile(r"^[12]\d s$"))
        scan_id = start(page)

        until(lambda: page.locator("#live").is_visible() and painted(page, "live"))
        press(page, "Pause")
        expect(page.locator("#state")).to_have_text("Paused")
        on_disk = daemon.scan(scan_id)["pixels_done"]
        assert 0 < on_disk < 192
        until(lambda: painted(page, "live") == on_disk)
        press(page, "Resume")
        verdict = daemon.wait_state(scan_id, "done")["verdict"]
        expect(page.locator("#verdict")).to_contain_text(verdict["summary"])
        until(lambda: page.locator("#restored").is_visible() and painted(page, "restored") == 192)

        page.mouse.click(*point_at(page, "restored", 4, 11))
        expect(page.locator("#choice-text")).to_have_text("Row 4, column 11")
        expect(page.locator("#chart .restored .spread")).to_be_visible()
        expect(page.locator("#chart .measured .curve")).to_be_visible()

        page.get_by_label("Show").select_option("NDVI")
        expect(page.locator("#colour-bar")).to_be_visible()
        expect(reading := page.locator("#restored figcaption b")).to_contain_text("±")
        cube = read_cube(daemon.folder(scan_id))
        shown, sigma = map(float, reading.inner_text().split("±"))
        assert shown == pytest.approx(compute_index(cube, "NDVI").values[4, 11], abs=sigma / 10)

        press(page, "Download")
        zipfile.ZipFile(downloaded(page, "Download cube").path()).extractall(tmp_path)
        image = spectral.open_image(str(next(tmp_path.glob("North-strip-*.hdr"))))
        np.testing.assert_array_equal(image.asarray(), cube.values)


def test_a_box_on_a_preview_is_scanned_where_it_was_drawn(browser, daemon):
    preview = daemon.wait_done(daemon.submit(preview=True, mode=None))
    with visit(browser, daemon.url, f"/#scan={preview['id']}") as page:
        expect(page.locator("#measured")).to_be_visible()
        drag(page, "measured", (7, 11), (5, 8))
        press(page, "Scan region")
        page.get_by_text("More settings").click()
        page.get_by_label("Rows").fill("6")
        page.get_by_label("Columns").fill("8")
        page.get_by_label("Fastest").check()
        zoom = daemon.wait_done(start(page))
        expect(page.locator("#zoom")).to_be_hidden()
    pitch_deg, middle = preview["plan"]["pitch_deg"], (preview["plan"]["rows"] - 1) / 2
    assert zoom["centre_deg"] == pytest.approx([(9.5 - middle) * pitch_deg, (middle - 6) * pitch_deg])
    assert (zoom["rows"], zoom["cols"], zoom["exposures_ms"]) == (6, 8, [3.8])
    assert zoom["pitch_deg"] == pytest.approx(pitch_deg / 2, rel=0.01)


def test_scans_are_annotated_found_and_moved_to_the_trash(browser, daemon, crop_scan):
    scan_id = daemon.wait_done(daemon.submit(name="Edge"))["id"]
    with visit(browser, daemon.url, f"/#scan={scan_id}") as page:
        press(page, "Notes")
        page.get_by_role("textbox", name="Notes").fill("aphids on the margin")
        press(page, "Save")
        expect(page.locator("#notes-dialog")).to_be_hidden()
        page.get_by_label("Search scans").fill("aphids")
        expect(page.locator("#scans b")).to_have_text(["Edge"])
        assert downloaded(page, "Table").path().read_text().count("\n") == 2
        press(page, "Delete")
        press(page, "Go back")
        assert daemon.folder(scan_id).exists()
        press(page, "Delete")
        press(page, "Move to trash")
        expect(page.locator("#no-scans")).to_have_text("No scan matches.")
    assert "aphids" in (daemon.data_dir / "trash" / scan_id / "labels.json").read_text()


def test_hostile_names_stay_text_in_the_page_and_the_report(browser, daemon, hostile_scans):
    with visit(browser, daemon.url) as page, page.context.new_page() as report:
        for name in (scan["name"] for scan in hostile_scans):
            page.locator("#scans b").get_by_text(name, exact=True).click()
            expect(page.locator("#title")).to_have_text(name)
            press(page, "Delete")
            expect(page.locator("#question-text")).to_contain_text(name)
            press(page, "Go back")
            expect(page.locator("#measured")).to_be_visible()
            press(page, "Download")
            report.set_content(downloaded(page, "Report").path().read_text())
            press(page, "Close")
            expect(report.locator("h1")).to_contain_text(name)
            assert page.locator("body script, img[src=x]").count() == 0
            assert report.locator("script, img[src=x]").count() == 0


def test_an_impossible_scan_is_explained_before_it_starts(browser, daemon):
    with visit(browser, daemon.url, refusals=[422]) as page:
        page.get_by_text("More settings").click()
        for text, words in (("7,5", "decimal points"), ("1", "3.8")):
            page.get_by_label("Exposures (ms)").fill(text)
            page.get_by_label("Exposures (ms)").blur()
            expect(page.locator("#refusal")).to_contain_text(words)
        for label, text in {"Exposures (ms)": "", "Rows": "256", "Columns": "256"}.items():
            page.get_by_label(label).fill(text)
        page.get_by_label("Columns").blur()
        expect(page.locator("#refusal")).to_contain_text("GB of memory")
        expect(page.locator("#refusal")).to_be_in_viewport(ratio=0.9)
    assert daemon.http.post("/scans", json={"rows": 256, "cols": 256}).status_code == 422


def test_a_spectrum_is_compared_with_a_file(browser, daemon, crop_scan):
    with visit(browser, daemon.url, f"/#scan={crop_scan}") as page:
        expect(page.locator("#restored")).to_be_visible()
        drag(page, "restored", (2, 3), (4, 6))
        expect(page.locator("#legend")).to_contain_text("mean of 12 pixels")
        page.locator("#reference").set_input_files(downloaded(page, "Save CSV").path())
        expect(page.locator("#legend .reference")).to_contain_text("NSAD 0.000")


def test_a_cancelled_scan_keeps_its_pixels_and_a_missing_device_is_named(browser, field_daemon):
    daemon, rig = field_daemon, Controls(field_daemon.data_dir)
    scan_id = daemon.submit(rows=30, cols=40, exposures_ms=[200])
    with visit(browser, daemon.url, f"{ENTRANCE}#scan={scan_id}") as page:
        daemon.wait_pixels(scan_id, 3)
        expect(page.locator("#light")).to_contain_text("of start")
        expect(page.locator("#pictures figure:visible")).to_have_id("live")
        press(page, "Cancel scan")
        press(page, "Cancel the scan")
        press(page, "Process so far")
        expect(page.locator("#verdict")).to_contain_text("not measured")
        expect(page.locator("#measured")).to_be_visible()
        page.mouse.click(*point_at(page, "measured", 29, 20))
        expect(page.locator("#legend .measured")).to_contain_text("left out (missing")
        rig.change(spectrometer_plugged=False)
        expect(page.locator("#devices")).to_contain_text("Rig missing")
        expect(page.locator("#trouble")).to_contain_text("spectrometer", ignore_case=True)
        rig.change(spectrometer_plugged=True)
        expect(page.locator("#devices")).to_contain_text("Rig ready")


def test_the_docs_need_no_internet(browser, daemon):
    with visit(browser, daemon.url, "/docs") as page:
        expect(page.get_by_text("/scans/{scan_id}/export")).to_be_visible()


def test_a_phone_with_a_token_scans_and_notices_a_broken_connection(browser, field_daemon):
    with visit(browser, field_daemon.url, ENTRANCE, PHONE) as page:
        assert TOKEN not in page.url
        assert field_daemon.http.get("/table.csv", headers={"Authorization": ""}).status_code == 401
        press(page, "Take white")
        press(page, "Take it now")
        expect(page.locator("#white")).to_contain_text("old")
        page.get_by_label("Preview").check()
        assert fits_the_screen(page)
        field_daemon.wait_done(start(page))
        expect(page.locator("#title")).to_have_text("Preview")
        expect(page.locator("#restored")).to_be_visible()
        page.touchscreen.tap(*point_at(page, "restored", 8, 9))
        expect(page.locator("#choice-text")).to_have_text("Row 8, column 9")
        expect(page.locator("#chart .restored .curve")).to_be_visible()
        assert fits_the_screen(page)
        assert downloaded(page, "Save CSV").suggested_filename.endswith("rows-8-8-cols-9-9.csv")

        page.route("**/health", lambda route: route.fulfill(body="half an answer"))
        expect(page.locator("#devices")).to_have_text("No connection")
        page.unroute("**/health")
        expect(page.locator("#trouble")).to_be_hidden()
