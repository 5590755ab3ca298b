"""How alike the columns of A = H D are, and the gradient steps that make them less alike."""

import numpy as np

from cassi.aperture import Aperture
from cassi.blocks import block_matrices, sense
from cassi.camera import Camera
from cassi.paper.omp import unit_columns
from hscube.cube import Array


def sensed(camera: Camera, aperture: Aperture, dictionary: Array) -> list[Array]:
    """Return A for each phase of the mask."""
    return [sense(matrices, dictionary) for matrices in block_matrices(camera, aperture)]


def mutual_coherence(matrix: Array) -> float:
    """The largest absolute cosine between two columns."""
    units, _ = unit_columns(matrix)
    cosines = units.T @ units
    np.fill_diagonal(cosines, 0)
    return min(float(np.abs(cosines).max()), 1.0)


def mean_square_cosine(matrix: Array) -> float:
    """Jc: the mean over pairs of distinct columns, from 0 to 1. Zero columns are left out."""
    units, factors = unit_columns(matrix)
    count = int(np.count_nonzero(factors))
    return float((_sum_of_squares(units @ units.T) - count) / max(count * (count - 1), 1))


def literal_j(matrix: Array) -> float:
    """J = ||A^T A - I||_F^2 as the paper prints it, which grows with the fourth power of throughput."""
    return _j(matrix @ matrix.T, matrix.shape[1])


def design_coherence(camera: Camera, aperture: Aperture, dictionary: Array) -> float:
    """Jc, averaged over the mask's phases."""
    return float(np.mean([mean_square_cosine(matrix) for matrix in sensed(camera, aperture, dictionary)]))


def descend(matrices: Array, dictionary: Array, steps: int, eta: float, beta: float | None = None) -> Array:
    """Take `steps` of D <- D - beta dJ/dD, where dJ/dD = 4 H^T (A A^T - I) A, for one phase of H.

    Without `beta` it is eta / (4 ||H||^2 max(||A||^2, 1)). If a step would raise J, beta is halved.
    Every step keeps D = D0 + H^T S A0 and A = T A0, so only the small square S and T are updated.
    """
    start = sense(matrices, dictionary)
    overlap, start_gram = matrices @ matrices.mT, start @ start.T
    if beta is None:
        largest = max(float(np.linalg.eigvalsh(start_gram)[-1]), 1)
        beta = eta / (4 * float(np.linalg.eigvalsh(overlap).max()) * largest)
    gram, shift, transform = start_gram, np.zeros_like(start_gram), np.eye(len(start), dtype=start.dtype)
    for _ in range(steps):
        with np.errstate(over="ignore", invalid="ignore"):  # a step far too long is caught below
            change = 4 * beta * (gram @ transform - transform)
            moved = transform - sense(overlap, change)
            moved_gram = moved @ start_gram @ moved.T
            falls = _j(moved_gram, 0) <= _j(gram, 0)
        if falls:
            gram, shift, transform = moved_gram, shift - change, moved
        else:
            beta /= 2
    return dictionary + sense(matrices.mT, shift @ start)


def _j(row_gram: Array, columns: int) -> float:
    return _sum_of_squares(row_gram) - 2 * float(row_gram.trace(dtype=np.float64)) + columns


def _sum_of_squares(matrix: Array) -> float:
    return float(np.square(matrix).sum(dtype=np.float64))
