"""The page when the daemon dies, cannot be reached, or does not know the browser."""

from playwright.sync_api import expect

from firmware_sim.controls import Controls
from testkit.browser import PHONE, button, fill_order, painted, press, start, visit
from testkit.daemon import until
from testkit.evidence import error_from_scene, measured


def test_a_scan_and_its_queue_outlive_a_kill_say_so_and_never_splice_two_plots(open_page, daemon):
    controls = Controls(daemon.data_dir)
    daemon.return_to_default_crop()
    daemon.set_realtime(True)
    first, second = (daemon.submit(rows=8, cols=10) for _ in range(2))
    reported = daemon.wait_pixels(first, 20)["pixels_done"]
    daemon.kill()
    controls.change(realtime=False, scene_seed=7)
    before = measured(daemon.folder(first))
    daemon.start()
    try:
        assert reported <= before.done.sum() < 80
        assert "scene differs" in daemon.wait_state(first, "paused")["message"]
        assert daemon.wait_state(second, "paused")["held_by"] == first
        daemon.tell(first, "resume").raise_for_status()
        daemon.wait_state(first, "paused")
        assert (measured(daemon.folder(first)).done == before.done).all(), "two plots were spliced"
    finally:
        controls.change(scene_seed=0)

    (told,) = daemon.scan(first)["interruptions"]
    assert "crash" in told and f"{before.done.sum()} of 80 pixels" in told
    with open_page(first) as page:
        expect(page.get_by_text(told)).to_be_visible()
        expect(page.locator("#guide")).to_contain_text("scene differs")
        with page.expect_response("**/resume?*"):
            page.get_by_role("button", name="Resume Scan").click()
    assert daemon.wait_done(first)["interruptions"] == [told]
    assert daemon.wait_done(second)["interruptions"] == []
    assert before.lost_or_changed(daemon.folder(first)) == 0
    resumed, calm = (error_from_scene(daemon.folder(scan)) for scan in (first, second))
    assert resumed.is_no_worse_than(calm)


def test_a_lost_connection_times_out_and_the_page_recovers(open_page, daemon, crop_scan):
    with open_page(crop_scan, refusals=["net::ERR"]) as page:
        page.clock.install()
        until(lambda: page.locator("#restored").is_visible() and painted(page, "restored"))
        fill_order(page, rows=2, cols=3, plot="unanswered")

        # As at the edge of the Wi-Fi: the order arrives, but nothing comes back.
        page.route("**/*", lambda route: route.request.url.endswith("/scans") and route.fetch())
        page.get_by_label("Show").select_option("NDVI")
        press(page, "Start scan")
        until(lambda: page.title() and daemon.http.get("/scans?q=unanswered").json())
        page.clock.fast_forward(20_000)
        expect(page.locator("#refusal")).to_contain_text("No answer came")
        expect(page.locator("#devices")).to_have_text("No connection")
        expect(page.locator("#meaning")).to_contain_text("does not answer")

        page.unroute_all(behavior="ignoreErrors")
        expect(page.locator("#trouble")).to_be_hidden()
        expect(page.locator("#scale-high")).to_be_visible()
        assert painted(page, "restored") == 300
        scan_id = start(page)
        assert [scan["id"] for scan in daemon.http.get("/scans?q=unanswered").json()] == [scan_id]

        page.route("**/health", lambda route: route.fulfill(body="half an answer"))
        expect(page.locator("#devices")).to_have_text("No connection")


def test_a_wrong_token_leads_to_a_sign_in_page_that_keeps_tokens_out_of_addresses(browser, daemon, crop_scan):
    with visit(browser, daemon.url, f"/?token=mistyped#scan={crop_scan}", PHONE, refusals=[401]) as page:
        expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
        assert page.url == f"{daemon.url}/#scan={crop_scan}"
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))

        page.get_by_label("Token").fill("שגוי")
        with page.expect_response("**/sign-in") as answer:
            press(page, "Sign in")
        assert answer.value.status == 401
        page.get_by_label("Token").fill(daemon.token)
        press(page, "Sign in")
        expect(page.locator("#title")).to_have_text("Beet")
        assert not any(daemon.token in address for address in addresses)

        page.context.clear_cookies()  # as when the daemon is given another token
        expect(button(page, "Sign in")).to_be_visible()
    assert daemon.token not in daemon.log()
    assert daemon.http.get("/table.csv", headers={"Authorization": ""}).status_code == 401
