"""Orthogonal matching pursuit on many signals at once, from the Gram matrix (Rubinstein et al., 2008)."""

import numpy as np
from scipy import sparse

from hscube.cube import Array

_CHUNK = 128  # signals at a time, so that their correlations stay in the processor's cache


def unit_columns(matrix: Array) -> tuple[Array, Array]:
    """Return the matrix with unit columns, and what each was multiplied by. Zero columns stay zero."""
    norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    factors = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-7 * norms.max())
    return matrix * factors, factors


def omp(atoms: Array, signals: Array, sparsity: int) -> sparse.csr_array:
    """Code signals (signal, value) over the columns of `atoms`, of any length. Return (signal, atom).

    A signal gets fewer than `sparsity` atoms if the next one lies in the span of those already chosen.
    """
    units, factors = unit_columns(atoms)
    gram = units.T @ units
    sparsity = min(sparsity, *atoms.shape)
    correlations = signals.astype(units.dtype, copy=False) @ units
    parts = [_pursue(gram, correlations[at : at + _CHUNK], sparsity) for at in range(0, len(signals), _CHUNK)]
    chosen, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    codes = _rows(chosen, weights * factors[chosen], len(gram))
    codes.eliminate_zeros()
    return codes


def _rows(chosen: Array, weights: Array, atoms: int) -> sparse.csr_array:
    count, each = chosen.shape
    return sparse.csr_array((weights.ravel(), chosen.ravel(), each * np.arange(count + 1)), (count, atoms))


def _pursue(gram: Array, correlations: Array, sparsity: int) -> tuple[Array, Array]:
    count, signal = len(correlations), np.arange(len(correlations))
    chosen, weights = np.zeros((count, sparsity), np.intp), np.zeros((count, sparsity), gram.dtype)
    inverse = np.zeros((count, sparsity, sparsity), gram.dtype)  # of the chosen atoms' Cholesky factor
    left = correlations  # the residual's correlations
    for size in range(sparsity):
        if size:
            left = _rows(chosen[:, :size], -weights[:, :size], len(gram)) @ gram
            left += correlations
        best = np.abs(left).argmax(axis=1)
        known = inverse[:, :size, :size]
        rows, cols = best[:, None], chosen[:, :size]
        overlaps = gram[rows, cols, None]
        along = known @ overlaps
        novelty = gram[best, best] - np.square(along).sum(axis=(1, 2))
        is_new = novelty > 200 * np.finfo(gram.dtype).eps
        stretch = is_new / np.sqrt(np.where(is_new, novelty, 1))
        inverse[:, size, :size] = -(along.mT @ known)[:, 0] * stretch[:, None]
        inverse[:, size, size] = stretch
        weights += inverse[:, size] * (left[signal, best] * stretch)[:, None]
        chosen[:, size] = best
    return chosen, weights
