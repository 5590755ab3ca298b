"""Learn from the user's own short and long exposures, and judge the result on days that it has not seen."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array
from hscube.training.loop import Budget, Outcome, best_device, fast_optimisers, train
from restore.api import measured_values
from restore.decomposition import Decomposition
from restore.denoiser import NETWORKS, Denoiser, load_denoiser, tiles
from restore.hs_dncnn import filled_with_sigma, group_bands
from restore.methods import DEFAULT_METHOD
from restore.noise import noise_of
from restore.scores import Scores, mean_scores, scores
from restore.subspace import component_images, network_inputs
from restore.training.component_examples import Components, component_loss, component_score
from restore.training.group_examples import Groups, group_loss, group_score
from restore.training.pairs import Pair
from restore.training.shipped import LEARNING_RATES, Task

_PATCH_SIDE = 24
_WORTHWHILE_DB = 0.05
_FINE_TUNING_SHARE = 0.15  # of the learning rate for new weights
_VALIDATION_SHARE = 0.25  # of each training scene's columns; held-out scenes are only for the final score


def train_on_pairs(
    pairs: Sequence[Pair], method: str, budget: Budget, checkpoint: Path, from_scratch: bool = False
) -> tuple[nn.Module, Outcome]:
    """Fine-tune a method's shipped weights, or train new ones, on cleaned pairs.

    The long exposure's noise is independent of the short one's, so it does not bias what is training_set.
    """
    torch.manual_seed(0)
    model = NETWORKS[method]()
    if not from_scratch:
        model.load_state_dict(load_denoiser(method).model.state_dict())
    model.to(best_device())
    next_loss, validate = (_component_task if method == DEFAULT_METHOD else _group_task)(model, pairs)
    optimisers = fast_optimisers(model, LEARNING_RATES[method] * (1 if from_scratch else _FINE_TUNING_SHARE))
    outcome = train(model, optimisers, next_loss, validate, budget, label=method, checkpoint=checkpoint)
    return model.cpu(), outcome


def judge(model: nn.Module, method: str, pairs: Sequence[Pair]) -> dict[str, Scores]:
    """Return the mean scores of the `raw` short exposures, the `shipped` weights and `yours`."""
    denoisers = {"shipped": load_denoiser(method), "yours": Denoiser(method, model.eval())}
    results: dict[str, list[Scores]] = {name: [] for name in ("raw", *denoisers)}
    for pair in pairs:
        short = measured_values(pair.short)
        results["raw"].append(scores(short, pair.long.values))
        for name, denoiser in denoisers.items():
            restored = denoiser(short, pair.short.bands_nm, pair.short.detector_noise)[0]
            results[name].append(scores(restored, pair.long.values))
    return {name: mean_scores(each) for name, each in results.items()}


def advice(results: dict[str, Scores], method: str, weights: Path) -> str:
    """Say whether the new weights are worth using, and how."""
    gain_db = (results["yours"]["psnr_db"] or 0) - (results["shipped"]["psnr_db"] or 0)
    if gain_db < _WORTHWHILE_DB:
        return f"Yours differ by {gain_db:+.2f} dB, which is no clear gain: keep the shipped weights."
    settings = f'method = "{method}"\nweights = {json.dumps(str(weights.resolve()), ensure_ascii=False)}'
    return f"Yours gain {gain_db:.2f} dB. To use them, put this in the config:\n[processing]\n{settings}"


def _tiled(pairs: Sequence[Pair]) -> list[tuple[Array, Array | None, Array]]:
    """Return (short, its noise, long) for each tile that restoration would take."""
    return [
        (
            measured_values(pair.short)[read],
            pair.short.select(*read).detector_noise,
            pair.long.values[read],
        )
        for pair in pairs
        for read, _, _ in tiles(np.asarray(np.isfinite(pair.long.values).any(axis=2)))
    ]


def _first_validation_col(cols: int) -> int:
    return max(1, int(cols * (1 - _VALIDATION_SHARE)))


def _component_task(model: nn.Module, pairs: Sequence[Pair]) -> Task:
    training_set, validation_set = [], []
    for short, noise_std, long in _tiled(pairs):
        inputs, noise, variance = _measured_components(short, noise_std, long)
        col = _first_validation_col(short.shape[1])
        training_set.append(Components(inputs[..., :col], noise[..., :col], variance))
        validation_set.append(Components(inputs[..., col:], noise[..., col:], variance))
    rows, cols = np.min(
        [(_PATCH_SIDE, _PATCH_SIDE), *(each.noise.shape[1:] for each in training_set)], axis=0
    )

    def next_loss(rng: np.random.Generator) -> Tensor:
        chosen = rng.integers(len(training_set), size=6)
        return component_loss(model, [training_set[each].crop(rows, cols, rng) for each in chosen])

    return next_loss, lambda: component_score(model, validation_set)


def _measured_components(short: Array, noise_std: Array | None, long: Array) -> Components:
    parts = Decomposition(short, noise_std)
    spectra = long.reshape(parts.centred.shape)
    known = np.isfinite(spectra)
    difference = np.where(known, parts.centred + parts.mean - spectra, 0)
    noise = parts.whiten(difference) @ parts.axes
    noise[known.sum(axis=1) < 0.99 * known.any(axis=0).sum()] = np.nan
    long_noise = noise_of(np.where(known, spectra, 0), known, None)
    target_variance = float(np.median(long_noise.by_band / parts.noise.by_band))
    return Components(network_inputs(parts), component_images(parts, noise), target_variance)


def _group_task(model: nn.Module, pairs: Sequence[Pair]) -> Task:
    scenes = [(*filled_with_sigma(short, noise_std), long) for short, noise_std, long in _tiled(pairs)]
    training_set, validation_set = [], []
    for scene in scenes:
        col, groups = _first_validation_col(scene[0].shape[1]), group_bands(scene[0].shape[2])
        training_set.append([each[:, :col] for each in scene])
        some_groups = groups[:: 1 + len(groups) // 12]
        validation_set.append(Groups.of([[each[:, col:, bands] for each in scene] for bands in some_groups]))
    rows, cols = np.min([(_PATCH_SIDE, _PATCH_SIDE), *(each[0].shape[:2] for each in training_set)], axis=0)

    def next_loss(rng: np.random.Generator) -> Tensor:
        examples = []
        for scene in (training_set[each] for each in rng.integers(len(scenes), size=12)):
            groups = group_bands(scene[0].shape[2])
            bands, (down, across) = groups[rng.integers(len(groups))], rng.choice([-1, 1], 2)
            top, left = rng.integers([scene[0].shape[0] - rows + 1, scene[0].shape[1] - cols + 1])
            patches = (each[top : top + rows, left : left + cols, bands] for each in scene)
            examples.append([patch[::down, ::across] for patch in patches])
        return group_loss(model, Groups.of(examples))

    return next_loss, lambda: float(np.mean([group_score(model, each) for each in validation_set]))
