"""Time OMP against SPAMS on one thread: 4,096 signals, 576 x 3,000, 3 atoms.

pip install spams-bin
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.cassi_omp
"""

import time
import timeit

import numpy as np
import spams

from cassi.paper.omp import omp, unit_columns


def main() -> None:
    rng = np.random.default_rng(0)
    atoms = np.asfortranarray(unit_columns(rng.standard_normal((576, 3000)))[0])
    signals = rng.standard_normal((4096, 576))
    singles = atoms.astype(np.float32), signals.astype(np.float32)
    solvers = {  # SPAMS is left out of float32, where its codes explained nothing of these signals
        "SPAMS, float64": lambda: spams.omp(signals.T, atoms, L=3, numThreads=1).T,
        "cassi, float64": lambda: omp(atoms, signals, 3),
        "cassi, float32": lambda: omp(*singles, 3),
    }
    for name, solve in solvers.items():
        residual = np.linalg.norm(signals - solve() @ atoms.T) / np.linalg.norm(signals)
        seconds = min(timeit.repeat(solve, timer=time.process_time, number=1, repeat=2))
        print(f"{name}: {seconds:.2f} s of CPU, residual {residual:.5f}")


if __name__ == "__main__":
    main()
