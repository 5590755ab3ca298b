"""Fit the prisms' mounting to motor angles at which the beam lay on the edge of a level rectangle.

The two solutions must put each edge in one place, which gives the difference of the zeros and, through
a small asymmetry that grows with its square, the wedge. Level edges give the zeros' mean.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import orth
from scipy.optimize import least_squares

from hscube.cube import Array
from scanner.geometry import Risley, lattice
from scanner.models import Pointing
from scanner.store import PanelPlace

# A panel is the u or v of its four sides, in this order.
SIDE_AXES, OUTWARD = np.array([0, 0, 1, 1]), np.array([-1, 1, -1, 1])
# A fit's values are the two zeros, the wedge, the sides, and by how much the first wedge exceeds the second.
MOUNTING, WEDGE, SIDES, EXCESS = slice(0, 3), 2, slice(3, 7), 7
STATED_WITHIN_DEG = 0.01  # how exact a place from the config is taken to be
# This weak pull toward the start only fixes values that no point measures, such as a side out of reach.
_START_WITHIN_DEG = np.array([30, 30, 3, 1, 1, 1, 1, 0.1])
_LEAST_SCATTER_DEG = 1e-4
_WEDGES_DEG = (0.5, 20.0)


class Known(NamedTuple):
    """The values that a fit takes as given, and does not measure on the edges."""

    sides_deg: Array | None = None
    wedge_deg: float | None = None
    excess_deg: float | None = 0.0
    is_rectangle: bool = True  # else each side may lean and bow, and only the solutions are compared


def sides_of(place: PanelPlace) -> Array:
    return np.asarray(np.repeat(place.centre_deg, 2) + OUTWARD * np.repeat(place.size_deg, 2) / 2)


def mounted(pointing: Pointing, mounting: Array) -> Pointing:
    """Return the pointing with another (first zero, second zero, wedge)."""
    first, second, wedge = mounting.tolist()
    zero_deg = (first + 180) % 360 - 180, (second + 180) % 360 - 180
    return pointing.model_copy(update={"zero_deg": zero_deg, "wedge_deg": wedge})


def disagreement_deg(believed: Pointing, true: Pointing) -> Array:
    """Return how far from its aim the beam lands, all over the usable field and in both solutions."""
    risley = Risley(believed)
    aims = lattice(risley.usable_reach_deg / 8.001, risley.usable_reach_deg)
    seen = Risley(true).direction(risley.angles(aims, [[1], [-1]]))
    return np.asarray(np.linalg.norm(seen - aims, axis=-1))


@dataclass(frozen=True)
class Fit:
    pointing: Pointing
    sides_deg: Array
    covariance: Array
    excess_deg: float = 0.0

    @classmethod
    def guessed(cls, pointing: Pointing, place: PanelPlace) -> Self:
        return cls(pointing, sides_of(place), np.diag(_START_WITHIN_DEG**2))

    @property
    def place(self) -> PanelPlace:
        """The panel as far as the prisms reach, since nothing is known of a side beyond that."""
        ends = self.sides_deg.reshape(2, 2)
        nearest = np.clip(0, ends[:, 0], ends[:, 1])
        across = nearest[::-1, None]
        squared = Risley(self.pointing).reach_deg ** 2 - across**2
        squared = np.maximum(squared, 0)
        furthest = np.sqrt(squared)
        ends = ends.clip(-furthest, furthest)
        return PanelPlace(centre_deg=ends.mean(axis=1).tolist(), size_deg=np.ptp(ends, axis=1).tolist())

    @property
    def values(self) -> Array:
        return np.array([*self.pointing.zero_deg, self.pointing.wedge_deg, *self.sides_deg, self.excess_deg])

    @property
    def sigmas(self) -> Array:
        return np.asarray(np.sqrt(np.diag(self.covariance)))

    @property
    def doubt_deg(self) -> float:
        """One sigma of the pointing, where in the field it is worst."""
        variances, axes = np.linalg.eigh(self.covariance[MOUNTING, MOUNTING])
        others = self.values[MOUNTING] + (axes * np.sqrt(np.abs(variances))).T
        shifts = [disagreement_deg(self.pointing, mounted(self.pointing, other)) for other in others]
        return float(np.linalg.norm(shifts, axis=0).max())

    def seen_deg(self, angles_deg: Array) -> Array:
        """Return the beam's directions, with what unequal wedges add to first order."""
        risley, pointing = Risley(self.pointing), self.pointing
        true_deg = pointing.zero_deg + angles_deg * (-1 if pointing.mirrored else 1)
        first, second = np.exp(1j * np.radians(true_deg)).T
        added = (first - second) * risley.reach_deg * self.excess_deg / pointing.wedge_deg / 4
        return np.asarray(risley.direction(angles_deg) + np.column_stack([added.real, added.imag]))

    def _beyond_sides_deg(self, angles_deg: Array) -> Array:
        return np.asarray((self.seen_deg(angles_deg)[:, SIDE_AXES] - self.sides_deg) * OUTWARD)

    def misses_deg(self, angles_deg: Array) -> Array:
        """Return how far outside the panel's outline these (point, 2) motor angles look."""
        return np.asarray(self._beyond_sides_deg(angles_deg).max(axis=1))

    def _leans_and_bows(self, angles_deg: Array) -> Array:
        """Return orthonormal columns for the misses that a side gives if it is not level or not straight."""
        sides, seen_deg = self._beyond_sides_deg(angles_deg).argmax(axis=1), self.seen_deg(angles_deg)
        columns = []
        for side in np.unique(sides):
            along_deg, is_on = seen_deg[:, 1 - SIDE_AXES[side]], sides == side
            columns += [is_on * (power - power[is_on].mean()) for power in (along_deg, along_deg**2)]
        return np.asarray(orth(np.column_stack(columns)))

    def refitted(self, angles_deg: Array, known: Known) -> Fit:
        """Fit these edge points, starting from here."""
        start, free = self.values, np.ones(len(self.values), bool)
        if known.wedge_deg:
            start[SIDES] *= known.wedge_deg / start[WEDGE]
            start[WEDGE], free[WEDGE] = known.wedge_deg, False
        if known.excess_deg is not None:
            start[EXCESS], free[EXCESS] = known.excess_deg, False
        shapes = np.zeros((len(angles_deg), 0)) if known.is_rectangle else self._leans_and_bows(angles_deg)
        low, high = np.full((2, len(start)), [[-np.inf], [np.inf]])
        low[WEDGE], high[WEDGE] = _WEDGES_DEG

        def trying(moved: Array) -> Fit:
            values = start.copy()
            values[free] = moved
            return Fit(
                mounted(self.pointing, values[MOUNTING]), values[SIDES], self.covariance, values[EXCESS]
            )

        def unexplained_deg(trial: Fit) -> Array:
            misses_deg = trial.misses_deg(angles_deg)
            return np.asarray(misses_deg - shapes @ (shapes.T @ misses_deg))

        def residuals(moved: Array) -> Array:
            trial = trying(moved)
            # Scale the misses, or the fit would shrink them all by choosing a smaller wedge.
            unit_deg = scatter_deg * trial.pointing.wedge_deg / start[WEDGE]
            parts = [
                unexplained_deg(trial) / unit_deg,
                (moved - start[free]) / _START_WITHIN_DEG[free],
            ]
            if known.sides_deg is not None:
                parts.append((trial.sides_deg - known.sides_deg) / STATED_WITHIN_DEG)
            return np.concatenate(parts)

        moved, scatter_deg = start[free], 0.1
        for _ in range(5):  # the scatter sets both the weights and what counts as a stray point
            found = least_squares(
                residuals, moved, bounds=(low[free], high[free]), x_scale="jac", loss="soft_l1", f_scale=2
            )
            moved = found.x
            scatter_deg = _scatter_deg(unexplained_deg(trying(moved)), len(moved) + shapes.shape[1])
        covariance = np.zeros_like(self.covariance)
        covariance[np.ix_(free, free)] = np.linalg.inv(found.jac.T @ found.jac)
        return replace(trying(moved), covariance=covariance)


def _scatter_deg(misses_deg: Array, fitted: int) -> float:
    """Return the misses' sigma, without the worst tenth and allowing for the fitted values."""
    typical = np.quantile(np.abs(misses_deg), 0.9) / 1.645
    spare = max(len(misses_deg) - fitted, 1)
    return max(float(typical * np.sqrt(len(misses_deg) / spare)), _LEAST_SCATTER_DEG)
