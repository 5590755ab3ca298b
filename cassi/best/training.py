"""Make a learned design: the prior, then the mask, then the refiner."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from cassi.aperture import Aperture
from cassi.best.augmentation import CROP, CropSource
from cassi.best.learned_design import NOISE_LEVELS, LearnedDesign
from cassi.best.network import PERIOD, Refiner
from cassi.camera import Camera
from cassi.cubes import TrainingSet, random_squares
from cassi.design import Design
from cassi.linear import PATCH, fit_prior, patch_moments, wiener_terms, window
from cassi.recipe import Recipe
from cassi.stages import Stages
from hscube.cube import Array
from hscube.errors import InputError
from hscube.training.loop import Budget, best_device, train
from hscube.training.muon import Muon

_LEVEL_SHARES = (0.45, 0.05, 0.1, 0.33, 0.07)  # of the steps, at each of the noise levels
_BATCH = 4
_BATCHES_AT_ONCE = 8  # the linear estimator is much faster per patch on a large batch
_RATE = 2e-3
_MAX_SYNTHETIC, _MAX_MASK_STEPS, _MAX_PRIOR_PATCHES = 1500, 1000, 8000

_MASK_PATCH = 6
_MASK_PATCHES_PER_STEP = 2


def design_best(
    data: TrainingSet, camera: Camera, recipe: Recipe, stages: Stages, start: Design | None = None
) -> LearnedDesign:
    """Train for `recipe.steps`, from the weights of `start` if given. Short runs also prepare less."""
    if camera.system != "dual":
        raise InputError("The method `best` is for dual dispersers. For a single one use --method paper.")
    if start and not (isinstance(start, LearnedDesign) and start.camera.bands == camera.bands):
        raise InputError(f"--start needs a design made by --method best, with {camera.bands} bands.")
    rng = np.random.default_rng(recipe.seed)
    crops = CropSource(data.train, camera.wavelengths_nm, min(recipe.steps // 4 + 1, _MAX_SYNTHETIC), rng)
    prior = fit_prior(crops.batch(min(500 + 4 * recipe.steps, _MAX_PRIOR_PATCHES), PATCH))
    mask_steps = min(recipe.steps // 4 + 1, _MAX_MASK_STEPS)
    tile = stages.run(optimise_mask, prior, camera, recipe.shots, recipe.noise_std, mask_steps, recipe.seed)
    torch.manual_seed(recipe.seed)
    refiner = Refiner(torch.from_numpy(prior.mean(axis=(0, 1))))
    if isinstance(start, LearnedDesign):
        refiner.load_state_dict(start.refiner.state_dict())
    design = LearnedDesign(camera, Aperture(tile), prior, refiner=refiner)
    checkpoint = stages.path(
        "refiner", prior, tile, camera, recipe, [w.numpy() for w in refiner.state_dict().values()]
    ).with_suffix(".pt")

    device = best_device()
    sensing = torch.from_numpy(design.sensing).to(device)
    refiner.to(device)

    def errors(truth: Tensor, first: Tensor, measured: Tensor, noise_std: float) -> Tensor:
        estimate: Tensor = refiner(first.to(device), measured.to(device), sensing, noise_std)
        return (estimate - truth.to(device)).square().mean(dim=(1, 2, 3))

    streams = {level: _batches(design, crops, level, rng) for level in NOISE_LEVELS}

    def next_loss(rng: np.random.Generator) -> Tensor:
        level = float(rng.choice(NOISE_LEVELS, p=_LEVEL_SHARES))
        # The root keeps busy crops from outweighing smooth ones. The divisor evens out the noise levels.
        truth, first, measured = next(streams[level])
        return (errors(truth, first, measured, level) + 2e-6).sqrt().mean() / (0.01 + level / 2)

    held_out = random_squares(data.validation, min(recipe.steps, 64), CROP, rng)
    trials = [
        (torch.from_numpy(held_out), *design.first_estimates(held_out, std, rng), std) for std in (0.0, 0.01)
    ]

    def validate() -> float:
        return float(np.mean([-10 * np.log10(float(errors(*trial).mean()) + 1e-20) for trial in trials]))

    budget = Budget(recipe.minutes, recipe.steps)
    outcome = train(
        refiner,
        _optimisers(refiner),
        next_loss,
        validate,
        budget,
        label="refiner",
        checkpoint=checkpoint,
        seed=recipe.seed,
    )
    refiner.cpu()
    return replace(design, about={"steps_done": outcome.steps, "validation_db": round(outcome.best_score, 2)})


def _batches(
    design: LearnedDesign, crops: CropSource, noise_std: float, rng: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Yield (truth, first estimate, measurements) without end."""
    while True:
        truth: Array = crops.batch(_BATCH * _BATCHES_AT_ONCE)
        parts = torch.from_numpy(truth), *design.first_estimates(truth, noise_std, rng)
        yield from zip(*(torch.split(part, _BATCH) for part in parts), strict=True)


def _optimisers(refiner: Refiner) -> list[torch.optim.Optimizer]:
    def weights(axes: int) -> list[Tensor]:
        return [weight for weight in refiner.parameters() if weight.dim() == axes]

    # The 1-D parameters are logarithms and gains that must move far, so they get a higher rate.
    groups: list[dict[str, Any]] = [{"params": weights(2)}, {"params": weights(1), "lr": 6 * _RATE}]
    return [Muon(weights(4), _RATE), torch.optim.Adam(groups, _RATE, (0.9, 0.99), fused=True)]


def optimise_mask(prior: Array, camera: Camera, shots: int, noise_std: float, steps: int, seed: int) -> Array:
    """Return one period (shot, row, col) of the binary mask that minimises the linear estimator's error.

    The error has a closed form, tr R - tr(R H^T (H R H^T + sigma^2 I)^-1 H R), so no scene is simulated.
    Gradient descent runs on a grey mask, while a growing push towards 0 or 1 makes it binary.
    """
    rng = np.random.default_rng(seed)
    moments = patch_moments(prior, _MASK_PATCH)
    response = torch.from_numpy(camera.response).double()
    cells = torch.tensor(Aperture(np.arange(PERIOD[1])[None, None]).period(camera)[0, 0])
    grey = torch.tensor(rng.uniform(0.2, 0.8, (shots, *PERIOD)), requires_grad=True)
    optimiser = torch.optim.Adam([grey], lr=0.15)
    for step in trange(steps, desc="mask", mininterval=1):
        sensing = torch.einsum("krcl,vl->rckvl", grey[:, :, cells], response).flatten(2, 3)
        corners = rng.integers(PERIOD, size=(_MASK_PATCHES_PER_STEP, 2)).tolist()
        errors = [_expected_error(moments, window(sensing, r, c, _MASK_PATCH), noise_std) for r, c in corners]
        optimiser.zero_grad()
        torch.autograd.backward(torch.stack(errors).log().mean())
        optimiser.step()
        with torch.no_grad():
            grey.add_(0.15 * (step / steps) ** 3 * (grey - 0.5)).clamp_(0, 1)
    return np.asarray(grey.detach().numpy() > 0.5, np.uint8)


def _expected_error(moments: Tensor, sensing: Tensor, noise_std: float) -> Tensor:
    gram, cross = wiener_terms(moments, sensing, noise_std)
    explained = torch.linalg.solve(gram, cross @ cross.T).trace()
    return torch.as_tensor(torch.einsum("plpl", moments) - explained)
