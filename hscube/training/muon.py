"""The Muon optimiser (Jordan et al., 2024) for convolutions, which torch's own does not take."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum, scaled so that Adam's learning rates carry over."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                direction = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.data.sub_(
                    direction.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5
                )
