"""The frames' linear equations, and conjugate gradients on them in a form that training can differentiate."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from restore.solver.sight import Sight


def mixed(weights: Tensor, layers: Tensor) -> Tensor:
    """Return (window, out, row, col) from (window, out, in) weights and (window, in, row, col) layers."""
    return torch.unflatten(weights @ layers.flatten(2), 2, layers.shape[2:])


class Equations(NamedTuple):
    """H x = evidence, for scenes x of (window, component, frequency, frequency)."""

    sight: Sight
    shapes: Tensor  # (window, band, component)
    weights: Tensor  # (frame, band): inverse variances
    evidence: Tensor
    curvature: Tensor  # about the diagonal of H
    power: Tensor  # (window, 1, frequency, frequency): the prior's variance

    def normal(self, scenes: Tensor) -> Tensor:
        """Return H x."""
        return mixed(
            self.shapes.mT, self.sight.adjoint(self.sight(mixed(self.shapes, scenes)) * self.weights)
        )


def correction(
    equations: Equations,
    cells: tuple[int, int],
    guess: Tensor,
    stiffness: Tensor,
    steps: int,
    enough: float = 0.0,
) -> Tensor:
    """Return x - z, for the guess z, after this many preconditioned steps.

    It stops sooner once a step lowers the minimised sum by less than `enough` for each cell.
    """
    prior = stiffness[:, None, None] / equations.power
    scaling = _preconditioner(equations.curvature, prior.detach(), cells)
    residual = equations.evidence - _normal(equations, guess)
    change, direction, before = torch.zeros_like(guess), torch.zeros_like(guess), guess.new_ones(())
    for _ in range(steps):
        scaled = scaling * residual
        size = _dot(residual, scaled)
        direction = scaled + size / before * direction
        response = _normal(equations, direction) + prior * direction
        length = size / _dot(direction, response)
        change, residual, before = change + length * direction, residual - length * response, size
        if enough and (length * size).max() < enough * math.prod(cells):
            break
    return change


def _preconditioner(curvature: Tensor, prior: Tensor, cells: tuple[int, int]) -> Tensor:
    """Return about the inverse of the matrix's diagonal, allowing in part for aliases.

    Frames a cell apart cannot tell the frequency f from 1 - f. With the plain diagonal, the first steps
    put as much into the weaker of the two, and it takes many more to undo that.
    """
    own = with_aliases = curvature / prior
    for axis, count in enumerate(cells, start=2):
        alone = 2 * count - own.shape[axis] + 1
        low, high = with_aliases.tensor_split([alone], axis)
        with_aliases = torch.cat([low, high + high.flip(axis)], axis)
    return 1 / (prior * (1 + own.sqrt() * with_aliases.sqrt()))


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first.detach() * second.detach()).sum(dim=(1, 2, 3), keepdim=True) + 1e-30


class _Normal(torch.autograd.Function):
    """The matrix is symmetric, so its gradient is the same product, and no inner step need be kept."""

    @staticmethod
    def forward(context: Any, equations: Equations, scenes: Tensor) -> Tensor:
        context.equations = equations
        return equations.normal(scenes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, context.equations.normal(gradients[0])


def _normal(equations: Equations, scenes: Tensor) -> Tensor:
    product: Tensor = _Normal.apply(equations, scenes)
    return product
