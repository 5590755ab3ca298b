"""Where straight edges land in a 45 x 90 scan at 10 ms, and how wide they are.

python -m benchmarks.edges
"""

import argparse

import numpy as np

from testkit.rig import compute_reflectance, temporary_rig
from testkit.scenes import bars, edges


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exposure", type=float, default=10)
    given = parser.parse_args()
    print("mode   edges       nm  rms  worst row  rightward  leftward  width")
    for mode, upright in (("sweep", True), ("sweep", False), ("step", True)):
        with temporary_rig(scene=bars(45, 90, upright), seed=given.seed) as rig:
            cube = compute_reflectance(rig.scan(rows=45, cols=90, exposures_ms=[given.exposure], mode=mode))
        for nm in (450, 900):
            errors, widths = edges(cube, nm, upright)
            by_row = np.sqrt(np.mean(errors**2, axis=1 if upright else 0))
            rms, rightward, leftward = (
                np.sqrt(np.mean(each**2)) for each in (by_row, by_row[::2], by_row[1::2])
            )
            print(
                f"{mode:6} {'upright' if upright else 'level':10} {nm} {rms:5.3f} {by_row.max():8.3f} "
                f"{rightward:10.3f} {leftward:9.3f} {widths.mean():7.2f}"
            )


if __name__ == "__main__":
    main()
