"""A hand-held white as a guided step."""

from playwright.sync_api import expect

from scanner.models import HOLD_THE_WHITE, TAKE_THE_WHITE_AWAY
from testkit.browser import PHONE, button, press


def test_a_second_hand_held_scan_links_to_the_first_and_then_waits_for_its_own_start(open_page, daemon):
    assert daemon.capture(kind="hand")["state"] == "done"
    first, second = daemon.submit(white="hand", plot="<b>H1"), daemon.submit(white="hand", plot="H2")
    with open_page(second, PHONE) as page:
        guide, scan = page.locator("#guide"), page.locator("#scan")
        expect(guide).to_contain_text("Plot <b>H1 needs its closing white")
        expect(scan.get_by_role("link", name="Plot <b>H1")).to_have_attribute("href", f"#scan={first}")
        expect(scan).not_to_contain_text("Hold the white")
        expect(button(page, "Resume")).to_be_hidden()

        press(page, "Resume Plot <b>H1")
        expect(guide).to_contain_text("Plot H2 is next, and waits for you")
        daemon.wait_done(first)
        assert (daemon.scan(second)["state"], daemon.scan(second)["pixels_done"]) == ("paused", 0)

        press(page, "Resume Plot H2")
        expect(guide).to_contain_text("Plot H2 needs its closing white")


def test_take_white_preselects_the_kind_that_a_scan_asks_for_and_the_header_names_it(open_page, daemon):
    (daemon.data_dir / "references/white-hand.npz").unlink(missing_ok=True)
    with open_page() as page:
        guide = page.locator("#guide")
        press(page, "Take white")
        press(page, "Take it now")
        expect(page.locator("#toast")).to_have_text("The white is stored.")
        expect(page.locator("#white")).to_contain_text("Panel white")

        scan_id = daemon.submit(white="hand", plot="H3")
        expect(guide).to_contain_text("Plot H3 needs a white held by hand")
        press(page, "Take white")
        expect(page.get_by_role("radio", name="By hand")).to_be_checked()
        press(page, "Take it now")
        expect(page.locator("#white")).to_contain_text("Hand white")
        expect(guide).to_contain_text("Take it away, then resume")
        assert (daemon.scan(scan_id)["need"], daemon.scan(scan_id)["pixels_done"]) == ("white_away", 0)


def test_the_header_says_that_a_scan_waits_and_the_guide_takes_its_white(open_page, daemon):
    (daemon.data_dir / "references/white-hand.npz").unlink(missing_ok=True)
    scan_id = daemon.submit(white="hand", plot="H4")
    with open_page(screen=PHONE) as page:
        expect(page.locator("#devices")).to_contain_text("Waiting for you")
        expect(page.locator("#guide")).to_contain_text("Hold the white close in front")
        expect(page.locator("#guide")).not_to_contain_text("hsscan white")  # the daemon would refuse it
        press(page, "Read the white")
        expect(page.locator("#guide")).to_contain_text("Plot H4 waits for the white to go")
        press(page, "Resume Plot H4")
        expect(page.locator("#guide")).to_contain_text("Plot H4 needs its closing white")
        daemon.tell(scan_id, "cancel").raise_for_status()
        expect(page.locator("#devices")).to_contain_text("Rig ready")


def test_a_running_scan_says_when_to_hold_the_white_and_when_to_take_it_away(open_page, daemon, crop_scan):
    """These phases are over within seconds, so the queue's answer is held at each."""
    running = daemon.scan(crop_scan) | {"state": "running", "white": "hand"}
    with open_page(screen=PHONE) as page:
        page.route("**/queue", lambda route: route.fulfill(json={"scans": [running], "references": []}))
        for phase, words in (
            (HOLD_THE_WHITE, "Keep the white in front of the scanner."),
            (TAKE_THE_WHITE_AWAY, "Take the white away now."),
            ("checking itself", "Keep the white away, and leave the scanner where it is."),
        ):
            running["phase"] = phase
            expect(page.locator("#guide-advice")).to_have_text(words)
            expect(page.locator("#guide-scan")).to_have_text("Plot A7")
        running["phase"] = "scanning"
        expect(page.locator("#guide")).to_be_hidden()
