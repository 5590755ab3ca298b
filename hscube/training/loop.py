"""The one training loop: a budget, progress, the best weights by validation, and resuming."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from hscube.atomic import replacing
from hscube.training.muon import Muon

VALIDATIONS = 12


@dataclass(frozen=True)
class Budget:
    """Training ends after this many minutes or steps, whichever comes first."""

    minutes: float
    steps: int | None = None

    def spent(self, seconds: float, steps: int) -> float:
        return max(seconds / (60 * self.minutes), steps / self.steps if self.steps else 0.0)


@dataclass
class Outcome:
    """What a run has used, and its best validation score (higher is better)."""

    steps: int = 0
    seconds: float = 0.0
    best_score: float = -np.inf


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; elsewhere it is emulated and far slower than float32."""
    native = (
        torch.cuda.is_bf16_supported(False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def mean_square(errors: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Average over `axes`, leaving out NaN, which marks a target that cannot be trusted."""
    return errors.nan_to_num().square().sum(axes) / errors.isfinite().sum(axes).clamp(min=1)


def fast_optimisers(model: nn.Module, rate: float, decay: float = 0.0) -> list[torch.optim.Optimizer]:
    """Muon for the hidden convolutions and Adam for the rest. `decay` keeps Muon's weights small."""
    hidden = {
        name for name, weight in model.named_parameters() if weight.dim() == 4 and min(weight.shape[:2]) >= 8
    }
    named = dict(model.named_parameters())
    return [
        Muon([weight for name, weight in named.items() if name in hidden], rate, decay),
        torch.optim.Adam(
            [weight for name, weight in named.items() if name not in hidden], rate / 2, (0.9, 0.99)
        ),
    ]


def warm_up_then_decay(spent: float) -> float:
    return min(0.05 + spent / 0.02, 1.0, (1 - spent) / 0.7)


def train(
    model: nn.Module,
    optimisers: list[torch.optim.Optimizer],
    next_loss: Callable[[np.random.Generator], Tensor],
    validate: Callable[[], float],
    budget: Budget,
    *,
    label: str,
    schedule: Callable[[float], float] = warm_up_then_decay,
    checkpoint: Path | None = None,
    validations: int = VALIDATIONS,
    seed: int = 0,
) -> Outcome:
    """Train `model` and leave it holding the weights that validated best, the initial ones included.

    `schedule` maps the share of the budget spent to a factor on the learning rates.
    If `checkpoint` exists, the run carries on from it.
    """

    def score() -> float:
        model.eval()
        with torch.no_grad():
            return validate()

    groups = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        model.load_state_dict(saved["model"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        fresh = [group for optimiser in optimisers for group in optimiser.param_groups]
        groups = [(group, rate) for group, (_, rate) in zip(fresh, groups, strict=True)]
        outcome, best = Outcome(**saved["outcome"]), saved["best"]
    else:
        outcome, best = Outcome(best_score=score()), copy.deepcopy(model.state_dict())

    rng = np.random.default_rng([seed, outcome.steps])
    spent = budget.spent(outcome.seconds, outcome.steps)
    with tqdm(desc=label, total=100, bar_format="{l_bar}{bar}| {elapsed}{postfix}", mininterval=1) as bar:
        while spent < 1:
            next_validation = min(1.0, (int(spent * validations + 1e-9) + 1) / validations)
            model.train()
            while spent < next_validation:
                started = time.monotonic()
                for group, rate in groups:
                    group["lr"] = rate * schedule(spent)
                model.zero_grad()
                torch.autograd.backward(next_loss(rng))
                if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
                    for optimiser in optimisers:
                        optimiser.step()
                outcome.steps += 1
                outcome.seconds += time.monotonic() - started
                spent = budget.spent(outcome.seconds, outcome.steps)
                bar.update(min(100, int(100 * spent)) - bar.n)
            latest = score()
            if latest > outcome.best_score:
                outcome.best_score, best = latest, copy.deepcopy(model.state_dict())
            bar.set_postfix_str(
                f"step {outcome.steps}, validation {latest:.2f}, best {outcome.best_score:.2f} dB"
            )
            if checkpoint:
                states = [optimiser.state_dict() for optimiser in optimisers]
                with replacing(checkpoint) as partial:
                    torch.save(
                        {
                            "model": model.state_dict(),
                            "best": best,
                            "optimisers": states,
                            "outcome": vars(outcome),
                        },
                        partial,
                    )
    model.load_state_dict(best)
    model.eval()
    return outcome
