"""The learned part of the solver: small networks that sharpen the scene, between steps that fit the frames.

The linear solution treats every place alike. The networks know that leaves have edges, that shade is
calm, and that what one band saw of an edge tells what the others would have seen there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pixel_shuffle, pixel_unshuffle

from hscube.cube import Array
from hscube.training.loop import mixed_precision
from restore.solver.equations import Equations, correction
from restore.solver.problem import COMPONENTS, Problem
from restore.solver.sight import Window, tensor

# A dim scan's linear solution needs about half of these steps, and a bright one's all of them.
_LINEAR_STEPS, _ENOUGH, _LINEAR_STIFFNESS = 60, 0.05, 2.0
_STEPS_BETWEEN = 4
_STAGES, _BLOCKS, _WIDTH = 3, 3, 64
_NODES = 4 * COMPONENTS  # the networks work on cells, with each cell's nodes as channels
_CONTEXT = 3 * COMPONENTS + 7
_PLACE_FEATURES = 3 * COMPONENTS + 2, 3 * COMPONENTS + 3  # how far down and across the axis a cell lies
_DETAIL_CELLS = 1.2  # a stage sees the scene less its blur by a Gaussian of this width
MIRRORINGS = (), (0, 1), (0,), (1,)


class Start(NamedTuple):
    """Problems with their linear solutions, and what the networks are told of them."""

    window: Window  # all are of its size
    equations: Equations
    scenes: Tensor  # (window, component, frequency, frequency)
    context: Tensor  # (window, feature, cell, cell)

    @classmethod
    def of(cls, problem: Problem) -> Start:
        window, equations = problem.window, problem.equations
        nothing, stiffness = torch.zeros_like(equations.evidence), torch.full([COMPONENTS], _LINEAR_STIFFNESS)
        scenes = correction(equations, window.cells, nothing, stiffness, _LINEAR_STEPS, _ENOUGH)
        return cls(window, equations, scenes, tensor(_context(problem, scenes[0].numpy()))[None])


def _context(problem: Problem, scene: Array) -> Array:
    """The factors only bring each feature to about 1, but the shipped weights were trained with them."""
    window, frames = problem.window, problem.frames
    down, across = (window.places(axis, 1) for axis in (0, 1))
    blurred = window.read(scene * window.gaussian(0.5), down, across)
    level = np.abs(problem.mean).mean() + 1e-3
    brightness = 1 + np.tensordot(problem.shapes.mean(axis=0), blurred, 1) / level
    spread = np.ptp(frames.magnification)
    sizes = np.linalg.norm(problem.shapes, axis=0) / np.sqrt(len(problem.shapes)) / level
    features = [
        *np.arcsinh(blurred / 3),
        *np.log(problem.strengths) / 2,
        *np.log(sizes + 1e-4) / 2 + 2,
        1.5 * np.log(np.clip(brightness, 0.05, 10)),
        np.log(problem.relative_density + 0.1),
        np.arcsinh(spread * down[:, None]),
        np.arcsinh(spread * across),
        2 * frames.aimed_beam - 2.5,
        2 * np.median(np.linalg.norm(frames.paths[:, 2] - frames.paths[:, 0], axis=1)) - 1,
        3 * np.log(max(frames.pitch, 0.3)),
    ]
    return np.stack(np.broadcast_arrays(*features))


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.look, self.mix = (
            nn.Conv2d(_WIDTH, 3 * _WIDTH // 2, 3, padding=1),
            nn.Conv2d(3 * _WIDTH // 4, _WIDTH, 1),
        )

    def forward(self, hidden: Tensor) -> Tensor:
        values, gates = self.look(hidden).chunk(2, dim=1)
        result: Tensor = hidden + self.mix(values * (2 * gates).sigmoid())
        return result


class _Stage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv2d(2 * _NODES + 1 + _CONTEXT, _WIDTH, 1)
        self.blocks = nn.Sequential(*(_Block() for _ in range(_BLOCKS)))
        self.exit = nn.Conv2d(_WIDTH, _NODES + 2 * COMPONENTS, 3, padding=1)
        self.exit.weight.data *= 0.05
        nn.init.zeros_(self.exit.bias)  # type: ignore[arg-type]

    def forward(self, detail: Tensor, change: Tensor, context: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
        """Return the step to add to the scene's nodes, the log variances, and the next stage's state."""
        detail, change = pixel_unshuffle(detail, 2), pixel_unshuffle(change, 2)
        # Dividing by the local contrast lets a faint edge and a strong one share their weights.
        energy = detail[:, :8].detach().square().mean(dim=1, keepdim=True)
        contrast = (avg_pool2d(energy, 3, 1, 1, count_include_pad=False) + 1).sqrt()
        scaled = torch.cat([detail, 3 * change], dim=1) / contrast
        inputs = torch.cat([scaled, contrast.log(), context], dim=1).contiguous(
            memory_format=torch.channels_last
        )
        with mixed_precision(inputs.device):
            hidden = self.blocks(self.entry(inputs) + hidden)
            outputs = self.exit(hidden)
        step, log_variance = outputs.float().tensor_split([_NODES], dim=1)
        return pixel_shuffle(step * contrast, 2), 2 * log_variance.clamp(-6, 6) + contrast.log() - 2, hidden


class SceneNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_Stage() for _ in range(_STAGES))
        self.log_stiffness = nn.Parameter(torch.zeros(_STAGES - 1, COMPONENTS))
        self.to(memory_format=torch.channels_last)

    def forward(self, start: Start, mirrored: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
        """Return the scenes, and the log variances of their errors by cell.

        The networks see each scene reversed along the `mirrored` axes.
        """
        window, fitted, image_axes = start.window, start.scenes, [2 + axis for axis in mirrored]
        down, across = (
            tensor(window.cosines(axis, window.places(axis, 2)[:: -1 if axis in mirrored else 1])).to(
                fitted.device
            )
            for axis in (0, 1)
        )
        sharp = tensor(1 - window.gaussian(_DETAIL_CELLS)).to(fitted.device)
        context = start.context.flip(image_axes)
        context[:, [_PLACE_FEATURES[axis] for axis in mirrored]] *= -1
        best, change, hidden = fitted, torch.zeros_like(fitted), torch.zeros(())
        for index, stage in enumerate(self.stages):
            if index:
                stiffness = 4 * (4 * self.log_stiffness[index - 1]).exp()
                change = correction(start.equations, window.cells, best, stiffness, _STEPS_BETWEEN)
                fitted = best + change
            detail, moved = (down @ each @ across.T for each in (fitted * sharp, change))
            step, log_variance, hidden = stage(detail, moved, context, hidden)
            best = fitted + down.T @ step @ across / 4
        return best, log_variance.flip(image_axes)
