"""Kill a daemon at random moments, inject every fault, and check each pixel and each cube.

    python -m benchmarks.soak [--only kills|wires|faults] [--mode step|sweep] [--kills 100] [--seed 0]

Step scans and sweeps alternate. The kills run on the fast clock, some while a raw.h5 is compacted. Half
take the daemon's children too, as a power cut would; the loss of the disk's cache is not simulated.
All faults run in real time, and those on the wires on the fast clock too. Needs Linux.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

from firmware_sim.controls import Controls
from testkit.daemon import Daemon
from testkit.evidence import Error, error_from_scene, measured
from testkit.faults import OUTSIDE_FAULTS, WIRE_FAULTS
from testkit.rig import raw_of

REQUESTS = {
    "step": {"rows": 10, "cols": 12, "mode": "step"},
    "sweep": {"rows": 20, "cols": 24, "mode": "sweep"},
}
MOMENTS = {"starting": 0.1, "scanning": 0.6, "restoring": 0.15, "compacting": 0.15}
LONGEST_LIFE_S = {
    "starting": 1.5,
    "scanning": 30,
    "restoring": 0.3,
    "compacting": 0.01,
}  # scanning is on the rig's clock
UNDISTURBED_SCANS = 3


class Soak:
    def __init__(self, daemon, tried_modes):
        self.daemon, self.tried_modes = daemon, tried_modes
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
        assert not raw_of(self.daemon.folder(scan_id)).can_append, "raw.h5 was not compacted"
        assert not any(self.daemon.folder(scan_id).glob(".partial-*.h5")), "a kill left a file behind"
        del self.seen[scan_id]
        return scan_id

    def kill_often(self, kills, rng):
        modes, found = cycle(self.tried_modes), Counter()
        for number in range(kills):
            (moment,) = rng.choices(list(MOMENTS), MOMENTS.values())
            scans = self.live_until(moment, rng.uniform(0, LONGEST_LIFE_S[moment]), modes)
            self.daemon.kill(with_children=number % 2)
            phase = next((scan["phase"] for scan in scans if scan["state"] == "running"), "between scans")
            if moment == "compacting" and not self.is_compacting():
                moment = "just after compacting"
            found[phase if moment == "scanning" else moment] += 1
            for scan in scans:
                self.check_pixels(scan["id"], scan["pixels_done"])
            self.daemon.start()
        for scan_id in list(self.seen):
            self.finish(scan_id)
        print(f"{kills} kills, during: {dict(found.most_common())}", flush=True)

    def live_until(self, moment, life_s, modes):
        """Keep the daemon at work until it is to die, and return what it last said of its scans."""
        memory = Controls(self.daemon.data_dir).memory
        now = (lambda: memory.time_s) if moment == "scanning" else time.monotonic
        death_s = math.inf if moment in ("restoring", "compacting") else now() + life_s
        while True:
            scans = self.daemon.http.get("/scans", params={"limit": len(self.seen) + 5}).json()
            scans = [scan for scan in scans if scan["id"] in self.seen]
            if now() >= death_s:
                return scans
            for scan in scans:
                if scan["state"] in ("done", "paused", "failed"):
                    self.finish(scan["id"])
            if math.isinf(death_s) and self.daemon.health()["worker"] == "busy":
                death_s = now() + life_s if moment == "restoring" else death_s
                if moment == "compacting" and self.catches_compaction():
                    time.sleep(life_s)
                    return scans
            unmeasured = sum(not scan["measured"] for scan in scans)
            if (unmeasured < 2 and moment == "scanning") or not scans:
                self.submit(next(modes), "kills")
            time.sleep(0.02)

    def is_compacting(self):
        """Whether the worker, alive or just killed, has a half-written copy of a raw.h5."""
        return any(
            any(self.daemon.folder(key).glob(f".partial-{self.worker_id}.*-raw.h5")) for key in self.seen
        )

    def catches_compaction(self):
        """Watch closely for half a second: a small scan is compacted in a few hundredths."""
        self.worker_id, until_s = self.daemon.child("restoration worker").pid, time.monotonic() + 0.5
        while time.monotonic() < until_s:
            if self.is_compacting():
                return True
            time.sleep(0.001)
        return False

    def inject(self, faults):
        for mode in self.tried_modes:
            for name, fault in faults.items():
                scan_id = fault(self.daemon, partial(self.submit, mode, name))
                self.check_pixels(scan_id, self.daemon.scan(scan_id)["pixels_done"])
                self.finish(scan_id)
        print(f"{len(faults)} faults, each in the modes {self.tried_modes}", flush=True)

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
        worst_calm = Error(*map(max, zip(*calm, strict=True)))
        for title, group in (("undisturbed", calm), ("disturbed", errors.values())):
            means, worsts, flags, *_ = zip(*group, strict=True)
            print(
                f"{mode}, {len(means)} {title}: mean error {min(means):.4f}-{max(means):.4f}, "
                f"worst {min(worsts):.3f}-{max(worsts):.3f}, at most {max(flags)} pixels flagged"
            )
        worse = [
            f"  worse: {key} ({self.causes[key]}) {error}"
            for key, error in errors.items()
            if not error.is_no_worse_than(worst_calm)
        ]
        print(*worse, sep="\n", end="\n" * bool(worse))
        return not worse

    def is_sound(self):
        cubes_are_good = [self.cubes_are_as_good(mode) for mode in self.tried_modes]
        print(f"All {len(self.modes)} scans are done.")
        print(
            f"{self.pixels_harmed} pixels lost or changed, in {self.pixels_checked} comparisons", flush=True
        )
        return all(cubes_are_good) and not self.pixels_harmed


@contextmanager
def soaking(data_dir, modes, *arguments):
    with Daemon(data_dir, *arguments) as daemon:
        soak = Soak(daemon, modes)
        for mode in modes * UNDISTURBED_SCANS:
            soak.finish(soak.submit(mode, "undisturbed"))
        yield soak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["kills", "wires", "faults"])
    parser.add_argument("--mode", choices=REQUESTS)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the scans.")
    arguments, passed = parser.parse_args(), []
    modes = [arguments.mode] if arguments.mode else list(REQUESTS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        if arguments.only in (None, "kills"):
            with soaking(folder / "kills", modes) as soak:
                soak.kill_often(arguments.kills, random.Random(arguments.seed))
                passed.append(soak.is_sound())
        if arguments.only in (None, "wires"):
            with soaking(folder / "wires", modes) as soak:
                soak.inject(WIRE_FAULTS)
                passed.append(soak.is_sound())
        if arguments.only in (None, "faults"):
            with soaking(folder / "faults", modes, "--realtime") as soak:
                soak.inject(WIRE_FAULTS | OUTSIDE_FAULTS)
                passed += [*map(soak.pauses_on_another_scene, modes), soak.is_sound()]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
