"""Compare `hsscan cassi reconstruct` with plain GAP-TV, on scenes simulated through a measured mask.

    python -m benchmarks.cassi_snapshot TEST MASK

It uses the middle 128 x 128 pixels of each cube in TEST, 28 bands two columns apart, and one mono shot.
"""

import sys
from pathlib import Path

import numpy as np
from skimage.restoration import denoise_tv_chambolle

from cassi.camera import VISIBLE_NM, Camera, sensor_response
from cassi.cubes import read_scene
from cassi.images import read_image
from cassi.snapshot import reconstruct_snapshot
from scanner.store import find_cubes

SIDE, NM = 128, VISIBLE_NM[3:]


def gap_tv(camera, code, measured):
    """Yuan (2016), accelerated: 50 iterations at a weight of 0.1."""
    gram = np.maximum(camera.forward(code, camera.adjoint(code, np.ones_like(measured))), 0.1)
    cube, target = camera.adjoint(code, measured / gram), measured.copy()
    for _ in range(50):
        predicted = camera.forward(code, cube)
        target += measured - predicted
        cube = cube + camera.adjoint(code, (target - predicted) / gram)
        cube = denoise_tv_chambolle(cube, 0.1, max_num_iter=5, channel_axis=2)
    return cube


def main(test: str, mask_file: str) -> None:
    mask = read_image(Path(mask_file), "mask")[None, :SIDE, :SIDE]
    camera = Camera("single", NM, sensor_response("mono", NM), step=2)
    code = camera.code(mask / mask.max(), SIDE)
    for path in find_cubes(Path(test)):
        cube = read_scene(path, NM).values
        top, left = ((side - SIDE) // 2 for side in cube.shape[:2])
        cube = cube[top : top + SIDE, left : left + SIDE]
        clean = camera.forward(code, cube)
        for share in (0, 0.01):
            measured = clean + share * clean.max() * np.random.default_rng(0).standard_normal(
                clean.shape, np.float32
            )
            estimates = reconstruct_snapshot(measured, mask, NM), gap_tv(camera, code, measured)
            ours, theirs = (-10 * np.log10(np.square(each - cube).mean()) for each in estimates)
            print(f"{path.stem}, noise {share:.0%} of the peak: {ours:.1f} dB, GAP-TV {theirs:.1f} dB")


if __name__ == "__main__":
    main(*sys.argv[1:])
