"""Fit the prisms' mounting to motor angles at which the beam lay on the edge of a level rectangle.

The two solutions must put each edge in one place, which gives the difference of the zeros and, through
a small asymmetry that grows with its square, the wedge. Level edges give the zeros' mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from hscube.cube import Array
from scanner.config import Pointing
from scanner.geometry.grid import lattice
from scanner.geometry.risley import DESIGN_NM, Risley
from scanner.store.references import PanelPlace

# A panel is the u or v of its four sides, in this order.
SIDE_AXES, OUTWARD = np.array([0, 0, 1, 1]), np.array([-1, 1, -1, 1])
STATED_WITHIN_DEG = 0.01  # how exact a place from the config is taken to be
_LEAST_SCATTER_DEG, _EXACT_DEG = 1e-4, 1e-6
# So weak that it holds still only what nothing shows, such as a side that is out of reach.
_START_WITHIN = np.array([30, 30, 3, 1, 1, 1, 1])
_WEDGES_DEG = (0.5, 20.0)


def sides_of(place: PanelPlace) -> Array:
    return np.asarray(np.repeat(place.centre_deg, 2) + OUTWARD * np.repeat(place.size_deg, 2) / 2)


def place_of(sides_deg: Array) -> PanelPlace:
    ends = sides_deg.reshape(2, 2)
    return PanelPlace(centre_deg=ends.mean(axis=1).tolist(), size_deg=np.ptp(ends, axis=1).tolist())


def beyond(sides_deg: Array, directions_deg: Array) -> Array:
    """Return how far each direction lies outside each side, (..., side)."""
    return np.asarray((directions_deg[..., SIDE_AXES] - sides_deg) * OUTWARD)


def mounted(pointing: Pointing, mounting: Array) -> Pointing:
    """Return the pointing with another (first zero, second zero, wedge)."""
    first, second, wedge = mounting.tolist()
    zero_deg = (first + 180) % 360 - 180, (second + 180) % 360 - 180
    return pointing.model_copy(update={"zero_deg": zero_deg, "wedge_deg": wedge})


def disagreement_deg(believed: Pointing, true: Pointing) -> Array:
    """Return how far from its aim the beam lands, all over the usable field and in both solutions."""
    risley = Risley(believed)
    aims = lattice(risley.usable_reach_deg / 8.001, risley.usable_reach_deg)
    seen = Risley(true).direction(risley.angles(aims, [[1], [-1]]), DESIGN_NM)
    return np.asarray(np.linalg.norm(seen - aims, axis=-1))


@dataclass(frozen=True)
class Fit:
    pointing: Pointing
    sides_deg: Array
    covariance: Array  # of the two zeros, the wedge and the four sides

    @classmethod
    def guessed(cls, pointing: Pointing, place: PanelPlace) -> Self:
        return cls(pointing, sides_of(place), np.diag(_START_WITHIN**2.0))

    @property
    def place(self) -> PanelPlace:
        return place_of(self.sides_deg)

    @property
    def values(self) -> Array:
        return np.array([*self.pointing.zero_deg, self.pointing.wedge_deg, *self.sides_deg])

    @property
    def sigmas(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def doubt_deg(self) -> float:
        """One sigma of the pointing, where in the field it is worst."""
        variances, axes = np.linalg.eigh(self.covariance[:3, :3])
        others = self.values[:3] + (axes * np.sqrt(variances)).T
        shifts = [disagreement_deg(self.pointing, mounted(self.pointing, other)) for other in others]
        return float(np.linalg.norm(shifts, axis=0).max())

    def misses_deg(self, angles_deg: Array) -> Array:
        """Return how far outside the panel's outline these motor angles look."""
        return np.asarray(beyond(self.sides_deg, Risley(self.pointing).direction(angles_deg)).max(axis=-1))

    def refitted(
        self, angles_deg: Array, stated_sides_deg: Array | None = None, exact_wedge_deg: float | None = None
    ) -> "Fit":
        """Fit these edge points, from here. Stated sides count as further measurements."""
        values, scatter_deg = self.values, 0.1
        values[2] = exact_wedge_deg or values[2]

        def residuals(trial: Array) -> Array:
            parts = [
                self._with(trial).misses_deg(angles_deg) / scatter_deg,
                (trial - self.values) / _START_WITHIN,
            ]
            if stated_sides_deg is not None:
                parts.append((trial[3:] - stated_sides_deg) / STATED_WITHIN_DEG)
            if exact_wedge_deg:
                parts.append((trial[2:3] - exact_wedge_deg) / _EXACT_DEG)
            return np.concatenate(parts)

        low, high = np.full((2, 7), [[-np.inf], [np.inf]])
        low[2], high[2] = _WEDGES_DEG
        # The scatter sets both the weights and what counts as a stray point.
        for _ in range(4):
            found = least_squares(
                residuals, values, bounds=(low, high), x_scale="jac", loss="soft_l1", f_scale=2
            )
            values, used_deg = found.x, scatter_deg
            scatter_deg = _scatter_deg(self._with(values).misses_deg(angles_deg))
        jacobian = found.jac
        jacobian[: len(angles_deg)] *= used_deg / scatter_deg
        fit = self._with(values)
        return Fit(fit.pointing, fit.sides_deg, np.linalg.inv(jacobian.T @ jacobian))

    def _with(self, values: Array) -> "Fit":
        return Fit(mounted(self.pointing, values[:3]), values[3:], self.covariance)


def _scatter_deg(misses_deg: Array) -> float:
    """Return the misses' sigma, without the worst tenth and allowing for the seven fitted values."""
    typical = np.quantile(np.abs(misses_deg), 0.9) / 1.645
    return max(float(typical * np.sqrt(len(misses_deg) / max(len(misses_deg) - 7, 1))), _LEAST_SCATTER_DEG)
