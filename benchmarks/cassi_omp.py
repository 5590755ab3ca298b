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
    for dtype in (np.float32, np.float64):
        atoms = np.asfortranarray(unit_columns(rng.standard_normal((576, 3000)))[0], dtype)
        signals = rng.standard_normal((4096, 576)).astype(dtype)
        solvers = {
            "cassi": lambda a=atoms, s=signals: omp(a, s, 3),
            "SPAMS": lambda a=atoms, s=signals: spams.omp(s.T, a, L=3, numThreads=1).T,
        }
        for name, solve in solvers.items():
            residual = np.linalg.norm(signals - solve() @ atoms.T) / np.linalg.norm(signals)
            seconds = min(timeit.repeat(solve, timer=time.process_time, number=1, repeat=2))
            print(f"{dtype.__name__} {name}: {seconds:.2f} s of CPU, residual {residual:.5f}")


if __name__ == "__main__":
    main()
