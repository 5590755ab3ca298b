"""Look for the paper's 5.5 dB from Algorithm 1, on a smaller dictionary, against the equal-passes control.

    python -m benchmarks.cassi_algorithm_1 TRAIN

It varies what the paper leaves open: the step, K-SVD's length, and whether OMP scales its columns.
Scores are PSNR on the held-out strips of TRAIN.
"""

import sys
from pathlib import Path

import numpy as np

from cassi.aperture import random_aperture
from cassi.blocks import block_matrices, sense
from cassi.camera import VISIBLE_NM, Camera, sensor_response
from cassi.cubes import random_squares, read_training_set
from cassi.paper.coherence import descend, mean_square_cosine
from cassi.paper.dictionary import first_atoms, k_svd
from cassi.paper.omp import omp
from scanner.store import find_cubes

ATOMS, BLOCKS, REPEATS = 500, 2000, 4


def unscaled_omp(atoms, signals):
    """Three atoms, chosen by inner product as if the columns had unit length."""
    chosen, residual = np.zeros((len(signals), 0), int), signals
    for _ in range(3):
        chosen = np.column_stack([chosen, np.abs(residual @ atoms).argmax(axis=1)])
        basis = atoms.T[chosen].mT
        weights = np.linalg.pinv(basis) @ signals[..., None]
        residual = signals - (basis @ weights)[..., 0]
    codes = np.zeros((len(signals), atoms.shape[1]), np.float32)
    np.add.at(codes, (np.arange(len(signals))[:, None], chosen), weights[..., 0])
    return codes


def main(train: str) -> None:
    rng, data = np.random.default_rng(0), read_training_set(find_cubes(Path(train)), VISIBLE_NM)
    blocks = random_squares(data.train, BLOCKS, 8, rng).reshape(BLOCKS, -1)
    truth = random_squares(data.validation, 512, 8, rng).reshape(512, -1)
    camera = Camera("dual", VISIBLE_NM, sensor_response("rgb", VISIBLE_NM))
    (matrices,) = block_matrices(camera, random_aperture(camera, 3, "per-block", rng))
    signals = sense(matrices, truth.T).T

    def report(name, dictionary):
        atoms = sense(matrices, dictionary)
        codings = [
            omp(atoms, signals, 3),
            omp(atoms.astype(float), signals, 30),
            unscaled_omp(atoms, signals),
        ]
        scores = [
            f"{-10 * np.log10(np.square(codes @ dictionary.T - truth).mean()):.2f}" for codes in codings
        ]
        print(f"| {name} | {mean_square_cosine(atoms):.3f} | {' | '.join(scores)} |", flush=True)

    print("| dictionary | Jc | 3 atoms | 30 atoms | 3 atoms, unscaled OMP |\n" + "|---" * 5 + "|")
    untrained = first_atoms(blocks, ATOMS, 0)
    report("training blocks as atoms", untrained)
    report("D0, 1 pass", k_svd(blocks, untrained, 1))
    report("D0, 20 passes", start := k_svd(blocks, untrained, 20))
    for passes, etas in ((6, (0, 0.003, 0.03, 0.3)), (1, (0, 0.03))):
        for eta in etas:
            dictionary = start
            for _ in range(REPEATS):
                dictionary = k_svd(
                    blocks, descend(matrices, dictionary, 100, eta) if eta else dictionary, passes
                )
            report(f"{REPEATS} x {passes} more, " + (f"eta {eta}" if eta else "control"), dictionary)


if __name__ == "__main__":
    main(*sys.argv[1:])
