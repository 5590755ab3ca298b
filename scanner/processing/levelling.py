"""Find how the light changed during a scan that had no panel to watch, from its crossings alone.

With L(t) the logarithm of the light, each crossing measures L(its first time) - L(its second). L is a random
walk between knots, whose rate is learnt along the way (MacKay's update), so it is stiff in steady light and
follows a cloud's edge. It is 0 at the anchor: the one moment at which the light is taken to be the white's.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from hscube.cube import Array
from scanner.processing.agreement import BRIGHTNESS, Agreement
from scanner.processing.crossings import Crossings

_MOST_KNOTS, _MOST_TIE_KNOTS, _CLOSEST_KNOTS_S = 200, 60, 0.15
# Of L's variance, each second. A lamp, or a detector as it warms up, changes by a few percent in a minute.
_LEAST_RATE, _DRIFT_RATE, _FIRST_RATE, _CLOUD_RATE = 1e-6, 2e-5, 1e-3, 0.06
_ACROSS_A_PAUSE = 0.25  # L's variance
_ROUNDS, _SMOOTHED_KNOTS, _STUDENT_FREEDOM = 12, 5, 4.0
_SMALLEST_CHANGE, _SIGMAS = 0.02, 3.5
# One sigma of drawing L straight between knots, as shares of its change from one to the next and of its bend.
# A cloud's edge is smooth. What bends sharply is no light but, say, a slip, so the doubt spreads around it.
_STEP_SHARE, _BEND_SHARE, _BEND_KNOTS = 0.15, 0.5, 5
_LOOKS_FOR_A_TERM = 8
_TILT_NM, _MOST_TILT = 650.0, 0.3  # shade's colour goes as (wavelength / 650 nm) ^ tilt


@dataclass(frozen=True)
class Light:
    """The light relative to the white: exp(level) x (wavelength / 650 nm) ^ tilt, linear between knots."""

    knots_s: Array
    level: Array
    tilt: Array
    level_sigma: Array
    anchor_sigma: float = 0.0  # of the light at the anchor, and so of every level

    def at(self, times_s: Array, wavelengths_nm: Array) -> Array:
        level, tilt = (np.interp(times_s, self.knots_s, each)[:, None] for each in (self.level, self.tilt))
        exponent = level + tilt * np.log(wavelengths_nm / _TILT_NM)
        return np.asarray(np.exp(exponent.astype(np.float32)))

    def sigma(self, times_s: Array) -> Array:
        return np.asarray(np.hypot(np.interp(times_s, self.knots_s, self.level_sigma), self.anchor_sigma))


def fit_light(
    crossings: Crossings,
    agreement: Agreement,
    bands_nm: Array,
    anchor_s: float,
    resumed_s: Array,
    only_drifts: bool,
) -> Light | None:
    """Return the light, or None if it was steady. `resumed_s` is when the scan went on after each pause."""
    knots_s = _knots(crossings, resumed_s)
    spread = make_interp_spline(knots_s, np.eye(len(knots_s)), k=1)
    first, second = (each.clip(knots_s[0], knots_s[-1]) for each in (crossings.time_s, crossings.tie_time_s))
    design, anchor = spread(first) - spread(second), spread(np.clip(anchor_s, knots_s[0], knots_s[-1]))
    ratios = _log_ratios(agreement.shifts)
    variance, gaps_s = agreement.variance[:, BRIGHTNESS], np.diff(knots_s)
    paused = np.diff(np.searchsorted(resumed_s, knots_s, "right")) > 0
    changes = np.diff(np.eye(len(knots_s)), axis=0)

    fastest = _DRIFT_RATE if only_drifts else _CLOUD_RATE
    rates, weights = np.full(len(gaps_s), min(_FIRST_RATE, fastest)), 1 / variance
    for _ in range(_ROUNDS):
        prior: Array = (rates * gaps_s).clip(0, _ACROSS_A_PAUSE)
        prior[paused] = _ACROSS_A_PAUSE
        weighted = design.T * weights
        precision = weighted @ design + changes.T / prior @ changes + 1e8 * np.outer(anchor, anchor)
        covariance = np.linalg.inv(precision)
        smoother = covariance @ weighted
        level = smoother @ ratios[:, BRIGHTNESS]
        change_variance = np.sum(changes @ covariance * changes, axis=1)
        moved, learnt = (
            uniform_filter1d(each * ~paused, _SMOOTHED_KNOTS)
            for each in (np.diff(level) ** 2 / gaps_s, 1 - change_variance / prior)
        )
        rates = np.clip(moved / np.maximum(learnt, 1e-6), _LEAST_RATE, fastest)
        squares = (ratios[:, BRIGHTNESS] - design @ level) ** 2 / variance
        weights = (_STUDENT_FREEDOM + 1) / (_STUDENT_FREEDOM + squares) / variance

    sigma = np.sqrt(covariance.diagonal())
    if not np.any(np.abs(level) > np.maximum(_SMALLEST_CHANGE, _SIGMAS * sigma)):
        return None
    between = _error_between_knots(np.diff(level) * ~paused, gaps_s)
    return Light(knots_s, level, _tilt(smoother @ ratios, level, bands_nm), np.hypot(sigma, between))


def _error_between_knots(steps: Array, gaps_s: Array) -> Array:
    """Return, for each knot, one sigma of drawing L straight on either side of it."""
    sizes, slopes, spans_s = (np.pad(each, 1, mode="edge") for each in (abs(steps), steps / gaps_s, gaps_s))
    larger: Array = np.maximum(sizes[:-1], sizes[1:])
    shorter_s: Array = np.minimum(spans_s[:-1], spans_s[1:])
    bends: Array = maximum_filter1d(abs(np.diff(slopes)) * shorter_s, _BEND_KNOTS)
    sigma: Array = _STEP_SHARE * larger + _BEND_SHARE * bends
    return sigma


def _log_ratios(shifts: Array) -> Array:
    """Turn (a - b) / mean(a, b) into log(a / b)."""
    return np.asarray(2 * np.arctanh(shifts.clip(-1.8, 1.8) / 2))


def _tilt(channels: Array, level: Array, bands_nm: Array) -> Array:
    """Return the tilt at each knot. Crossings show it poorly, so it is fitted as a multiple of the level."""
    visible_nm, infrared_nm = bands_nm[:3].mean(), bands_nm[-2:].mean()
    tilts = (channels[:, 1] - channels[:, 0]) / np.log(infrared_nm / visible_nm)
    multiple = max(float(tilts @ level / (level @ level)), 0)  # shade is bluer than sun, and never redder
    tilt: Array = (multiple * level).clip(-_MOST_TILT, _MOST_TILT)
    return tilt


def _knots(crossings: Crossings, resumed_s: Array) -> Array:
    """Return times among the crossings' own, with the first and last of each run among them."""
    own_s, ties_s = np.unique(crossings.time_s), np.unique(crossings.tie_time_s)
    chosen_s = [
        each[:: ceil(len(each) / most)] for each, most in ((own_s, _MOST_KNOTS), (ties_s, _MOST_TIE_KNOTS))
    ]
    times_s = np.union1d(own_s, ties_s)
    starts = np.searchsorted(times_s, resumed_s).clip(1, len(times_s) - 1)
    ends_s = times_s[np.concatenate([[0, -1], starts - 1, starts])]
    chosen = np.sort(np.concatenate(chosen_s))
    apart = np.unique(chosen // _CLOSEST_KNOTS_S, return_index=True)[1]
    return np.asarray(np.union1d(chosen[apart], ends_s))


def daylight_between(first: Array, second: Array, times_s: Array, bands_nm: Array, weights: Array) -> Array:
    """Return the smooth gain from `second` to `first`, both (look, broad band), that a cloud could give.

    Its level follows a parabola in time, if there are looks enough, and its tilt is no more than shade's.
    """
    scale = np.maximum((first + second).mean(axis=0), 1e-6)
    first_level, second_level = (np.maximum(each @ (1 / scale), 1e-6) for each in (first, second))
    span = (times_s - times_s.mean()) / (np.ptp(times_s) + 1e-6)
    degree = min(len(span) // _LOOKS_FOR_A_TERM, 2)
    fitted = np.polyfit(span, np.log(first_level / second_level), degree, w=np.sqrt(weights))
    level = np.exp(np.polyval(fitted, span))[:, None]
    colours = np.log(np.maximum(first.sum(axis=0), 1e-6) / np.maximum((second * level).sum(axis=0), 1e-6))
    position = np.log(bands_nm) - np.log(bands_nm).mean()
    tilt = np.clip(colours @ position / (position @ position), -_MOST_TILT, _MOST_TILT)
    return np.asarray(level * np.exp(tilt * position))
