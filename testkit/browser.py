"""Chromium with a page that records what a field page must never do."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from testkit.daemon import until

LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True}
PATIENCE_MS = 60_000
PAINTED_PIXELS = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.filter((value, index) => index % 4 === 3 && value).length"""

# Chromium would draw its own window's parts anew for each visit, which costs more than the page does.
_UNSEEN = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"
# The list replaces Playwright's own, so it repeats the features that would use the network.
_NETWORKED = (
    "MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,AimEnabled,LensOverlay,"
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable"
)
_FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--kiosk",
    f"--disable-features={_UNSEEN},{_NETWORKED}",
]

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "The page's tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


@contextmanager
def visit(browser, origin, path="/", screen=LAPTOP, refusals=()):
    """Open a page. On leaving, fail on a request to elsewhere, or on a console error.

    `refusals` are the errors to expect: HTTP statuses, or words of Chromium's such as "net::ERR".
    """
    faults = []
    expected = [f"status of {each}" if isinstance(each, int) else each for each in refusals]

    def on_console(message):
        if message.type == "error" and not any(text in message.text for text in expected):
            faults.append(f"{message.text} at {message.location['url']}")

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith((f"{origin}/", "data:")):
            faults.append(f"A request left the daemon: {request.url}")

    with browser.new_context(**screen) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(origin + path)
        yield page
        assert not faults, faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def fill_order(page, **texts):
    """Type into the form for a new scan, by the names of its fields."""
    page.locator("#order details").evaluate("(details) => { details.open = true; }")
    for name, text in texts.items():
        page.locator(f"#order [name={name}]").fill(str(text))


def start(page):
    """Start the scan in the form, and return its id once the page has opened it."""
    with page.expect_response("**/scans") as answer:
        press(page, "Start scan")
    scan_id = answer.value.json()["id"]
    page.wait_for_url(f"**#scan={scan_id}")
    return scan_id


def point_at(page, figure, row, col):
    """Return where the middle of a scan's pixel is on the screen."""
    canvas = page.locator(f"#{figure} canvas")
    until(lambda: painted(page, figure))  # its caption comes with it, and may move it
    canvas.scroll_into_view_if_needed()
    rows, cols = canvas.evaluate("(canvas) => [canvas.height, canvas.width]")
    box = canvas.bounding_box()
    return box["x"] + (col + 0.5) / cols * box["width"], box["y"] + (row + 0.5) / rows * box["height"]


def drag(page, figure, first, last):
    page.mouse.move(*point_at(page, figure, *first))
    page.mouse.down()
    page.mouse.move(*point_at(page, figure, *last), steps=3)
    page.mouse.up()


def painted(page, figure):
    return page.locator(f"#{figure} canvas").evaluate(PAINTED_PIXELS)


def downloaded(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value
