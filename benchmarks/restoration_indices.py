"""Index errors of a restored 10 ms scan of the built-in crop, through the whole product.

    python -m benchmarks.restoration_indices [--rows 45 --cols 90] [--scenes 2]

Each figure is an rms error with 10 nm bands, and in brackets its ratio to the raw 10 ms step scan's.
There are two references. The true scene has detail down to one pixel, which the prisms' colour fringe
blurs at any exposure. A scan of 1.2 s a pixel has that blur too, and so shows the noise alone.
"""

import argparse
from itertools import product

import numpy as np
from scipy.ndimage import label

from hscube.crop import crop_scene
from hscube.cube import Cube
from restore import restore_cube
from scanner.analysis import compute_index
from testkit.rig import compute_reflectance, temporary_rig

INDICES = ("NDVI", "PRI", "REP")
REFERENCES = ("true scene", "1.2 s a pixel")


def index_maps(rows, cols, seed):
    """Return {cube's name: (index, row, col)} for one scene."""
    with temporary_rig(scene_seed=seed, seed=seed) as rig:

        def scan(name, mode, *exposures_ms):
            return compute_reflectance(
                rig.scan(name, rows=rows, cols=cols, mode=mode, exposures_ms=exposures_ms)
            )

        step, sweep = scan("step", "step", 10), scan("sweep", "sweep", 10)
        cubes = {
            "raw 10 ms step": step,
            "restored 10 ms step": restore_cube(step),
            "raw 10 ms sweep": sweep,
            "restored 10 ms sweep": restore_cube(sweep),
            "raw 200 ms step": scan("long", "step", 200),
            REFERENCES[0]: Cube(rig.truth(rig.folder / "long", step.bands_nm), step.bands_nm),
            REFERENCES[1]: scan("longest", "step", *range(197, 203)),
        }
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
    print("| Against | Where | Cube | NDVI | PRI | Red edge, nm |\n|---|---|---|---|---|---|")
    for reference, (place, mask) in product(REFERENCES, places.items()):
        rms = {
            name: np.sqrt(np.nanmean((values - maps[reference])[:, mask] ** 2, axis=1))
            for name, values in maps.items()
            if name not in (reference, REFERENCES[0])
        }
        for name, errors in rms.items():
            ratios = errors / rms["raw 10 ms step"]
            cells = (f"{error:.2g} ({ratio:.2f})" for error, ratio in zip(errors, ratios, strict=True))
            print(f"| {reference} | {place} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
