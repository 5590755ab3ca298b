"""The linear problem for one window: a few spectral components, their prior, and the frames' evidence.

The scene is mean(band) + sum_k shape_k(band) * x_k(place). Given a guess z, the most probable x minimises
    sum over frames and bands of (value - seen(x))^2 / variance  +  stiffness * (x - z)^2 / power(frequency).
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from hscube.cube import Array
from restore.solver.equations import Equations, mixed
from restore.solver.frames import Frames
from restore.solver.sight import Sight, Window, tensor

COMPONENTS = 6
# Fitted on the training scenes: the slope of their power spectrum, and the share of the detail that the
# model cannot follow in the mean of a frame's bands, being finer than the nodes or outside the components.
_SLOPE, _MODEL_ERROR = 3.5, 0.009
_LOWEST_FREQUENCY = 0.03  # cycles per cell; the power is level below it
_SMOOTHING, _SURROUND = 0.55, 1.2  # cells; "detail" lies between Gaussian blurs of these widths
_MOST_RUNS = 26  # neighbouring bands look at nearly the same spot, so they are fitted as one, which is faster
_SMALLEST_DETAIL = 1e-5  # in reflectance, so that a blank scene divides by no zero


class Problem:
    """Each x is scaled so that its detail has unit variance. `strengths` is that unit over a cell's noise."""

    def __init__(self, frames: Frames, window: Window) -> None:
        self.frames, self.window, self._sight = frames, window, Sight.of(frames, window)
        usable = np.isfinite(frames.variance).astype(np.float32)
        values = np.where(usable, frames.values, 0)
        self.mean = values.sum(axis=0) / np.maximum(usable.sum(axis=0), 1)
        centred = (values - self.mean) * usable
        power = (window.radial_frequencies**2 + _LOWEST_FREQUENCY**2) ** (-_SLOPE / 2)

        smooth, detail, density = self._rough_look(centred, usable)
        frames_per_cell = _usual(density)
        self.relative_density = density / frames_per_cell
        band_detail = np.sqrt(np.mean(detail**2, axis=1)) + _SMALLEST_DETAIL
        variance = frames.variance + len(band_detail) * (_MODEL_ERROR * band_detail) ** 2
        noise = np.maximum(frames_per_cell * np.mean(1 / variance, axis=0), 1e-3)[:, None] ** -0.5
        axes, self.strengths = _components(smooth / noise, detail / noise)
        self.shapes = noise * axes * self.strengths  # (band, component)
        self.duals = axes / noise / self.strengths  # they take a spectrum to its x

        runs = _runs(noise[:, 0])
        merged = replace(frames, magnification=frames.magnification @ runs, beams=frames.beams @ runs)
        sight, shapes = Sight.of(merged, window), tensor(runs.T @ self.shapes)[None]
        weights = tensor(((1 - usable) @ runs == 0) / (np.where(usable, variance, 1) @ runs**2))
        self.equations = Equations(
            sight,
            shapes,
            weights,
            evidence=mixed(shapes.mT, sight.adjoint(tensor(centred @ runs) * weights)),
            curvature=mixed(tensor((axes * self.strengths).T ** 2)[None], self._sight.beams**2),
            power=tensor(power / self._detail_in(power))[None, None],
        )

    def seen(self, scene: Tensor) -> Array:
        """Return the frames (frame, band) that the coefficients of x would give."""
        return np.asarray(self._sight(mixed(tensor(self.shapes)[None], scene)).numpy() + self.mean)

    def _detail_in(self, power: Array) -> float:
        """Return the variance of the detail that `_rough_look` finds in a scene with this power spectrum."""
        window = self.window
        gain = window.beam(self.frames.aimed_beam) ** 2 * window.gaussian(_SMOOTHING)
        return float(np.sum((gain * (1 - window.gaussian(_SURROUND))) ** 2 * power) / np.prod(window.cells))

    def _rough_look(self, centred: Array, usable: Array) -> tuple[Array, Array, Array]:
        """Return blurred bands and their detail, both (band, well-seen cell), and each cell's frame count.

        Each band is put where it looked. In the frames themselves, colour fringes would pass for components.
        """
        window = self.window
        cells = [window.places(axis, 1) for axis in (0, 1)]
        sums = np.concatenate([self._sight.adjoint(tensor(each)).numpy() for each in (centred, usable)])
        sums *= window.gaussian(_SMOOTHING)
        near, wide = (window.read(each, *cells) for each in (sums, sums * window.gaussian(_SURROUND)))
        density = np.maximum(near[1].mean(axis=0), 1e-3)
        usual = _usual(density)
        smooth, surround = (
            (total / np.maximum(count, 0.1 * usual))[:, density >= 0.85 * usual]
            for total, count in (near, wide)
        )
        return smooth, smooth - surround, density


def _runs(noise: Array) -> Array:
    """Return (band, run) weights that merge neighbouring bands by inverse variance."""
    count = min(len(noise), _MOST_RUNS)
    weights = (np.arange(len(noise))[:, None] * count // len(noise) == np.arange(count)) / noise[:, None] ** 2
    return np.asarray(weights / weights.sum(axis=0))


def _usual(density: Array) -> float:
    """Return the median over the cells that were seen at all."""
    return float(np.median(density[density > 0.5 * density.mean()]))


def _components(smooth: Array, detail: Array) -> tuple[Array, Array]:
    """Return orthonormal axes (band, component) with uncorrelated detail, and that detail's size.

    Both inputs are (band, cell), in units of the noise. With too few bands, the last axes are zero.
    """
    overall, fine = (each.astype(float) @ each.astype(float).T / each.shape[1] for each in (smooth, detail))
    # Detail counts most, since that is where the bands disagree.
    axes = np.linalg.eigh(fine + 0.05 * overall)[1][:, : -COMPONENTS - 1 : -1]
    variances, turn = np.linalg.eigh(axes.T @ fine @ axes)
    axes, variances = axes @ turn[:, ::-1], variances[::-1]
    # The network learns sooner if similar scenes get the same signs. The shortest wavelengths decide.
    axes *= np.copysign(1, (np.linspace(1, -0.2, len(axes)) ** 3 + 0.05) @ axes)
    missing = COMPONENTS - len(variances)
    strengths = np.sqrt(np.maximum(np.pad(variances, (0, missing)), 1e-4))
    return np.pad(axes, [(0, 0), (0, missing)]).astype(np.float32), strengths.astype(np.float32)
