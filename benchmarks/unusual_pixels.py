"""Score the map of unusual pixels on simulated 10 ms sweeps of the built-in scene, beside `spectral.rx`.

    python -m benchmarks.unusual_pixels [--rows 30 --cols 40 --scenes 10 --clouds]

A false alarm is any marked pixel outside a lesion; the rate is per healthy leaf pixel. RX gets the same
broad bands, and for each scene the lowest threshold that keeps to 1% false alarms, chosen with the truth.
"""

import argparse
from collections import defaultdict

import numpy as np
import spectral
from scipy import ndimage

from hscube.bands import bin_bands, crop_bands
from hscube.crop import crop_scene
from scanner.analysis.unusual import unusual_pixels
from testkit.rig import compute_reflectance, compute_restored, temporary_rig

FIRST_SEED = 300  # the detector was tuned on lower seeds


def rates(marked, scene):
    spots, count = ndimage.label(scene.lesions)
    false_alarms = (marked & ~scene.lesions).sum() / (scene.leaves & ~scene.lesions).sum()
    return len(np.unique(spots[marked & scene.lesions])) / count, marked[scene.lesions].mean(), false_alarms


def marked_by_rx(cube, scene):
    score = spectral.rx(np.nan_to_num(bin_bands(crop_bands(cube, 450, 899), 30).values))
    allowed = int(0.01 * (scene.leaves & ~scene.lesions).sum())
    return score > np.sort(score[~scene.lesions])[-allowed - 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("rows", 30), ("cols", 40), ("scenes", 10)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--clouds", action="store_true")
    asked = parser.parse_args()
    found = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + asked.scenes):
        scene = crop_scene(asked.rows, asked.cols, seed)
        with temporary_rig(scene_seed=seed, seed=seed, clouds=asked.clouds) as rig:
            folder = rig.scan(rows=asked.rows, cols=asked.cols, exposures_ms=[10], mode="sweep")
            measured, restored = compute_reflectance(folder), compute_restored(folder)
        for source, cube in (("measured", measured), ("restored", restored)):
            found[f"hsscan, {source}"].append(rates(unusual_pixels(cube).mask, scene))
            found[f"spectral.rx, {source}"].append(rates(marked_by_rx(cube, scene), scene))
    print("| Detector, cube | Lesions found | Lesion pixels found | False alarms | In the worst scene |")
    print("|---|---|---|---|---|")
    for name, scenes in sorted(found.items()):
        lesions, pixels, false_alarms = np.mean(scenes, axis=0)
        worst = np.max(scenes, axis=0)[2]
        print(f"| {name} | {lesions:.1%} | {pixels:.1%} | {false_alarms:.2%} | {worst:.2%} |")


if __name__ == "__main__":
    main()
