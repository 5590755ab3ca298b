"""The genetic algorithm that chooses the mask for a fixed dictionary."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import eigh
from tqdm import trange

from cassi.aperture import Aperture
from cassi.blocks import block_matrices, sense
from cassi.camera import Camera
from cassi.paper.coherence import design_coherence, sensed
from hscube.cube import Array

CROSSOVER, MUTATION, INVERSION = 0.8, 0.1, 0.2  # the paper's probabilities
OPEN_SHARE = (0.40, 0.55)  # limits for each shot, because minimising Jc would slowly close the mask
_RANK = 64


class QuickCoherence:
    """Estimates Jc about twenty times faster, from the dictionary's leading directions, D ~ U C.

    Jc sums squared cosines, so those directions hold nearly all of it. The rest of an atom is counted
    only in its sensed length: that part is measured once, with the `reference` mask, and is then taken
    as proportional to a mask's open area.
    """

    def __init__(self, camera: Camera, reference: Aperture, dictionary: Array) -> None:
        self._camera, voxels = camera, len(dictionary)
        leading = max(voxels - _RANK, 0), voxels - 1
        self._axes = eigh(dictionary @ dictionary.T, subset_by_index=leading)[1].copy()
        self._codes = self._axes.T @ dictionary
        whole, kept = (
            np.square(sensed(camera, reference, atoms)).sum(axis=1)
            for atoms in (dictionary, self._axes @ self._codes)
        )
        self._rest = (whole - kept) / np.float32(reference.tile.mean())

    def __call__(self, aperture: Aperture) -> float:
        total, atoms = 0.0, self._codes.shape[1]
        for matrices, rest in zip(block_matrices(self._camera, aperture), self._rest, strict=True):
            axes = sense(matrices, self._axes)
            metric = axes.T @ axes
            kept = np.einsum("ij,ij->j", self._codes, metric @ self._codes)
            lengths = kept + np.maximum(rest * np.float32(aperture.tile.mean()), 0) + 1e-12
            units = self._codes / np.sqrt(lengths)
            product = (metric @ (units @ units.T)).astype(np.float64)
            total += (product * product.T).sum() - float(np.square(kept / lengths).sum())
        return float(total / (len(self._rest) * atoms * (atoms - 1)))


def evolve_mask(
    camera: Camera, aperture: Aperture, dictionary: Array, population: int, generations: int, seed: int
) -> Array:
    """Return a tile of lower Jc. Breeding uses the estimate; the exact Jc picks among the champions."""
    rng = np.random.default_rng(seed)
    shape, estimate = aperture.tile.shape, QuickCoherence(camera, aperture, dictionary)

    def unpacked(genes: bytes) -> Aperture:
        return replace(aperture, tile=np.frombuffer(genes, np.uint8).reshape(shape))

    @cache
    def fitness(genes: bytes) -> float:
        return estimate(unpacked(genes))

    genomes = rng.integers(2, size=(population, aperture.tile.size), dtype=np.uint8)
    genomes[0] = aperture.tile.ravel()
    _hold_open_share(genomes.reshape(population * aperture.shots, -1), rng)
    champions = [genomes[0].tobytes()]
    for _ in trange(generations, desc="genetic algorithm", leave=False, disable=None):
        scores = np.array([fitness(genes.tobytes()) for genes in genomes])
        champions.append(genomes[scores.argmin()].tobytes())
        genomes = _children(genomes, scores, rng)
        _hold_open_share(genomes.reshape(population * aperture.shots, -1), rng)
        genomes[0] = np.frombuffer(champions[-1], np.uint8)
    finalists = map(unpacked, dict.fromkeys(champions))
    return min(finalists, key=lambda each: design_coherence(camera, each, dictionary)).tile


def _children(genomes: Array, scores: Array, rng: np.random.Generator) -> Array:
    """Tournaments of two, two-point crossover, one flipped bit, one reversed stretch."""
    size, bits = genomes.shape
    one, other = rng.integers(size, size=(2, size))
    one_wins = scores[one] <= scores[other]
    winners = np.where(one_wins, one, other)
    children: Array = genomes[winners]

    def stretch() -> slice:
        return slice(*np.sort(rng.integers(bits + 1, size=2)))

    for pair in children[: size - size % 2].reshape(-1, 2, bits):
        if rng.random() < CROSSOVER:
            part = stretch()
            pair[:, part] = pair[::-1, part]
    for child in children:
        if rng.random() < MUTATION:
            child[rng.integers(bits)] ^= 1
        if rng.random() < INVERSION:
            part = stretch()
            child[part] = child[part][::-1]
    return children


def _hold_open_share(shots: Array, rng: np.random.Generator) -> None:
    """Flip as few random bits as bring each row of `shots` within the limits."""
    low, high = np.multiply(OPEN_SHARE, shots.shape[1])
    opened = shots.sum(axis=1, dtype=int)
    excess = opened - np.clip(opened, np.ceil(low), np.floor(high)).astype(int)
    for shot in np.flatnonzero(excess):
        candidates = np.flatnonzero(shots[shot] == (excess[shot] > 0))
        shots[shot, rng.choice(candidates, abs(excess[shot]), replace=False)] ^= 1
