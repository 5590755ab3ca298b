"""Follow the memory and the open files of the daemon's processes over many scans.

python -m benchmarks.daemon_memory [--scans 200]
"""

import argparse
import tempfile
from pathlib import Path

from testkit.daemon import Daemon

WARM_UP_SCANS, READINGS = 10, 4


def scan(daemon, number):
    """Make a small scan, and follow and fetch it as a client would."""
    scan_id = daemon.submit(rows=8, cols=10, mode=("step", "sweep")[number % 2], plot=f"P{number}")
    daemon.http.get(f"/scans/{scan_id}/events").raise_for_status()
    daemon.wait_done(scan_id)
    daemon.http.get(f"/scans/{scan_id}/files/restored.h5").raise_for_status()
    daemon.http.get("/scans").raise_for_status()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=200)
    scans = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
        processes = {name: daemon.child(name) for name in ("device process", "restoration worker")}
        for number in range(-WARM_UP_SCANS, scans + 1):
            scan(daemon, number)
            if number >= 0 and number % max(scans // READINGS, 1) == 0:
                uses = [
                    f"{name} {process.memory_info().rss / 1e6:.1f} MB, {process.num_fds()} files"
                    for name, process in ({"daemon": daemon.process} | processes).items()
                ]
                print(f"After {number:3} scans: {'; '.join(uses)}", flush=True)


if __name__ == "__main__":
    main()
