"""Score designs beside their linear estimator and the control, and time them.

    python -m benchmarks.cassi_designs TRAIN TEST best-3 best-1 paper-3.npz

A dictionary's sparsity is tuned for each noise level, on the strips of TRAIN that it was not trained on.
"""

import sys
import time
from dataclasses import astuple
from pathlib import Path

import numpy as np

import cassi
from cassi.camera import VISIBLE_NM
from cassi.cubes import random_squares, read_scene, read_training_set
from cassi.evaluation import quality
from cassi.paper.sparse_design import SparseDesign
from scanner.store import find_cubes


def main(train: str, test: str, *names: str) -> None:
    held_out = random_squares(
        read_training_set(find_cubes(Path(train)), VISIBLE_NM).validation, 256, 8, np.random.default_rng(0)
    )
    scenes = [read_scene(path, VISIBLE_NM) for path in find_cubes(Path(test))]
    print("| design | noise | PSNR dB | SSIM | SAM rad | s per 512 x 512, wall / CPU |\n" + "|---" * 6 + "|")
    for name in names:
        design = cassi.load(name)
        for noise_std in (0.0, 0.01):
            if isinstance(design, SparseDesign):
                design = design.tuned(held_out, noise_std)
            label = name + (f", {design.sparsity} atoms" if isinstance(design, SparseDesign) else "")
            for rival, each in {
                label: design,
                "its mask, linear": design.linear(),
                "no mask": design.control(),
            }.items():
                scores, spent = [], np.zeros(2)
                for scene in scenes:
                    measured = each.capture(scene.values, noise_std)
                    spent -= time.perf_counter(), time.process_time()
                    estimate = each.reconstruct(measured, noise_std)
                    spent += time.perf_counter(), time.process_time()
                    scores.append(astuple(quality(estimate, scene)))
                psnr, ssim, sam, _ = np.mean(scores, axis=0)
                wall, cpu = spent * 512**2 / sum(scene.known.size for scene in scenes)
                print(
                    f"| {rival} | {noise_std:g} | {psnr:.2f} | {ssim:.4f} | {sam:.3f} "
                    f"| {wall:.1f} / {cpu:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
