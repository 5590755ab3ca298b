"""Train the paper's networks by its protocol, and score them on test pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hscube.cube import Array
from hscube.errors import InputError
from hscube.metrics import psnr
from hscube.training.loop import Budget, Outcome, best_device, mixed_precision, train
from restore.api import measured_values, restore_cube
from restore.hs_dncnn import GROUP_BANDS, filled_with_sigma, group_bands
from restore.methods import METHODS
from restore.paper.choices import GRID, Run
from restore.paper.networks import PUBLISHED_DOUBLINGS, build, paper_loss
from restore.scores import Scores, mean_scores, scores
from restore.training.pairs import Pair
from restore.training.simulated_data import flipped
from restore.weights import save_weights

_BATCH = 4
_VALIDATIONS = 6
_VALIDATION_GROUPS = 3


@dataclass(frozen=True)
class Protocol:
    """`budget` is for each model. With `per_group`, every 20 channels get a model of their own."""

    budget: Budget
    per_group: bool = False
    kl_weight: float = 1.0
    doublings: int = PUBLISHED_DOUBLINGS
    weights_folder: Path | None = None


class Result(NamedTuple):
    """Mean scores on the test pairs, overall and for each channel group. Baselines have no `run`."""

    name: str
    scores: Scores
    psnr_by_group: Array
    ssim_by_group: Array
    run: Run | None = None
    parameters: int = 0
    steps: int = 0
    seconds: float = 0.0
    validation_db: float = np.nan


class Experiment:
    def __init__(self, training: Sequence[Pair], validation: Sequence[Pair], test: Sequence[Pair]) -> None:
        pairs = [*training, *validation, *test]
        self._nm = training[0].short.bands_nm
        for pair in pairs:
            nm = pair.short.bands_nm
            if nm.shape != self._nm.shape or not np.allclose(nm, self._nm, atol=0.05):
                raise InputError(f"{pair.name} must have the same bands as {training[0].name}.")
            if min(pair.short.values.shape[:2]) <= 2 * PUBLISHED_DOUBLINGS:
                raise InputError(f"{pair.name} is too small: the paper's networks need 15 x 15 pixels.")
        if len(self._nm) < GROUP_BANDS:
            raise InputError(f"The range holds {len(self._nm)} bands, and the networks take {GROUP_BANDS}.")
        self._groups = group_bands(len(self._nm))
        self._test_pairs = test
        self._training, self._validation, self._test = (
            [
                (
                    filled_with_sigma(measured_values(pair.short), pair.short.detector_noise)[0],
                    pair.long.values,
                )
                for pair in part
            ]
            for part in (training, validation, test)
        )
        self._patch = np.min([GRID, *(short.shape[:2] for short, _ in self._training)], axis=0)

    @property
    def group_centres_nm(self) -> Array:
        return np.array([self._nm[bands].mean() for bands in self._groups])

    def baselines(self) -> list[Result]:
        """Score the input, a per-band affine fit of input to target, and the shipped methods."""
        short, long = (
            np.concatenate([each.reshape(-1, len(self._nm)) for each in part])
            for part in zip(*self._training, strict=True)
        )
        short = np.where(np.isfinite(long), short, np.nan)
        short_mean, long_mean = np.nanmean(short, axis=0), np.nanmean(long, axis=0)
        short_change, long_change = short - short_mean, long - long_mean
        products = short_change * long_change
        slope = np.nanmean(products, axis=0) / np.nanvar(short, axis=0)
        outputs = {
            "input": [each for each, _ in self._test],
            "per-band affine fit": [long_mean + slope * (each - short_mean) for each, _ in self._test],
        }
        for method in METHODS:
            outputs[f"shipped {method}"] = [
                restore_cube(pair.short, method).values for pair in self._test_pairs
            ]
        return [self._scored(name, each) for name, each in outputs.items()]

    def result_of(self, run: Run, protocol: Protocol) -> Result:
        outputs = [np.empty_like(short) for short, _ in self._test]
        outcomes = []
        for groups in [[each] for each in self._groups] if protocol.per_group else [self._groups]:
            first_band = int(groups[0][0])
            label = f"{run} {self._nm[first_band]:.0f} nm" if protocol.per_group else str(run)
            torch.manual_seed(0)
            model = build(run.network, run.loss, protocol.doublings).to(best_device())
            outcomes.append(self._train(model, run, groups, protocol, label))
            for output, (short, _) in zip(outputs, self._test, strict=True):
                for bands in groups:
                    output[..., bands] = _applied(model, short[..., bands])
            if protocol.weights_folder:
                save_weights(model, protocol.weights_folder / f"{label.replace(' ', '_')}.safetensors")
        return self._scored(str(run), outputs)._replace(
            run=run,
            parameters=sum(each.numel() for each in model.parameters()),
            steps=sum(each.steps for each in outcomes),
            seconds=sum(each.seconds for each in outcomes),
            validation_db=float(np.mean([each.best_score for each in outcomes])),
        )

    def _train(
        self, model: nn.Module, run: Run, groups: list[Array], protocol: Protocol, label: str
    ) -> Outcome:
        def next_loss(rng: np.random.Generator) -> Tensor:
            # HS-DnCNN has no skip, so each batch's statistics would shift its output: they stay fixed.
            model.train(run.network != "hs-dncnn")
            examples = []
            for scene in (self._training[each] for each in rng.integers(len(self._training), size=_BATCH)):
                top, left = rng.integers(scene[0].shape[:2] - self._patch + 1)
                bands = groups[rng.integers(len(groups))]
                part = np.s_[top : top + self._patch[0], left : left + self._patch[1], bands]
                examples.append(flipped(np.stack([each[part] for each in scene], axis=2), rng))
            short, long = torch.from_numpy(np.stack(examples)).to(best_device()).permute(3, 0, 4, 1, 2)
            with mixed_precision(best_device()):
                output = model(short)
            return paper_loss(run.loss, output, long, protocol.kl_weight)

        def validate() -> float:
            checked = groups[:: -(-len(groups) // _VALIDATION_GROUPS)]
            decibels = [
                psnr(_applied(model, short[..., bands]), long[..., bands])
                for short, long in self._validation
                for bands in checked
            ]
            return float(np.nanmean(decibels))

        adam = torch.optim.Adam(model.parameters(), weight_decay=run.weight_decay, fused=True)
        return train(
            model,
            [adam],
            next_loss,
            validate,
            protocol.budget,
            label=label,
            schedule=lambda _: 1.0,
            validations=_VALIDATIONS,
        )

    def _scored(self, name: str, outputs: Sequence[Array]) -> Result:
        compared = [(output, long) for output, (_, long) in zip(outputs, self._test, strict=True)]
        by_group = [
            mean_scores([scores(output[..., bands[::4]], long[..., bands[::4]]) for output, long in compared])
            for bands in self._groups
        ]
        curves = (np.array([each[key] for each in by_group], float) for key in ("psnr_db", "ssim"))
        return Result(name, mean_scores([scores(*each) for each in compared]), next(curves), next(curves))


@torch.no_grad()
def _applied(model: nn.Module, group: Array) -> Array:
    """Run (row, col, band) through a network."""
    output: Tensor = model(torch.from_numpy(group).to(best_device()).permute(2, 0, 1)[None])
    return output[0].permute(1, 2, 0).cpu().numpy()
