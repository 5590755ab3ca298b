"""Dictionaries (voxel, atom) of blocks (block, voxel): K-SVD, INK-SVD and the orthogonal dictionary."""

import numpy as np
from tqdm import trange

from cassi.paper.omp import omp, unit_columns
from hscube.cube import Array

TRAINING_SPARSITY, INK_COHERENCE = 3, 0.6  # both as in Tao et al. (2020)
_INK_SWEEPS = 25


def first_atoms(blocks: Array, atoms: int, seed: int) -> Array:
    """Blocks chosen at random. A little noise keeps black and repeated blocks distinct."""
    rng = np.random.default_rng(seed)
    chosen = blocks[rng.choice(len(blocks), atoms, replace=False)].T
    return unit_columns(chosen + 1e-4 * rng.standard_normal(chosen.shape, np.float32))[0]


def k_svd(blocks: Array, dictionary: Array, passes: int) -> Array:
    """Aharon, Elad and Bruckstein (2006), with one power iteration for each atom's rank-1 fit."""
    atoms = np.ascontiguousarray(unit_columns(dictionary)[0].T)
    for _ in trange(passes, desc="K-SVD", leave=False, disable=None):
        codes = omp(atoms.T, blocks, TRAINING_SPARSITY).tocsc()
        residual = blocks - codes.tocsr() @ atoms
        users = np.diff(codes.indptr)
        for atom in np.flatnonzero(users):
            span = slice(*codes.indptr[atom : atom + 2])
            rows, weights = codes.indices[span], codes.data[span]
            wanted = residual[rows] + weights[:, None] * atoms[atom]
            direction = weights @ wanted
            if length := np.linalg.norm(direction):
                atoms[atom] = direction / length
                residual[rows] = wanted - (wanted @ atoms[atom])[:, None] * atoms[atom]
        unused = np.flatnonzero(users == 0)
        worst = np.argsort(-np.einsum("ij,ij->i", residual, residual))[: len(unused)]
        atoms[unused] = unit_columns(blocks[worst].T)[0].T if len(unused) else 0
    return np.ascontiguousarray(atoms.T)


def ink_svd(blocks: Array, dictionary: Array, passes: int) -> Array:
    """Mailhe, Barchiesi and Plumbley (2012): after each K-SVD pass, open up the closest pairs of atoms."""
    for _ in trange(passes, desc="INK-SVD", leave=False, disable=None):
        atoms = np.ascontiguousarray(k_svd(blocks, dictionary, 1).T)
        for _ in range(_INK_SWEEPS):
            if not _open_pairs(atoms):
                break
        dictionary = atoms.T
    return dictionary


def _open_pairs(atoms: Array) -> int:
    """Rotate disjoint pairs of rows apart, worst first. Return how many pairs there were."""
    cosines = np.abs(atoms @ atoms.T)
    np.fill_diagonal(cosines, 0)
    free, pairs = np.ones(len(atoms), atoms.dtype), []
    for one in np.argsort(-cosines.max(axis=1)):
        other = np.argmax(cosines[one] * free)
        if free[one] * free[other] * cosines[one, other] > INK_COHERENCE + 0.005:
            free[[one, other]] = 0
            pairs.append((one, other))
    if pairs:
        ones, others = np.transpose(pairs)
        a, b = atoms[ones].T, atoms[others].T
        b = b * np.sign((a * b).sum(axis=0))  # an atom's sign means nothing
        middle, half_angle = unit_columns(a + b)[0], np.arccos(INK_COHERENCE) / 2
        # Identical atoms give no direction to rotate in, so a little noise picks one.
        apart = a - b + 1e-6 * np.random.default_rng(0).standard_normal(a.shape, np.float32)
        apart = unit_columns(apart - middle * (apart * middle).sum(axis=0))[0]
        atoms[ones] = (np.cos(half_angle) * middle + np.sin(half_angle) * apart).T
        atoms[others] = (np.cos(half_angle) * middle - np.sin(half_angle) * apart).T
    return len(pairs)


def orthogonal_dictionary(blocks: Array, passes: int) -> Array:
    """Fonseca, Gelvez and Arguello (2019): hard thresholding and Procrustes, from the principal axes."""
    dictionary: Array = np.linalg.eigh(blocks.T @ blocks)[1]
    for _ in trange(passes, desc="orthogonal dictionary", leave=False, disable=None):
        codes = blocks @ dictionary
        sizes = np.abs(codes)
        codes *= sizes >= np.partition(sizes, -TRAINING_SPARSITY, axis=1)[:, [-TRAINING_SPARSITY]]
        # The small multiple of the old dictionary keeps unused atoms where they were.
        left, _, right = np.linalg.svd(blocks.T @ codes + 1e-3 * dictionary)
        dictionary = left @ right
    return dictionary
