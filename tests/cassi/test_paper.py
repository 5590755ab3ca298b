import numpy as np
import pytest
import torch
from scipy.linalg import block_diag
from sklearn.linear_model import orthogonal_mp

from cassi.aperture import random_aperture
from cassi.camera import Camera, sensor_response
from cassi.cubes import read_training_set
from cassi.paper import coherence
from cassi.paper.algorithms import Study
from cassi.paper.dictionary import first_atoms, ink_svd, k_svd, orthogonal_dictionary
from cassi.paper.genetic import QuickCoherence, evolve_mask
from cassi.paper.omp import omp
from cassi.recipe import Recipe
from cassi.stages import Stages
from scanner.store import find_cubes

NM = np.arange(420.0, 700.0, 50.0)
CAMERA = Camera("dual", NM, sensor_response("rgb", NM))


@pytest.fixture(scope="module")
def study(train_folder, tmp_path_factory):
    recipe = Recipe(atoms=100, blocks=400, population=16, generations=10, rounds=2, repeats=2)
    return Study(
        read_training_set(find_cubes(train_folder), NM), recipe, Stages(tmp_path_factory.mktemp("stages"))
    )


@pytest.mark.parametrize("sparsity", [1, 3, 12])
def test_omp_equals_scikit_learn(sparsity):
    rng = np.random.default_rng(sparsity)
    atoms, signals = rng.random((30, 80)) * rng.uniform(0.1, 5, 80), rng.standard_normal((150, 30))
    lengths = np.linalg.norm(atoms, axis=0)
    expected = orthogonal_mp(atoms / lengths, signals.T, n_nonzero_coefs=sparsity).T / lengths
    np.testing.assert_allclose(omp(atoms, signals, sparsity).toarray(), expected, atol=1e-9)


def test_omp_survives_zero_and_repeated_atoms_and_black_signals():
    atoms = np.array([[0.0, 1, 1, 0], [0, 0, 0, 2], [0, 0, 0, 0]])
    codes = omp(atoms, np.array([[3.0, 4, 5], [0, 0, 0]]), 3)
    np.testing.assert_allclose(codes @ atoms.T, [[3, 4, 0], [0, 0, 0]])


def test_coherences_match_their_definitions():
    matrix = np.random.default_rng(0).random((6, 11))
    units = matrix / np.linalg.norm(matrix, axis=0)
    cosines = (units.T @ units)[~np.eye(11, dtype=bool)]
    assert coherence.mutual_coherence(matrix) == pytest.approx(cosines.max())
    assert coherence.mean_square_cosine(matrix) == pytest.approx(np.mean(cosines**2))
    assert coherence.literal_j(matrix) == pytest.approx(np.square(matrix.T @ matrix - np.eye(11)).sum())


def test_descent_follows_the_gradient_of_the_printed_j():
    rng = np.random.default_rng(0)
    matrices, start = rng.random((4, 2, 5)), rng.random((20, 30))
    dense, dictionary = torch.tensor(block_diag(*matrices)), torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.SGD([dictionary], lr=1e-5)
    for _ in range(7):
        optimiser.zero_grad()
        sensed = dense @ dictionary
        (sensed.T @ sensed - torch.eye(30)).square().sum().backward()
        optimiser.step()
    np.testing.assert_allclose(coherence.descend(matrices, start, 7, eta=0, beta=1e-5), dictionary.detach())
    halved = coherence.descend(matrices, start, 40, eta=0, beta=1.0)
    assert coherence.literal_j(dense.numpy() @ halved) < coherence.literal_j(dense.numpy() @ start) / 2


def test_k_svd_recovers_a_planted_dictionary():
    rng = np.random.default_rng(0)
    planted = rng.standard_normal((20, 40))
    planted /= np.linalg.norm(planted, axis=0)
    codes = rng.permuted(np.pad(rng.standard_normal((1200, 3)), ((0, 0), (0, 37))), axis=1)
    blocks = codes @ planted.T
    learned = k_svd(blocks, first_atoms(blocks, 40, 0), 40)
    assert (np.abs(planted.T @ learned).max(axis=1) > 0.99).mean() > 0.75


def test_baseline_dictionaries_have_their_defining_property(study):
    assert coherence.mutual_coherence(study.first_dictionary) > 0.95
    assert coherence.mutual_coherence(ink_svd(study.blocks, study.first_dictionary, 2)) < 0.63
    orthogonal = orthogonal_dictionary(study.blocks, 2)
    np.testing.assert_allclose(orthogonal.T @ orthogonal, np.eye(len(orthogonal)), atol=1e-4)


@pytest.mark.parametrize("layout", ["per-block", "period-32"])
def test_genetic_algorithm_beats_random_masks_and_keeps_them_half_open(study, layout):
    rng, dictionary = np.random.default_rng(0), study.first_dictionary
    masks = [random_aperture(CAMERA, 2, layout, rng) for _ in range(10)]
    exact = [coherence.design_coherence(CAMERA, mask, dictionary) for mask in masks]
    assert list(map(QuickCoherence(CAMERA, masks[0], dictionary), masks)) == pytest.approx(exact, abs=0.005)
    tile = evolve_mask(CAMERA, masks[0], dictionary, 20, 20, seed=0)
    assert coherence.design_coherence(CAMERA, type(masks[0])(tile, masks[0].per_block), dictionary) < min(
        exact
    )
    assert all(0.4 <= shot.mean() <= 0.55 for shot in tile)


def test_algorithm_2_lowers_coherence_more_than_its_control(study):
    steps = study.algorithm_2(CAMERA, 1)
    assert [step.name for step in steps] == ["CA0 D0", "CA1 D0", "CA1 D1", "CA2 D1", "CA2 D2"]
    control = coherence.design_coherence(CAMERA, steps[-1].aperture, study.equal_passes(2))
    assert steps[-1].coherence < min(steps[0].coherence, control)


def test_a_stage_runs_again_only_for_other_inputs(tmp_path):
    calls = []

    def double(values):
        calls.append(values)
        return 2 * values

    results = [Stages(tmp_path).run(double, np.array(values)).tolist() for values in ([1, 2], [1, 2], [1, 3])]
    assert results == [[2, 4], [2, 4], [2, 6]]
    assert len(calls) == 2
