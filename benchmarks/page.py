"""The page's delays in Chromium, and what an open page costs a sweep, on the simulated rig in real time.

python -m benchmarks.page [--rows 45] [--cols 90] [--screenshot docs/images/page.png]
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from testkit.browser import chromium, point_at, visit
from testkit.daemon import Daemon, until
from testkit.rig import raw_of

REPEATS = 40
CHART, PICTURE = ["#chart", "replaceChildren"], ["#restored canvas", "drawImage"]

# Notes when each pixel of the live picture is first on the screen, in seconds since 1970.
WATCH_LIVE = """() => {
    window.firstSeen = {};
    const context = document.querySelector("#live canvas").getContext("2d");
    const draw = context.drawImage.bind(context);
    context.drawImage = (bitmap, x, y) => {
        draw(bitmap, x, y);
        const { data } = context.getImageData(0, 0, bitmap.width, bitmap.height);
        requestAnimationFrame(() => setTimeout(() => {
            for (let at = 0; at < data.length / 4; at++) {
                if (data[4 * at + 3]) firstSeen[at] ??= Date.now() / 1000;
            }
        }));
    };
}"""
# Promises the milliseconds from the next input until `method` has drawn on `selector`, and been painted.
TIME_ANSWER = """([selector, method]) => {
    window.answered = new Promise((resolve) => {
        let askedMs;
        const note = (event) => askedMs ??= event.timeStamp;
        for (const type of ["pointerup", "input"]) addEventListener(type, note, true);
        const node = document.querySelector(selector);
        const target = node.getContext?.("2d") ?? node;
        target[method] = (...given) => {
            delete target[method];
            target[method](...given);
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - askedMs)));
        };
    });
}"""


def report(what, times_ms):
    median, usual, worst = np.percentile(times_ms, (50, 95, 100))
    print(f"{what}: median {median:.0f} ms, 95% {usual:.0f} ms, worst {worst:.0f} ms, of {len(times_ms)}")


def sweep(daemon, size, page=None):
    scan_id = daemon.submit(**size, mode="sweep", name="Sugar beet", plot="A7" if page else "A6")
    if page:
        page.evaluate("(id) => { location.hash = `scan=${id}`; }", scan_id)
    until(lambda: daemon.scan(scan_id)["state"] not in ("queued", "running"), 3600, slowest_s=1)
    daemon.wait_done(scan_id)
    raw = raw_of(daemon.folder(scan_id))
    print(f"Sweep with {'a' if page else 'no'} page: {raw.duration_s:.2f} s, {len(raw.scene)} frames")
    return scan_id, raw


def pixel_delays_ms(page, raw):
    """From the end of the last frame that a pixel is resampled from, until the pixel is on the screen."""
    frames = raw.scene
    ends_s = frames["utc_s"] + frames["exposure_ms"] / 2000
    delays_ms = []
    for at, seen_s in page.evaluate("firstSeen").items():
        row, col = divmod(int(at), raw.done.shape[1])
        own = (frames["row"] == row) & (np.abs(frames["col"] - col) <= 1) & (ends_s < seen_s)
        if own.any():
            delays_ms.append(1000 * (seen_s - ends_s[own].max()))
    return delays_ms


def answer_ms(page, drawing, act):
    page.evaluate(TIME_ANSWER, drawing)
    act()
    taken_ms = page.evaluate("answered")
    page.wait_for_timeout(200)
    return taken_ms


def time_looks(page, rows, cols):
    cells = np.random.default_rng(0).integers((rows, cols), size=(REPEATS, 2)).tolist()
    clicks = [lambda cell=cell: page.mouse.click(*point_at(page, "restored", *cell)) for cell in cells]
    report("Click to spectrum", [answer_ms(page, CHART, click) for click in clicks])
    page.get_by_label("Show").select_option("band")
    page.wait_for_timeout(1000)
    slides = [lambda nm=nm: page.locator("#band").fill(str(nm)) for nm in range(450, 450 + 10 * REPEATS, 10)]
    report("Slider to another band", [answer_ms(page, PICTURE, slide) for slide in slides])


def time_health(daemon, scan_id):
    parts = ("export?format=envi", "report.html", "table.csv", "pictures/unusual")
    times_ms = []
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(daemon.http.get, f"/scans/{scan_id}/{part}") for part in parts]
        while not all(job.done() for job in jobs):
            times_ms.append(1000 * daemon.http.get("/health").elapsed.total_seconds())
            time.sleep(0.02)
    for job in jobs:
        job.result().raise_for_status()
    report("/health during an export, a report, a table and a map", times_ms)


def weigh(daemon, scan_id):
    for requests in (300, 600, 900):
        for part in ("live.png", "spectrum?region=0,0", "pictures/NDVI") * 100:
            daemon.http.get(f"/scans/{scan_id}/{part}").raise_for_status()
        processes = {"daemon": daemon.process} | {
            name: daemon.child(name) for name in ("live picture", "viewer")
        }
        sizes = ", ".join(f"{name} {each.memory_info().rss / 1e6:.1f}" for name, each in processes.items())
        print(f"Memory in MB after {requests} requests: {sizes}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=45)
    parser.add_argument("--cols", type=int, default=90)
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()
    size = {"rows": options.rows, "cols": options.cols}
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), "--realtime") as daemon:
        daemon.wait_done(daemon.submit(name="Warm-up"))
        sweep(daemon, size)
        daemon.http.post("/white").raise_for_status()
        with chromium() as browser, visit(browser, daemon.url) as page:
            page.evaluate(WATCH_LIVE)
            page.wait_for_timeout(5000)  # a user chooses a preset
            scan_id, raw = sweep(daemon, size, page)
            report("Measured pixel to screen", pixel_delays_ms(page, raw))
            expect(page.locator("#restored")).to_be_visible()
            time_looks(page, **size)
            if options.screenshot:
                page.get_by_label("Show").select_option("NDVI")
                page.mouse.click(*point_at(page, "restored", options.rows * 2 // 3, options.cols // 2))
                page.wait_for_timeout(1000)
                page.screenshot(path=options.screenshot)
        time_health(daemon, scan_id)
        weigh(daemon, scan_id)


if __name__ == "__main__":
    main()
