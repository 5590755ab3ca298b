"""The paper's Algorithm 1 (the dictionary) and Algorithm 2 (mask and dictionary), and their designs."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm, trange

from cassi.aperture import BLOCK, Aperture, random_aperture
from cassi.blocks import block_matrices, check_block_size
from cassi.camera import Camera
from cassi.cubes import TrainingSet, random_squares
from cassi.linear import fit_prior
from cassi.paper.coherence import descend, design_coherence
from cassi.paper.dictionary import TRAINING_SPARSITY, first_atoms, k_svd
from cassi.paper.genetic import evolve_mask
from cassi.paper.sparse_design import SparseDesign
from cassi.recipe import Recipe
from cassi.stages import Stages
from hscube.cube import Array
from hscube.errors import InputError

FIRST_PASSES, PASSES_PER_REPEAT = 20, 6  # of K-SVD; the paper does not give them
GRADIENT_STEPS = 100  # the paper's Q
SETTLED = 0.01  # as in the paper, Algorithm 2 stops when a round changes Jc by less than this share
_PIXELS_PER_ATOM = 4
_TUNING_BLOCKS = 256


def algorithm_1(
    blocks: Array, dictionary: Array, phases: Array, repeats: int, eta: float, beta: float | None
) -> Array:
    """Lower the coherence without regard to the data, let K-SVD restore the fit, and repeat."""
    share = len(phases)  # the phases take turns at smaller steps, which lowers their mean J
    for _ in trange(repeats, desc="Algorithm 1", leave=False, disable=None):
        for matrices in phases:
            dictionary = descend(matrices, dictionary, GRADIENT_STEPS, eta / share, beta and beta / share)
        dictionary = k_svd(blocks, dictionary, PASSES_PER_REPEAT)
    return dictionary


@dataclass(frozen=True)
class Step:
    """A state of Algorithm 2. In the paper's names, CA2 D1 is after two masks and one dictionary update."""

    name: str
    aperture: Aperture
    dictionary: Array
    coherence: float


class Study:
    """The paper's procedures on one training set. Finished stages are reused."""

    def __init__(self, data: TrainingSet, recipe: Recipe, stages: Stages) -> None:
        pixels = sum(cube[..., 0].size for cube in data.train)
        if pixels < _PIXELS_PER_ATOM * recipe.atoms:
            raise InputError(
                f"Too little training data: {pixels:,} pixels can train {pixels // _PIXELS_PER_ATOM:,} "
                f"atoms, not {recipe.atoms:,}. Add cubes, or lower --atoms."
            )
        if recipe.blocks < recipe.atoms:
            raise InputError(f"--blocks ({recipe.blocks}) must be at least --atoms ({recipe.atoms}).")
        self.recipe, self.stages = recipe, stages
        rng = np.random.default_rng(recipe.seed)
        squares = random_squares(data.train, recipe.blocks, BLOCK, rng)
        self.held_out = random_squares(data.validation, _TUNING_BLOCKS, BLOCK, rng)
        self.blocks, self.prior = squares.reshape(len(squares), -1), fit_prior(squares)
        self.first_dictionary = stages.run(
            k_svd, self.blocks, first_atoms(self.blocks, recipe.atoms, recipe.seed), FIRST_PASSES
        )

    def random_mask(self, camera: Camera, shots: int, draw: int = 0) -> Aperture:
        return random_aperture(
            camera, shots, self.recipe.layout, np.random.default_rng([self.recipe.seed, draw])
        )

    def better_dictionary(self, camera: Camera, aperture: Aperture, dictionary: Array) -> Array:
        recipe, phases = self.recipe, block_matrices(camera, aperture)
        return self.stages.run(
            algorithm_1, self.blocks, dictionary, phases, recipe.repeats, recipe.eta, recipe.beta
        )

    def equal_passes(self, rounds: int) -> Array:
        """The control for Algorithm 1: as many K-SVD passes, and no gradient steps."""
        dictionary = self.first_dictionary
        for _ in range(rounds):
            dictionary = self.stages.run(
                k_svd, self.blocks, dictionary, self.recipe.repeats * PASSES_PER_REPEAT
            )
        return dictionary

    def algorithm_2(self, camera: Camera, shots: int) -> list[Step]:
        """Alternate the genetic algorithm and Algorithm 1 until Jc settles. Return every state."""
        recipe, steps = self.recipe, list[Step]()
        aperture, dictionary = self.random_mask(camera, shots), self.first_dictionary

        def record(name: str) -> None:
            steps.append(Step(name, aperture, dictionary, design_coherence(camera, aperture, dictionary)))
            bar.set_postfix_str(f"{name}, Jc {steps[-1].coherence:.4f}")

        with tqdm(desc="Algorithm 2", total=recipe.rounds, unit="round") as bar:
            record("CA0 D0")
            for done in range(1, recipe.rounds + 1):
                sizes = recipe.population, recipe.generations
                tile = self.stages.run(evolve_mask, camera, aperture, dictionary, *sizes, recipe.seed + done)
                aperture = replace(aperture, tile=tile)
                record(f"CA{done} D{done - 1}")
                dictionary = self.better_dictionary(camera, aperture, dictionary)
                bar.update()
                record(f"CA{done} D{done}")
                if abs(steps[-1].coherence / steps[-3].coherence - 1) < SETTLED:
                    break
        return steps

    def design(self, camera: Camera, aperture: Aperture, dictionary: Array) -> SparseDesign:
        sparsity = self.recipe.sparsity
        design = SparseDesign(
            camera, aperture, self.prior, dictionary=dictionary, sparsity=sparsity or TRAINING_SPARSITY
        )
        return design if sparsity else design.tuned(self.held_out, self.recipe.noise_std)


def design_random(data: TrainingSet, camera: Camera, recipe: Recipe, stages: Stages) -> SparseDesign:
    """The paper's starting point: a random mask and K-SVD."""
    check_block_size(camera, recipe.shots)
    study = Study(data, recipe, stages)
    return study.design(camera, study.random_mask(camera, recipe.shots), study.first_dictionary)


def design_paper(data: TrainingSet, camera: Camera, recipe: Recipe, stages: Stages) -> SparseDesign:
    check_block_size(camera, recipe.shots)
    study = Study(data, recipe, stages)
    steps = study.algorithm_2(camera, recipe.shots)
    design = study.design(camera, steps[-1].aperture, steps[-1].dictionary)
    return replace(design, about={"coherence": {step.name: round(step.coherence, 4) for step in steps}})
