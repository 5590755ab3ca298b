"""The form for a new scan, and the region that is drawn for it."""

import math

import pytest
from playwright.sync_api import expect

from testkit.browser import PHONE, button, drag, fill_order, press, start


@pytest.fixture(scope="module")
def preview(daemon):
    return daemon.wait_done(daemon.submit(preview=True, mode=None))


def test_a_double_click_starts_one_scan(open_page, daemon):
    before = daemon.http.get("/scans").headers["X-Total-Count"]
    with open_page() as page:
        fill_order(page, rows=2, cols=3, plot="E1")
        button(page, "Start scan").hover()
        page.mouse.down()
        page.mouse.up()
        # The daemon has answered and the form is cleared before the second half comes.
        expect(page.locator("#order [name=plot]")).to_have_value("")
        button(page, "Start scan").hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        expect(button(page, "Start scan")).to_be_enabled()
    scans = daemon.http.get("/scans")
    assert (int(scans.headers["X-Total-Count"]) - int(before), scans.json()[0]["plot"]) == (1, "E1")


def test_a_refused_form_is_explained_in_its_own_words_where_they_can_be_seen(open_page, daemon):
    with open_page(screen=PHONE, refusals=[422]) as page:
        refusal = page.locator("#refusal")
        for typed, words in (
            ({"exposures": "7,5"}, "with spaces and decimal points"),
            ({"exposures": 1}, "Exposures must be at least 3.8 ms."),
            ({"exposures": "", "cols": 600}, "Columns must be at most 512."),
            ({"rows": 2.5}, "Rows must be a whole number."),
            ({"exposures": 200, "rows": 150, "cols": 150}, "GB of memory"),
            ({"repeat": 5000, "rows": 2}, "The time between repeats must be at most 1,440 min."),
        ):
            fill_order(page, **typed)
            page.keyboard.press("Tab")
            expect(refusal).to_contain_text(words)
            expect(refusal).to_be_in_viewport(ratio=0.9)

        page.get_by_text("More settings").click()
        press(page, "Start scan")
        expect(page.locator("#order [aria-invalid=true]")).to_have_attribute("name", "repeat")
        expect(page.locator("#order [name=repeat]")).to_be_in_viewport()
        expect(refusal).to_be_in_viewport(ratio=0.9)
    assert daemon.http.post("/scans", json={"rows": 150, "cols": 150}).status_code == 422


def test_a_box_on_a_preview_is_scanned_where_it_was_drawn(open_page, daemon, preview):
    with open_page(preview["id"]) as page:
        expect(page.locator("#measured")).to_be_visible()
        drag(page, "measured", (7, 11), (5, 8))
        press(page, "Scan region")
        expect(page.locator("#zoom")).to_be_visible()
        fill_order(page, rows=6, cols=8)
        page.get_by_label("Fastest").check()
        zoom = daemon.wait_done(start(page))
        expect(page.locator("#zoom")).to_be_hidden()
    pitch_deg, middle = preview["plan"]["pitch_deg"], (preview["plan"]["rows"] - 1) / 2
    assert zoom["centre_deg"] == pytest.approx([(9.5 - middle) * pitch_deg, (middle - 6) * pitch_deg])
    assert (zoom["rows"], zoom["cols"], zoom["exposures_ms"]) == (6, 8, [3.8])
    assert zoom["pitch_deg"] == pytest.approx(pitch_deg / 2, rel=0.01)


def test_a_box_near_a_previews_edge_is_trimmed_to_the_reach(open_page, daemon, preview):
    with open_page(preview["id"]) as page:
        expect(page.locator("#measured")).to_be_visible()
        drag(page, "measured", (0, 0), (1, 1))
        press(page, "Scan region")
        expect(page.locator("#toast")).to_contain_text("Draw one nearer the middle")

        drag(page, "measured", (0, 0), (6, 6))
        press(page, "Scan region")
        expect(page.locator("#zoom")).to_contain_text("trimmed to the prisms' reach")
        fill_order(page, rows=4, cols=4)
        zoom = daemon.scan(start(page))
    # The box's inner corner stays half a pixel from the axis, and its outer one comes in to the rim.
    inner_deg, outer_deg = preview["plan"]["pitch_deg"] / 2, preview["plan"]["reach_deg"] / math.sqrt(2)
    middle_deg = (inner_deg + outer_deg) / 2
    assert zoom["centre_deg"] == pytest.approx([-middle_deg, middle_deg], rel=0.01)
    assert zoom["pitch_deg"] == pytest.approx((outer_deg - inner_deg) / 4, rel=0.01)


def test_scan_region_is_in_view_on_a_small_screen_after_drawing_a_box(open_page, preview):
    with open_page(preview["id"], PHONE) as page:
        expect(page.locator("#restored")).to_be_visible()
        drag(page, "restored", (3, 5), (5, 8))
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator("#choice-text")).to_contain_text("Rows 3")
        place, tabs = button(page, "Scan region").bounding_box(), page.locator("nav").bounding_box()
        assert 0 < place["y"] < place["y"] + place["height"] <= tabs["y"]
        page.touchscreen.tap(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        expect(page.locator("#zoom")).to_be_in_viewport()
        expect(button(page, "Start scan")).to_be_in_viewport()
