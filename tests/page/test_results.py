"""Finished scans on the page: reading, annotating, finding and deleting them."""

from playwright.sync_api import expect

from testkit.browser import PHONE, downloaded, drag, point_at, press, visit


def test_scans_are_annotated_found_and_moved_to_the_trash(open_page, daemon, crop_scan):
    scan_id = daemon.wait_done(daemon.submit(name="Edge"))["id"]
    with open_page(scan_id) as page:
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


def test_hostile_names_stay_text_in_the_page_and_the_report(open_page, hostile_scans):
    with open_page(hostile_scans[-1]["id"]) as page:
        for name in (scan["name"] for scan in reversed(hostile_scans)):
            page.locator("#scans b").get_by_text(name, exact=True).click()
            expect(page.locator("#title")).to_have_text(name)
            press(page, "Delete")
            expect(page.locator("#question-text")).to_contain_text(name)
            press(page, "Go back")
            assert page.locator("body script, img[src=x]").count() == 0

        assert "<script>" in name
        expect(page.locator("#measured")).to_be_visible()
        press(page, "Download")
        text = downloaded(page, "Report").path().read_text()
        page.goto("about:blank")
        page.set_content(text)
        expect(page.locator("h1")).to_contain_text(name)
        assert page.locator("script, img[src=x]").count() == 0


def test_a_spectrum_is_compared_with_a_file(open_page, crop_scan):
    with open_page(crop_scan) as page:
        expect(page.locator("#restored")).to_be_visible()
        drag(page, "restored", (2, 3), (4, 6))
        expect(page.locator("#legend")).to_contain_text("mean of 12 pixels")
        page.locator("#reference").set_input_files(downloaded(page, "Save CSV").path())
        expect(page.locator("#legend .reference")).to_contain_text("NSAD 0.000")


def test_a_phone_shows_a_tapped_pixels_spectrum(open_page, crop_scan):
    def fits_the_screen():
        return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    with open_page(crop_scan, PHONE) as page:
        expect(page.locator("#restored")).to_be_visible()
        page.touchscreen.tap(*point_at(page, "restored", 8, 9))
        expect(page.locator("#choice-text")).to_have_text("Row 8, column 9")
        expect(page.locator("#chart .restored .curve")).to_be_visible()
        assert fits_the_screen()
        assert downloaded(page, "Save CSV").suggested_filename.endswith("rows-8-8-cols-9-9.csv")
        press(page, "New scan")
        assert fits_the_screen()


def test_the_docs_need_no_internet(browser, daemon):
    with visit(browser, daemon.url, "/docs", refusals=[401]) as page:
        page.get_by_label("Token").fill(daemon.token)
        press(page, "Sign in")
        expect(page.get_by_text("/scans/{scan_id}/export")).to_be_visible()
