"""Settle the wedge angle, and with it the picture's scale, from the best evidence at hand.

The edges show the wedge only through a small asymmetry between the two solutions, and two wedges that
differ by 0.01 degrees mimic a change of 2% in it. So the edges count only as far as they can tell the
one from the other.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.acquire.calibration.fit import EXCESS, STATED_WITHIN_DEG, WEDGE, Fit, Known, sides_of
from scanner.models import PanelConfig
from scanner.store import PanelPlace

_USEFUL_SHARE = 0.005  # of the wedge; with a larger sigma, the maker's figure is the better one
_CHANCE_SIGMAS = 4.0


class Scale(NamedTuple):
    fit: Fit
    evidence: str  # what measured the wedge; empty if the config's was kept
    remarks: list[str]


def settle_scale(
    near: Fit, angles_deg: Array, panel: PanelConfig, stated_wedge_deg: float, keep: bool
) -> Scale:
    """Fit the edge points for the last time. `keep` holds the stated wedge, whatever they say."""
    known = Known(excess_deg=None, is_rectangle=False)  # a board in perspective is not quite one
    fit, evidence, remarks = near.refitted(angles_deg, known), "the edges", []
    if panel.centre_deg and panel.size_deg:
        stated_deg = sides_of(PanelPlace(centre_deg=panel.centre_deg, size_deg=panel.size_deg))
        ruled = fit.refitted(angles_deg, with_sides := known._replace(sides_deg=stated_deg))
        strained = np.any(np.abs(ruled.values - fit.values) > _CHANCE_SIGMAS * fit.sigmas)
        if strained or np.abs(ruled.sides_deg - stated_deg).max() > 2 * STATED_WITHIN_DEG:
            remarks.append("The panel is not just where the config says, so that was not used as a ruler.")
        else:
            fit, known, evidence = ruled, with_sides, "the edges and the config's panel"

    sigma_deg = fit.sigmas[WEDGE]
    contradicted = abs(fit.values[WEDGE] - stated_wedge_deg) > _CHANCE_SIGMAS * sigma_deg
    is_vague = sigma_deg > _USEFUL_SHARE * stated_wedge_deg
    if keep or (is_vague and not contradicted):
        remarks.append(f"The edges give a wedge of {fit.values[WEDGE]:.2f} +/- {sigma_deg:.2f} degrees.")
        fit, evidence = fit.refitted(angles_deg, known._replace(wedge_deg=stated_wedge_deg)), ""
        sigma_deg = 0.0
    elif not is_vague and abs(fit.excess_deg) < _CHANCE_SIGMAS * fit.sigmas[EXCESS]:
        # Equal wedges explain the edges. The wider doubt stays, since that is not proof.
        fit = fit.refitted(angles_deg, known._replace(excess_deg=0.0))
    fit = fit.refitted(angles_deg, Known(known.sides_deg, fit.pointing.wedge_deg, fit.excess_deg))
    covariance = fit.covariance.copy()
    covariance[WEDGE, WEDGE] = sigma_deg**2
    return Scale(replace(fit, covariance=covariance), evidence, remarks)
