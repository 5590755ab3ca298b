"""Index errors of a restored 10 ms scan of the built-in crop, through the whole product.

    python -m benchmarks.restoration_indices [--rows 45 --cols 90] [--scenes 2]

Each figure is an rms error with 10 nm bands, and in brackets its ratio to the raw 10 ms step scan's.
"""

import argparse

import numpy as np
from scipy.ndimage import label

from hscube.crop import crop_scene
from hscube.cube import Cube
from scanner.analysis import compute_index
from testkit.rig import compute_reflectance, compute_restored, temporary_rig

INDICES = ("NDVI", "PRI", "REP")


def index_maps(rows, cols, seed):
    """Return {cube's name: (index, row, col)} for one scene."""
    with temporary_rig(scene_seed=seed, seed=seed) as rig:
        cubes = {}
        for exposure_ms, mode in ((10, "step"), (10, "sweep"), (200, "step")):
            name = f"{exposure_ms} ms {mode}"
            folder = rig.scan(name, rows=rows, cols=cols, mode=mode, exposures_ms=[exposure_ms])
            cubes |= {
                f"raw {name}": compute_reflectance(folder),
                f"restored {name}": compute_restored(folder),
            }
        bands_nm = cubes[f"raw {name}"].bands_nm
        cubes["true"] = Cube(rig.truth(folder, bands_nm), bands_nm)
    return {
        name: np.array([compute_index(cube, each).values for each in INDICES]) for name, cube in cubes.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=45)
    parser.add_argument("--cols", type=int, default=90)
    parser.add_argument("--scenes", type=int, default=2)
    given = parser.parse_args()
    scenes = [crop_scene(given.rows, given.cols, seed) for seed in range(given.scenes)]
    results = [index_maps(given.rows, given.cols, seed) for seed in range(given.scenes)]
    maps = {name: np.stack([each[name] for each in results], axis=1) for name in results[0]}
    places = {
        "leaves": np.array([scene.leaves & ~scene.lesions for scene in scenes]),
        "lesions": np.array([scene.lesions for scene in scenes]),
    }
    print(f"{sum(label(scene.lesions)[1] for scene in scenes)} lesions\n")
    print("| Where | Cube | NDVI | PRI | Red edge, nm |\n|---|---|---|---|---|")
    for place, mask in places.items():
        rms = {
            name: np.sqrt(np.nanmean((values - maps["true"])[:, mask] ** 2, axis=1))
            for name, values in maps.items()
            if name != "true"
        }
        for name, errors in rms.items():
            ratios = errors / rms["raw 10 ms step"]
            cells = (f"{error:.2g} ({ratio:.2f})" for error, ratio in zip(errors, ratios, strict=True))
            print(f"| {place} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
