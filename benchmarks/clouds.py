"""Restored scans under passing clouds, against the same sky with one white at the start.

python -m benchmarks.clouds [--first-seed N] [--sweep]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from scanner.geometry import plan_scan
from scanner.models import ScanRequest
from scanner.store import read_white
from testkit.rig import compute_restored, raw_of, temporary_rig
from testkit.scenes import misses_and_flags


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scene", type=Path, help="a cube; left out: the built-in crop")
    parser.add_argument("--sweep", action="store_true", help="45 x 90 at 10 ms, not 30 x 40 at 10,50,200")
    given = parser.parse_args()
    request = {"rows": 45, "cols": 90, "exposures_ms": [10]} if given.sweep else {}
    grid = ScanRequest(**request)
    scene, judged = given.scene, partial(misses_and_flags, compute=compute_restored)

    with temporary_rig(scene=scene) as rig:
        folder = rig.scan(**request)
        clear_s = raw_of(folder).duration_s
        measuring_s = plan_scan(grid, rig.config, True).measuring_s
        print(f"clear sky: {clear_s:.1f} s, whites {clear_s / measuring_s - 1:.1%}, ", end="")
        print(f"within 3%: {1 - judged(rig, folder)[0].mean():.1%}")
    print("seed  within 3%  flagged  misses flagged  longer  with one white")
    for seed in range(given.first_seed, given.first_seed + 5):
        with temporary_rig(clouds=True, seed=seed, scene=scene) as rig:
            folder = rig.scan(**request)
            missed, flagged = judged(rig, folder)
            one_white = judged(rig, folder, read_white(folder))[0]
            print(
                f"{seed:4}  {1 - missed.mean():9.1%}  {flagged.mean():7.1%}  "
                f"{np.sum(missed & flagged):7} of {missed.sum():<3}  "
                f"{raw_of(folder).duration_s / clear_s - 1:6.1%}  {1 - one_white.mean():14.1%}"
            )


if __name__ == "__main__":
    main()
