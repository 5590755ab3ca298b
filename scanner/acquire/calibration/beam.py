"""Measure the beam's width by wavelength, from how gradually the white ends at the panel's edges.

The share of a uniform disc that lies behind a straight edge, with its centre t radii beyond the edge, is
(arccos t - t sqrt(1 - t^2)) / pi. A beam of another shape is given the disc that fits it best.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hscube.cube import Array
from scanner.acquire.panel_search import BORDER_DEG, SMALLEST_PANEL_DEG, inward_steps
from scanner.acquire.probe import Probe
from scanner.geometry import Risley
from scanner.models import Pointing
from scanner.store import PanelPlace

_BAND_EVERY_NM, _HALF_BAND_NM = 50, 15.0
_BIN_PIXELS = 8  # about 2 nm, over which an edge moves by 0.002 degrees
# Blue sees an edge about 0.2 degrees to one side of where it is aimed, and infrared as far to the other.
_STEP_DEG = 0.03
_OFFSETS_DEG = np.arange(-0.54, 0.34, _STEP_DEG)
_USUAL_BORDER, _BORDER_WITHIN = 0.03, 0.02  # assumed reflectance; it counts only if no look is wholly on it
_FAINTEST_COUNTS = 50.0  # in a band of the white
_WORST_SIGMA_DEG = 0.02


class Beam(NamedTuple):
    found_deg: list[tuple[float, float]]  # (nm, diameter)
    sigma_deg: float  # at the wavelength where it is largest
    reach_deg: float  # as the prisms were believed to have, which sets the scale of every angle

    def widths_deg(self, pointing: Pointing) -> tuple[tuple[float, float], ...]:
        """Return (nm, diameter) pairs on the scale of this pointing, whose wedge may be better known."""
        scale = Risley(pointing).reach_deg / self.reach_deg
        return tuple((nm, round(scale * width_deg, 4)) for nm, width_deg in self.found_deg)


class _Profile(NamedTuple):
    """Looks across two edges. Each array is (edge, look, bin of wavelength)."""

    beyond_deg: Array  # how far outside the expected edge this wavelength looked
    counts: Array
    white_counts: Array  # well inside the edge, at the same time


def measure_beam(
    probe: Probe, place: PanelPlace, range_nm: tuple[float, float], exposure_ms: float
) -> Beam | None:
    """Return the widths at every 50 nm of this range that the light allows, or None if it allows none."""
    wavelengths_nm = probe.detector.wavelengths_nm
    bins_nm = _binned(wavelengths_nm)
    crossings = [_across(probe, place, outward, exposure_ms) for outward in inward_steps(place.centre_deg)]
    profile = _Profile(*np.stack(crossings, axis=1))
    found = []
    for nm in _BAND_EVERY_NM * np.arange(range_nm[0] // _BAND_EVERY_NM, range_nm[1] // _BAND_EVERY_NM + 1):
        band = _Profile(*(each[..., np.abs(bins_nm - nm) <= _HALF_BAND_NM] for each in profile))
        if band.counts.size and band.white_counts.mean() > _FAINTEST_COUNTS:
            width_deg, sigma_deg = _fitted_width(band)
            if sigma_deg <= _WORST_SIGMA_DEG:
                found.append((float(nm), width_deg, sigma_deg))
    if not found:
        return None
    return Beam([each[:2] for each in found], max(each[2] for each in found), probe.risley.reach_deg)


def _binned(values: Array) -> Array:
    whole = len(values) // _BIN_PIXELS * _BIN_PIXELS
    return np.asarray(values[:whole].reshape(-1, _BIN_PIXELS).mean(axis=1))


def _across(probe: Probe, place: PanelPlace, outward: Array, exposure_ms: float) -> _Profile:
    """Step over the middle of one side. A white before and after each look follows the clouds."""
    edge_deg = place.centre_deg + outward * place.size_deg / 2
    bins_nm = _binned(probe.detector.wavelengths_nm)

    def look(offset_deg: float) -> tuple[Array, Array]:
        reading = probe.look(edge_deg + offset_deg * outward, exposure_ms, branch=1)
        seen_deg = probe.risley.direction(reading.angles_deg, bins_nm)
        return (seen_deg - edge_deg) @ outward, _binned(probe.signal(reading, slice(None))) * exposure_ms

    looks, whites = [], [look(-SMALLEST_PANEL_DEG / 2)[1]]
    for offset_deg in _OFFSETS_DEG:
        looks.append(look(offset_deg))
        whites.append(look(-SMALLEST_PANEL_DEG / 2)[1])
    beyond_deg, counts = np.stack(looks, axis=1)
    return _Profile(beyond_deg, counts, np.add(whites[:-1], whites[1:]) / 2)


def _disc_behind_edge(beyond_deg: Array, width_deg: float) -> Array:
    radii = np.clip(2 * beyond_deg / max(abs(width_deg), 1e-6), -1, 1)
    return np.asarray((np.arccos(radii) - radii * np.sqrt(1 - radii**2)) / np.pi)


def _fitted_width(band: _Profile) -> tuple[float, float]:
    """Return the width and its sigma. The border's reflectance and each edge's place and white are free."""

    def residuals(values: Array, used: Array, scatter: float) -> Array:
        width_deg, border = values[:2]
        shifts_deg, whites = values[2:].reshape(2, 2, 1, 1)
        shares = border + (whites - border) * _disc_behind_edge(band.beyond_deg - shifts_deg, width_deg)
        misfits = (band.counts - shares * band.white_counts)[used] / scatter
        return np.append(misfits, (border - _USUAL_BORDER) / _BORDER_WITHIN)

    values, scatter = np.array([BORDER_DEG * 2, _USUAL_BORDER, 0, 0, 1, 1]), band.white_counts.mean() / 100
    for _ in range(2):
        # Leave out the looks that may reach past the border, into the scene.
        used = band.beyond_deg < max(BORDER_DEG - abs(values[0]) / 2, BORDER_DEG / 8)
        fit = least_squares(residuals, values, args=(used, scatter), method="lm", ftol=1e-4)
        spread = float(fit.fun.std())
        values, scatter = fit.x, scatter * spread
    width_deg = abs(float(values[0]))
    if width_deg < _STEP_DEG:  # it can hide between two looks, where the fit stops at the widest that would
        width_deg = min(width_deg, _STEP_DEG / 2)
    return width_deg, spread * float(np.sqrt(np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]))
