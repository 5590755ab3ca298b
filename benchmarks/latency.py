"""Time the daemon's start and its answers, with 2,000 stored scans, while the rig and the worker are busy.

    python -m benchmarks.latency [--seconds 30]

Each time is a whole request from another process over loopback.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from firmware_sim.controls import Controls
from testkit.daemon import Daemon, until

STORED_SCANS, STARTS = 2000, 5
SWEEP = {"rows": 45, "cols": 90, "mode": "sweep"}
LIMIT_MS, READY_S = 50, 2


def store_copies(daemon, scan):
    for number in range(2, STORED_SCANS + 1):
        copy = scan | {
            "id": f"stored-{number}",
            "number": number,
            "plot": f"P{number % 97}",
            "notes": "leaf " * 40,
        }
        daemon.folder(copy["id"]).mkdir()
        (daemon.folder(copy["id"]) / "scan.json").write_text(json.dumps(copy))


def time_starts(daemon, title):
    walls_s, cpus_s = [], []
    for _ in range(STARTS):
        began_s = time.perf_counter()
        with daemon:
            daemon.health()
            walls_s.append(time.perf_counter() - began_s)
            cpus_s.append(sum(daemon.process.cpu_times()[:2]))
    print(f"Ready with {title}: {np.median(walls_s):.2f} s, of which CPU {np.median(cpus_s):.2f} s (medians)")
    return np.median(walls_s) <= READY_S


def time_answers(daemon, title, scan_id, seconds, is_as_stated):
    paths = {
        "GET /health": "/health",
        "GET /scans/{id}": f"/scans/{scan_id}",
        "GET /scans, last page": f"/scans?offset={STORED_SCANS - 50}",
        "GET /scans?q=": "/scans?q=p7+leaf",
    }
    times_ms, end_s = defaultdict(list), time.monotonic() + seconds
    while time.monotonic() < end_s:
        counts = is_as_stated()
        for name, path in paths.items():
            time.sleep(0.005)
            began_s = time.perf_counter()
            daemon.http.get(path).raise_for_status()
            if counts:
                times_ms[name].append(1000 * (time.perf_counter() - began_s))
    print(title)
    for name, values in times_ms.items():
        median, p99, most = np.percentile(values, [50, 99, 100])
        print(f"  {name:22} median {median:5.1f} ms, p99 {p99:5.1f}, max {most:5.1f}, of {len(values)}")
    return bool(times_ms) and all(np.percentile(values, 99) <= LIMIT_MS for values in times_ms.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=30, help="Of each measurement; a sweep lasts 46.")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "rig.toml").write_text("[service]\nwatchdog_s = 3600\n")  # so that the hang lasts
        daemon, controls = Daemon(folder, "--config", folder / "rig.toml"), Controls(folder)
        passed = [time_starts(daemon, "no scans")]
        with daemon:
            finished = daemon.wait_done(daemon.submit(**SWEEP))
        store_copies(daemon, finished)
        passed.append(time_starts(daemon, f"{STORED_SCANS} scans"))

        def scanning_and_restoring():
            again = {"method": "hs-dncnn", "overwrite": True}
            if not daemon.scan(finished["id"])["processing"]:
                daemon.http.post(f"/scans/{finished['id']}/process", json=again).raise_for_status()
            health = daemon.health()
            return health["running"] == running and health["worker"] == "busy"

        controls.change(realtime=True)
        with daemon:
            until(lambda: daemon.health()["worker"] == "ready")
            running = daemon.submit(**SWEEP)
            daemon.wait_pixels(running)
            title = "During a real-time sweep and a restoration"
            passed.append(time_answers(daemon, title, running, seconds, scanning_and_restoring))
            daemon.tell(running, "cancel")
            running = daemon.submit(**SWEEP)
            daemon.wait_pixels(running)
            controls.inject("usb_hang")
            until(lambda: not controls.pending("usb_hang"))
            title = "While a USB read hangs, and a restoration runs"
            passed.append(time_answers(daemon, title, running, seconds, scanning_and_restoring))
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
