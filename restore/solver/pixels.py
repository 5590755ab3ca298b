"""Read a solved scene, and the variance of its error, at the pixels of a cube."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from hscube.cube import Array
from restore.solver.equations import mixed
from restore.solver.problem import Problem
from restore.solver.sight import tensor

_FAR_SHIFT = 0.35  # cells; a band that looked further aside than this has the error of interpolation


class Pixels(NamedTuple):
    """Both methods return (window, band, row, col)."""

    shapes: Tensor  # (window, band, component)
    mean: Tensor  # (window, band, 1, 1)
    beam: Tensor  # (window, 1, frequency, frequency)
    waves_down: Tensor  # (window, 1, row, frequency)
    waves_across: Tensor
    cells_down: Tensor  # (window, 1, row, cell)
    cells_across: Tensor
    aside: Tensor  # (window, band, row, col): from 0 where a band looked at the pixel, to 1 far from it

    @classmethod
    def of(cls, problem: Problem, down: Array, across: Array) -> Pixels:
        window, frames, axes = problem.window, problem.frames, list(enumerate((down, across)))
        from_axis = np.hypot(down[:, None], across)
        shifts = np.multiply.outer(frames.magnification - 1, from_axis)
        offsets = [places[None, :, None] - window.places(axis, 1) for axis, places in axes]
        nearness = [1 - np.abs(each) for each in offsets]
        farness = (shifts / _FAR_SHIFT) ** 2
        farness = np.minimum(farness, 20)
        parts = (
            problem.shapes,
            problem.mean[:, None, None],
            window.beam(frames.aimed_beam)[None],
            *(window.cosines(axis, places[None]) for axis, places in axes),
            *(np.maximum(each, 0) for each in nearness),
            1 - np.exp(-farness),
        )
        return cls(*(tensor(each)[None] for each in parts))

    def values(self, scenes: Tensor) -> Tensor:
        return mixed(self.shapes, self.waves_down @ (scenes * self.beam) @ self.waves_across.mT) + self.mean

    def variances(self, log_variances: Tensor) -> Tensor:
        """Of the network's (window, 2 x component, cell, cell), the first half holds for every band.

        The second half is added as far as a band looked aside.
        """
        variances = (self.cells_down @ log_variances @ self.cells_across.mT).exp()
        always, interpolated = (mixed(self.shapes**2, half) for half in variances.chunk(2, dim=1))
        return always + self.aside * interpolated
