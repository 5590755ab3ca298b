"""Restoration of a line-scan camera's defects, added to real cubes along with noise of 0.01.

    python -m benchmarks.restoration_defects CUBE...

Each figure is the PSNR in dB against the cube as it was, with the defects kept and with them removed.
"""

import sys
import time
from pathlib import Path

import numpy as np

import restore
from hscube.formats import read_cube
from hscube.metrics import psnr

NOISE = 0.01


def stuck(values, rng, share, level):
    return np.where(rng.random(values.shape) < share, level, values)


def offsets(values, rng, share=(1, 1), sigma=0.03):
    """Stripes in a share of the columns and of the bands."""
    cols, bands = values.shape[1:]
    chosen = np.outer(rng.random(cols) < share[0], rng.random(bands) < share[1])
    return values + chosen * rng.normal(0, sigma, (cols, bands))


DEFECTS = {
    "None": lambda values, rng: values,
    "Stripes of 0.03": offsets,
    "Stripes of 0.005": lambda values, rng: offsets(values, rng, sigma=0.005),
    "Stripes in a tenth of the columns": lambda values, rng: offsets(values, rng, share=(0.1, 1)),
    "Stripes in a fifth of the bands": lambda values, rng: offsets(values, rng, share=(1, 0.2)),
    "Stripes alike in all bands": lambda values, rng: values + rng.normal(0, 0.03, (values.shape[1], 1)),
    "Gains off by 5%": lambda values, rng: values * rng.normal(1, 0.05, values.shape[1:]),
    "0.5% of values stuck at 1": lambda values, rng: stuck(values, rng, 0.005, 1),
    "0.5% stuck at 0": lambda values, rng: stuck(values, rng, 0.005, 0),
    "5% stuck at 1": lambda values, rng: stuck(values, rng, 0.05, 1),
    "0.5% of elements stuck at 1": lambda values, rng: np.where(
        rng.random(values.shape[1:]) < 0.005, 1, values
    ),
    "0.5% of elements 0.2 too high": lambda values, rng: (
        values + 0.2 * (rng.random(values.shape[1:]) < 0.005)
    ),
    "Stripes and stuck values": lambda values, rng: stuck(offsets(values, rng), rng, 0.005, 1),
}


def main(paths):
    cubes = [read_cube(path) for path in paths]
    print(f"| Defect | {' | '.join(path.stem for path in paths)} | CPU s |\n|---|{'---|' * len(paths)}---|")
    for name, spoil in DEFECTS.items():
        cells, seconds = [], np.zeros(2)
        for cube in cubes:
            rng = np.random.default_rng(0)
            spoilt = spoil(cube.values + rng.normal(0, NOISE, cube.values.shape), rng)
            scores = []
            for place, keep in enumerate((True, False)):
                started = time.process_time()
                restored = restore.denoise(spoilt, cube.bands_nm, keep_defects=keep)
                seconds[place] += time.process_time() - started
                scores.append(f"{psnr(restored, cube.values):.1f}")
            cells.append(", ".join(scores))
        print(f"| {name} | {' | '.join(cells)} | {seconds[0]:.1f}, {seconds[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]])
