"""The Muon optimiser (Jordan et al., 2024) for convolutions, which torch's own does not take."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1 by a quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = 3.4445 * matrices + (2.0315 * gram @ gram - 4.775 * gram) @ matrices
    return matrices


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum, scaled so that Adam's learning rates carry over."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr})
        self.decay = decay

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Weights of one shape go together, since a GPU spends its time on starting small operations.
            alike = defaultdict(list)
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                alike[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM)))
            for shape, pairs in alike.items():
                weights, gradients = zip(*pairs, strict=True)
                directions = _orthogonalised(torch.stack(gradients).flatten(2))
                rate = group["lr"] * 0.2 * max(directions.shape[1:]) ** 0.5
                for weight, direction in zip(weights, directions, strict=True):
                    weight.data.mul_(1 - group["lr"] * self.decay).sub_(direction.reshape(shape), alpha=rate)
