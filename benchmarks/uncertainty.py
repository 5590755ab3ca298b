"""Compare the stated uncertainties with the real errors, over simulated scans of one scene with many seeds.

    python -m benchmarks.uncertainty [--rows 30 --cols 40 --exposure 10 --mode sweep --seeds 20 --scene CUBE]

The first table is of a plot's numbers: their scatter between seeds, against the stated uncertainty.
The second is of pixels and of 6 x 6 boxes, against the true scene, without a border of two pixels.
"""

import argparse
from collections import defaultdict
from itertools import product

import numpy as np

from hscube.bands import band_means, trusted_values
from hscube.cube import Cube
from hscube.uncertainty import MapError
from scanner.analysis import analyse, compute_index
from scanner.processing import ProcessingChoices, process_scan
from scanner.store import ScanFolder, load_cube
from testkit.rig import temporary_rig

INDICES, BANDS_NM, BORDER, BOX = ("NDVI", "NDRE", "PRI"), (450, 670, 800), 2, 6


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def plot_numbers(cube):
    """Yield each number's name, with its value and stated uncertainty."""
    analysis = analyse(cube, INDICES)
    for name in INDICES:
        statistics = analysis.statistics(name)
        yield name, (statistics.mean, statistics.mean_se)
        yield f"{name}_plants", (statistics.plants_mean, statistics.plants_se)


def error_maps(cube, truth):
    """Yield each map's name, its real error and its stated one. Indices count on plants only."""
    for nm in BANDS_NM:
        band, true = (band_means(each, [nm], 10) for each in (cube, truth))
        yield f"R{nm}", (trusted_values(band) - true.values)[..., 0], MapError.of(band, np.ones(1))
    plants = analyse(truth, ["NDVI"]).plants
    for name in INDICES:
        index, true = (compute_index(each, name) for each in (cube, truth))
        yield name, np.where(plants, index.values - true.values, np.nan), index.error


def pixels_and_boxes(real, stated):
    """Return (real error, sigma) pairs of the pixels, and of the boxes' means."""
    known, boxes = np.zeros(real.shape, bool), []
    known[BORDER:-BORDER, BORDER:-BORDER] = np.isfinite(real)[BORDER:-BORDER, BORDER:-BORDER]
    for top, left in product(*(range(BORDER, side - BORDER - BOX + 1, BOX) for side in real.shape)):
        box = np.zeros_like(known)
        box[top : top + BOX, left : left + BOX] = known[top : top + BOX, left : left + BOX]
        if box.sum() > BOX:
            boxes.append((real[box].mean(), stated.sigma_of_mean(box)))
    return list(zip(real[known], stated.sigma[known], strict=True)), boxes


def scans(asked):
    """Yield each seed's cubes by source, and the true scene."""
    for seed in range(asked.seeds):
        with temporary_rig(scene=asked.scene, seed=seed) as rig:
            folder = rig.scan(
                rows=asked.rows, cols=asked.cols, exposures_ms=[asked.exposure], mode=asked.mode
            )
            process_scan(ScanFolder(folder), ProcessingChoices())
            cubes = {source: load_cube(folder, source).cube for source in ("measured", "restored")}
            wavelengths_nm = cubes["measured"].bands_nm
            yield cubes, Cube(rig.truth(folder, wavelengths_nm), wavelengths_nm)


def report(results):
    plots, pixels, boxes = defaultdict(list), defaultdict(list), defaultdict(list)
    for cubes, truth in results:
        true = dict(plot_numbers(truth))
        for source, cube in cubes.items():
            for name, number in plot_numbers(cube):
                plots[source, name].append((*number, true[name][0]))
            for name, real, stated in error_maps(cube, truth):
                for found, pairs in zip((pixels, boxes), pixels_and_boxes(real, stated), strict=True):
                    found[source, name] += pairs
    print("| Cube | A plot's | Scatter | Stated | Scatter / stated | Mean error |")
    print("|---|---|---|---|---|---|")
    for (source, name), numbers in plots.items():
        values, sigmas, trues = np.transpose(numbers)
        scatter = values.std(ddof=1)
        stated, bias = rms(sigmas), np.mean(values - trues)
        print(f"| {source} | {name} | {scatter:.5f} | {stated:.5f} | {scatter / stated:.2f} | {bias:+.5f} |")
    print("\n| Cube | Map | Pixels within 95% | Sigma / error | Boxes within 95% | Sigma / error |")
    print("|---|---|---|---|---|---|")
    for key in pixels:
        cells = [
            f"{np.mean(np.abs(real) <= 1.96 * sigma):.1%} | {rms(sigma) / rms(real):.2f}"
            for real, sigma in (np.transpose(found[key]) for found in (pixels, boxes))
        ]
        print(f"| {' | '.join([*key, *cells])} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("rows", 30), ("cols", 40), ("exposure", 10.0), ("mode", "sweep"), ("seeds", 20)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--scene", help="A cube's file. Left out: the built-in crop.")
    report(scans(parser.parse_args()))


if __name__ == "__main__":
    main()
