"""The page while the rig works, in real time so that it can be watched and stopped."""

import re
import zipfile

import numpy as np
import pytest
import spectral
from playwright.sync_api import expect

from firmware_sim.controls import Controls
from hscube.formats import read_cube
from scanner.analysis import compute_index
from testkit.browser import button, downloaded, fill_order, painted, point_at, press, start
from testkit.daemon import until

LONG = {"rows": 30, "cols": 40, "exposures_ms": [200]}  # minutes, so it ends only when it is told to


@pytest.fixture(scope="module")
def field_daemon(daemon):
    daemon.set_realtime(True)
    yield daemon
    daemon.set_realtime(False)


@pytest.mark.timeout(400)
def test_the_whole_job_from_start_to_envi(open_page, field_daemon, tmp_path):
    daemon = field_daemon
    with open_page() as page:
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
        with page.expect_response("**/resume?*"):
            press(page, "Resume")
        page.goto("about:blank")  # a scan does not depend on the page
        verdict = daemon.wait_state(scan_id, "done")["verdict"]
        page.go_back()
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


def test_a_white_by_hand_says_wait_while_a_scan_runs(open_page, field_daemon):
    scan_id = field_daemon.submit(**LONG, plot="B1")
    field_daemon.wait_state(scan_id, "running")
    with open_page(scan_id) as page:
        press(page, "Take white")
        dialog = page.locator("#white-dialog")
        for kind in ("Dark", "Full-field target", "By hand"):
            dialog.get_by_label(kind).check()
            expect(button(page, "Take it now")).to_be_disabled()
        expect(dialog).to_contain_text("Wait: Plot B1 is being scanned")
        expect(dialog).not_to_contain_text("Hold the panel")

        field_daemon.tell(scan_id, "cancel").raise_for_status()
        expect(dialog).to_contain_text("Hold the panel")
        expect(button(page, "Take it now")).to_be_enabled()


def test_a_pause_or_a_cancel_says_that_the_next_plot_will_start_and_can_make_it_wait(open_page, field_daemon):
    daemon = field_daemon
    first, second, third = (daemon.submit(**LONG, plot=plot) for plot in ("C1", "C2", "C3"))
    daemon.wait_state(first, "running")
    with open_page(first) as page:
        expect(page.locator("#next")).to_contain_text("Plot C2 starts by itself")
        press(page, "Pause")
        expect(page.locator("#question-text")).to_contain_text("Plot C2 will start")
        press(page, "Pause, and make the next wait")
        expect(page.locator("#guide")).to_contain_text("Plot C2 is next, and waits for you")
        assert [daemon.scan(each)["state"] for each in (first, second, third)] == ["paused"] * 3

        page.locator("#guide-scan").click()
        press(page, "Resume Plot C2")
        expect(page.locator("#state")).to_have_text("Running")
        press(page, "Cancel scan")
        expect(page.locator("#question-text")).to_contain_text("Plot C3 will start")
        press(page, "Cancel, and start the next")
        daemon.wait_state(third, "running")
        assert daemon.scan(second)["state"] == "cancelled"


def test_a_reload_keeps_the_form_and_a_running_reference(open_page, field_daemon):
    typed = {"rows": 45, "cols": 90, "site": "North farm", "operator": "Noa", "plot": "D4"}
    with open_page() as page:
        fill_order(page, **typed)
        page.locator("#order [name=white]").select_option("target")
        page.get_by_label("Quick look").check()
        press(page, "Take white")
        press(page, "Take it now")
        expect(page.locator("#guide")).to_contain_text("Keep the target in front")

        page.reload()
        for name, text in (typed | {"white": "target"}).items():
            expect(page.locator(f"#order [name={name}]")).to_have_value(str(text))
        expect(page.get_by_label("Quick look")).to_be_checked()
        expect(page.locator("#settings")).to_contain_text("White: stored target · North farm · Noa")
        expect(page.locator("#guide")).to_contain_text(re.compile(r"Taking the reference: .* left"))
        press(page, "Cancel white")
        expect(page.locator("#toast")).to_have_text("No reference was taken.")
    assert field_daemon.http.get("/white").json()[0]["state"] == "cancelled"


def test_a_cancelled_scan_keeps_its_pixels_and_is_not_told_to_resume(open_page, field_daemon):
    scan_id = field_daemon.submit(rows=15, cols=20, exposures_ms=[200])
    with open_page(scan_id) as page:
        field_daemon.wait_pixels(scan_id, 3)
        expect(page.locator("#light")).to_contain_text("of start")
        expect(page.locator("#pictures figure:visible")).to_have_id("live")
        press(page, "Cancel scan")
        press(page, "Cancel the scan")
        press(page, "Process so far")
        expect(page.locator("#verdict")).to_contain_text("not measured")
        expect(page.locator("#verdict")).not_to_contain_text("resume", ignore_case=True)
        expect(page.locator("#measured")).to_be_visible()
        page.mouse.click(*point_at(page, "measured", 14, 10))
        expect(page.locator("#legend .measured")).to_contain_text("left out (missing")


def test_a_missing_device_is_named(open_page, field_daemon):
    rig = Controls(field_daemon.data_dir)
    rig.change(spectrometer_plugged=False)
    with open_page() as page:
        try:
            expect(page.locator("#trouble")).to_contain_text("spectrometer", ignore_case=True)
            expect(page.locator("#devices")).to_contain_text("Rig missing")
        finally:
            rig.change(spectrometer_plugged=True)
        expect(page.locator("#devices")).to_contain_text("Rig ready")
