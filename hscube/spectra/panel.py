"""A reference panel's calibration, and the checks that it is one."""

from pathlib import Path

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from hscube.spectra.curve import Curve, Spectrum, level
from hscube.spectra.files import chosen_curve, read_curves

MAX_PANEL_REFLECTANCE = 1.1
MIN_PANEL_REFLECTANCE = 0.015  # the darkest standards reflect 2%
_CHECKED_NM = (400.0, 1000.0)
_LEAST_COVER_NM = 100.0
_STRETCH_NM = 25.0  # a median over this is free of a measured calibration's noise
# The brightest stretch over the darkest. Of 100 soils and 298 leaves, the flattest have 1.8 and 2.9.
# A white that has yellowed from 0.98 to 0.70 in the blue has 1.4.
_MAX_CONTRAST = 1.5
_MAX_FEATURE = 0.08  # a stretch's departure from a cubic, as a share of the mean
_UNCERTAINTY_SHARE = 0.2  # a column that stays below this share of the first is its uncertainty


def read_panel(path: Path | str) -> Spectrum:
    """Read a white or grey panel's calibration, in percent or as a fraction, and return it as a fraction.

    It is judged between 400 and 1000 nm. Outside, a row that cannot be right is left out.
    """
    nm, values = _calibration(read_curves(Path(path)), Path(path)).spectrum
    low, high = max(nm[0], _CHECKED_NM[0]), min(nm[-1], _CHECKED_NM[1])
    if high - low < _LEAST_COVER_NM:
        raise InputError(
            f"{path} covers {nm[0]:g}-{nm[-1]:g} nm. A panel's calibration needs at "
            "least 100 nm between 400 and 1000."
        )
    # The rows just outside count too where the range's ends are interpolated from them.
    used = (nm >= nm[nm <= low][-1]) & (nm <= nm[nm >= high][0])
    fractions = values / 100 if np.median(values[used]) > MAX_PANEL_REFLECTANCE else values
    possible = (fractions >= MIN_PANEL_REFLECTANCE) & (fractions <= MAX_PANEL_REFLECTANCE)
    inside = (nm >= low) & (nm <= high)
    if (wrong := np.flatnonzero(~possible & (inside if inside.sum() > 1 else used))).size:
        raise InputError(
            f"{path} gives {values[wrong[0]]:g} at {nm[wrong[0]]:g} nm, which is no panel's reflectance. "
            "Give the panel's own calibration, with every row as a fraction (0.98) or in percent (98)."
        )
    panel = Spectrum(nm[possible], fractions[possible])
    _refuse_coloured(panel, low, high, path)
    return panel


def _calibration(curves: list[Curve], path: Path) -> Curve:
    """Choose the reflectance. A certificate's other columns are uncertainties, however they are headed."""
    first, *others = [curve for curve in curves if not curve.is_auxiliary]
    limit = _UNCERTAINTY_SHARE * level(first.spectrum)
    # Whole numbers may be the decimals of the first column, split off at a comma.
    if all(level(each.spectrum) < limit and (each.spectrum.values % 1).any() for each in others):
        return first
    return chosen_curve(curves, None, path)


def _refuse_coloured(panel: Spectrum, low: float, high: float, path: Path | str) -> None:
    """Panels are grey: nearly flat, and without the absorption features of pigments and minerals."""
    stretches = np.arange(low, high).round(6)[: int((high - low) // _STRETCH_NM * _STRETCH_NM)]
    grid: Array = stretches.reshape(-1, int(_STRETCH_NM))
    nm, values = grid.mean(axis=1), np.median(np.interp(grid, *panel), axis=1)
    advice = "Give the panel's own calibration, not the spectrum of a leaf, a soil or a lamp."
    darkest, brightest = values.argmin(), values.argmax()
    if values[brightest] > _MAX_CONTRAST * values[darkest]:
        raise InputError(
            f"{path} is no panel's reflectance: it goes from {values[darkest]:.2f} near {nm[darkest]:.0f} nm "
            f"to {values[brightest]:.2f} near {nm[brightest]:.0f} nm, and a panel is nearly flat. {advice}"
        )
    departures = np.abs(values - np.polynomial.Polynomial.fit(nm, values, 3)(nm)) / values.mean()
    if departures.max() > _MAX_FEATURE:
        raise InputError(
            f"{path} is no panel's reflectance: it has a peak or a dip of {departures.max():.0%} near "
            f"{nm[departures.argmax()]:.0f} nm, and a panel is smooth. {advice}"
        )
