"""Kill a real-time daemon at random moments, then inject every fault, and check each pixel and cube.

    python -m benchmarks.soak [--kills 100] [--no-faults] [--seed 0]

Step scans and sweeps alternate. Half the kills take the daemon's children too, as a power cut would; what a
power cut does to the disk's cache is not simulated. Needs Linux, and takes about half an hour.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

from firmware_sim.controls import Controls
from tests.service.daemon import Daemon, until
from tests.service.evidence import error_from_scene, measured
from tests.service.faults import OUTSIDE_FAULTS, WIRE_FAULTS

REQUESTS = {
    "step": {"rows": 10, "cols": 12, "mode": "step"},
    "sweep": {"rows": 20, "cols": 24, "mode": "sweep"},
}
LONGEST_LIFE_S = 15  # from homing: time to take a white, check the scene and finish a scan
EARLY_KILLS, STARTING_S = 0.1, 4  # the share that does not wait for homing, and their longest life
UNDISTURBED_SCANS = 3
MEAN_MARGIN, WORST_MARGIN = 1.25, 2.0  # over the undisturbed scans' errors, which vary by chance too


class Soak:
    def __init__(self, daemon):
        self.daemon = daemon
        self.modes, self.causes, self.seen = {}, {}, {}
        self.pixels_checked = self.pixels_harmed = 0

    def submit(self, mode, cause, pixels=0):
        scan_id = self.daemon.submit(**REQUESTS[mode])
        self.modes[scan_id], self.causes[scan_id] = mode, cause
        self.check_pixels(scan_id, self.daemon.wait_pixels(scan_id, pixels)["pixels_done"])
        return scan_id

    def check_pixels(self, scan_id, reported):
        """All that the daemon reported must be on disk, and all that was there before must be the same."""
        folder = self.daemon.folder(scan_id)
        now = measured(folder)
        self.pixels_harmed += max(reported - int(now.done.sum()), 0)
        if before := self.seen.get(scan_id):
            self.pixels_checked += int(before.done.sum())
            self.pixels_harmed += before.lost_or_changed(folder)
        self.seen[scan_id] = now

    def finish(self, scan_id):
        self.check_pixels(scan_id, self.daemon.wait_done(scan_id)["pixels_total"])
        del self.seen[scan_id]
        return scan_id

    def kill_often(self, kills, rng):
        modes, waiting, moments = cycle(REQUESTS), [], Counter()
        for number in range(kills):
            if not (early := rng.random() < EARLY_KILLS):
                until(lambda: self.daemon.health()["devices"]["state"] in ("ready", "busy"))
            death_s = time.monotonic() + rng.uniform(0, STARTING_S if early else LONGEST_LIFE_S)
            while True:
                waiting += [self.submit(next(modes), "kills") for _ in range(2 - len(waiting))]
                scans = [self.daemon.scan(scan_id) for scan_id in waiting]
                if scans[0]["state"] in ("done", "paused", "failed"):
                    self.finish(waiting.pop(0))
                elif time.monotonic() >= death_s:
                    break
                time.sleep(0.05)
            self.daemon.kill(with_children=number % 2)
            moments.update(
                [scan["phase"] or scan["state"] for scan in scans if scan["state"] != "queued"]
                or ["starting"]
            )
            for scan in scans:
                self.check_pixels(scan["id"], scan["pixels_done"])
            self.daemon.start()
        for scan_id in waiting:
            self.finish(scan_id)
        print(f"{kills} kills, which found scans: {dict(moments.most_common())}", flush=True)

    def inject_every_fault(self):
        for mode in REQUESTS:
            for name, fault in (WIRE_FAULTS | OUTSIDE_FAULTS).items():
                self.finish(fault(self.daemon, lambda pixels=0, m=mode, n=name: self.submit(m, n, pixels)))
        print(f"{len(WIRE_FAULTS | OUTSIDE_FAULTS)} faults, each in a step scan and in a sweep", flush=True)

    def pauses_on_another_scene(self, mode):
        controls, scan_id = Controls(self.daemon.data_dir), self.submit(mode, "another scene", pixels=30)
        self.daemon.kill()
        before = measured(self.daemon.folder(scan_id)).done
        controls.change(scene_seed=7)
        self.daemon.start()
        state = self.daemon.wait_state(scan_id, "paused", "done")["state"]
        untouched = (measured(self.daemon.folder(scan_id)).done == before).all()
        controls.change(scene_seed=0)
        self.daemon.tell(scan_id, "resume")
        self.finish(scan_id)
        print(f"A {mode} scan resumed onto another scene is {state}; no pixel added: {untouched}")
        return state == "paused" and untouched

    def cubes_are_as_good(self, mode):
        errors = {
            key: error_from_scene(self.daemon.folder(key)) for key, its in self.modes.items() if its == mode
        }
        calm = [errors.pop(key) for key in list(errors) if self.causes[key] == "undisturbed"]
        mean, worst, flagged = map(max, zip(*calm, strict=True))
        for title, group in (("undisturbed", calm), ("disturbed", errors.values())):
            means, worsts, flags = zip(*group, strict=True)
            print(
                f"{mode}, {len(means)} {title}: mean error {min(means):.4f}-{max(means):.4f}, "
                f"worst {min(worsts):.3f}-{max(worsts):.3f}, at most {max(flags)} pixels flagged"
            )
        worse = [
            f"  worse: {key} ({self.causes[key]}) {error}"
            for key, error in errors.items()
            if not (error.mean <= MEAN_MARGIN * mean and error.worst <= WORST_MARGIN * worst)
            or error.flagged_pixels > flagged
        ]
        print(*worse, sep="\n", end="\n" * bool(worse))
        return not worse


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--no-faults", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the scans.")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Daemon(arguments.keep or Path(scratch), "--realtime") as daemon,
    ):
        soak = Soak(daemon)
        for mode in list(REQUESTS) * UNDISTURBED_SCANS:
            soak.finish(soak.submit(mode, "undisturbed"))
        if not arguments.no_faults:
            soak.inject_every_fault()
        soak.kill_often(arguments.kills, random.Random(arguments.seed))
        passed = [
            check(mode)
            for check in (soak.pauses_on_another_scene, soak.cubes_are_as_good)
            for mode in REQUESTS
        ]
    print(f"All {len(soak.modes)} scans are done.")
    print(f"{soak.pixels_harmed} pixels lost or changed, in {soak.pixels_checked} comparisons")
    return not all(passed) or soak.pixels_harmed > 0


if __name__ == "__main__":
    sys.exit(main())
