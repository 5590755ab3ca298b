"""Where straight edges land in a 45 x 90 scan at 10 ms, and how wide they are.

python -m benchmarks.edges
"""

import argparse

import numpy as np

from benchmarks.bench_rig import temporary_rig, within
from hscube.cube import Cube
from scanner.processing.reflectance import compute_reflectance

DARK, BRIGHT, BAR = 0.1, 0.9, 10


def bars(rows, cols, upright=True):
    along = np.arange(cols if upright else rows) // BAR % 2 * (BRIGHT - DARK) + DARK
    picture = np.broadcast_to(along if upright else along[:, None], (rows, cols))
    return Cube(np.dstack([picture, picture]).astype(np.float32), np.array([400.0, 1000.0]))


def edges(cube, nm, upright=True):
    """Return (line, edge): how far each edge is from its true place, and its 10-90% width, in pixels."""
    picture = (within(cube, nm - 20, nm + 20).values.mean(axis=2) - DARK) / (BRIGHT - DARK)
    picture = picture if upright else picture.T
    starts = np.arange(BAR, picture.shape[1] - 3, BAR)
    profiles = picture[:, starts[:, None] + np.arange(-3, 3)]
    profiles = np.where((starts // BAR % 2)[:, None], profiles, 1 - profiles)
    # Plateaus are measured beside each edge, so that an error of level is not taken for one of place.
    outer = picture[:, starts[:, None] + np.array([-5, -4, 3, 4])]
    outer = np.where((starts // BAR % 2)[:, None], outer, 1 - outer).mean(axis=(0, 1))
    profiles = (profiles - outer[:2].mean()) / (outer[2:].mean() - outer[:2].mean())
    rising = np.maximum.accumulate(profiles, axis=2)
    widths = np.apply_along_axis(
        lambda each: np.diff(np.interp([0.1, 0.9], each, np.arange(6)))[0], 2, rising
    )
    return 3 - profiles.sum(axis=2), widths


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
