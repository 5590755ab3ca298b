"""Chromium with a page that records what a field page must never do."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
PATIENCE_MS = 60_000
PAINTED_PIXELS = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.filter((value, index) => index % 4 === 3 && value).length"""

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "The page's tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def visit(browser, origin, path="/", screen=LAPTOP, refusals=()):
    """Open a page. On leaving, fail on a console error other than `refusals`, or a request to elsewhere."""
    faults = []
    expected = [f"status of {status}" for status in refusals]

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
        assert not faults


def point_at(page, figure, row, col):
    """Return where the middle of a scan's pixel is on the screen."""
    canvas = page.locator(f"#{figure} canvas")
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


def downloaded(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    return started.value
