"""Conjugate gradients on a window's linear problem, in a form that training can differentiate."""

import math
from typing import Any

import torch
from torch import Tensor

from restore.solver.problem import Problem


def correction(problem: Problem, guess: Tensor, stiffness: Tensor, steps: int, enough: float = 0.0) -> Tensor:
    """Return x - z, for the guess z, after this many preconditioned steps.

    It stops sooner once a step lowers the minimised sum by less than `enough` for each cell.
    """
    prior = stiffness[:, None, None] / torch.from_numpy(problem.power)
    scaling = _preconditioner(problem, prior.detach())
    residual = torch.from_numpy(problem.evidence) - _normal(problem, guess)
    change, direction, before = torch.zeros_like(guess), torch.zeros_like(guess), 1.0
    for _ in range(steps):
        scaled = scaling * residual
        size = _dot(residual, scaled)
        direction = scaled + size / before * direction
        response = _normal(problem, direction) + prior * direction
        length = size / _dot(direction, response)
        change, residual, before = change + length * direction, residual - length * response, size
        if length * size < enough * math.prod(problem.window.cells):
            break
    return change


def _preconditioner(problem: Problem, prior: Tensor) -> Tensor:
    """Return about the inverse of the matrix's diagonal, allowing in part for aliases.

    Frames a cell apart cannot tell the frequency f from 1 - f. With the plain diagonal, the first steps
    put as much into the weaker of the two, and it takes many more to undo that.
    """
    own = with_aliases = torch.from_numpy(problem.curvature) / prior
    for axis, cells in enumerate(problem.window.cells, start=1):
        alone = 2 * cells - own.shape[axis] + 1
        low, high = with_aliases.tensor_split([alone], axis)
        with_aliases = torch.cat([low, high + high.flip(axis)], axis)
    return 1 / (prior * (1 + own.sqrt() * with_aliases.sqrt()))


def _dot(first: Tensor, second: Tensor) -> float:
    return float((first.detach() * second.detach()).sum()) + 1e-30


class _Normal(torch.autograd.Function):
    """The matrix is symmetric, so its gradient is the same product, and no inner step need be kept."""

    @staticmethod
    def forward(context: Any, problem: Problem, scene: Tensor) -> Tensor:
        context.problem = problem
        return torch.from_numpy(problem.normal(scene.detach().numpy()))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _normal(context.problem, gradients[0])


def _normal(problem: Problem, scene: Tensor) -> Tensor:
    product: Tensor = _Normal.apply(problem, scene)  # type: ignore[no-untyped-call]
    return product
