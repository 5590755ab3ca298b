"""How well the two values of each crossing agree, and where they differ by more than chance.

Their difference has the variance noise + sway^2 x detail. Detail is the mean square of the steps between
neighbouring pixels, summed over both axes. Sway is then, in pixels, how far the two looks lay apart for any
reason: wind, backlash, or a sweep's timing. It is measured from the scan's own crossings.
"""

import math
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from hscube.cube import Array
from scanner.processing.crossings import Crossings

# Broad bands to channels: the visible, the infrared, and their brightness together.
_VISIBLE, _INFRARED = np.array([1, 1, 1, 0, 0, 0]) / 3, np.array([0, 0, 0, 0, 1, 1]) / 2
_OWN_CHANNELS, BRIGHTNESS = np.s_[:2], 2
# A step scan in still air repeats within this share: the white is interpolated, and motors have whole steps.
_BEST_REPEAT = 0.008
UNSEEN_DETAIL = 0.4  # of the scene's usual detail; a leaf's edge may lie just beyond a flat spot
_LEAST_DETAIL = 0.05  # of the value, so that a small error on a smooth scene is no large sway
POINT_DETAIL = 0.25  # of the value; assumed where pixels have no neighbours, as usual in a canopy
_SWAYS = np.geomspace(0.02, 3, 60)  # pixels
# The rms difference over that which the median one suggests. Edges are rare and steep, and so are gusts.
_TAILS, _WINDY_TAILS = 1.4, 2.0
_MEDIAN_SQUARE = 0.455  # of a normal variable
# The thresholds were set so that under 1% of undisturbed simulated scans of training canopies pass one.
_WINDOWS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_SIGMAS, _LONE_SIGMAS, _MOST_SIGMAS = 4.6, 8.0, 3.5
_SMALLEST_SHIFT, _SMALLEST_LONE_SHIFT = 0.025, 0.08
_MOST_SQUARE, _USUAL_SQUARE, _SQUARE_ALLOWANCE = 25.0, 2.6, 55.0
_SUSPECT_SIGMAS, _SUSPECT_REACH = 3.0, 0.1  # the reach is a share of the crossings
_COLOUR_TOLERANCE, _ALIKE_CROSSINGS = 0.04, 2  # a cloud's tint is levelled only to within the first
_FEWEST_FOR_A_PATTERN, _LEAST_CORRELATION = 8, 0.4
_SLOW_CROSSINGS, _QUICK_SHARE = 9, 1.6  # a running median of so many takes some of the sway with it
_ALIKE_SHARE, _GUST_CROSSINGS = 0.5, 31


class Agreement:
    """Arrays are (crossing, channel). `dark_error` is in each broad band, and shared by all crossings."""

    def __init__(self, crossings: Crossings, dark_error: Array, least_sway: float) -> None:
        self._least_sway = least_sway
        means = (crossings.values + crossings.tie_values) / 2
        own = np.column_stack([_VISIBLE, _INFRARED])
        usual = np.maximum(np.nan_to_num(means).mean(axis=0) @ own, 1e-3)
        channels = np.column_stack([own, own @ (1 / usual)])

        def pooled(values: Array) -> Array:
            """Give a channel no value where one of its own bands has none."""
            sums: Array = np.nan_to_num(values) @ channels
            sums[np.isnan(values) @ channels > 0] = np.nan
            return sums

        noise = np.nan_to_num(crossings.variance) @ channels**2
        difference = pooled(crossings.values - crossings.tie_values)
        self.known = np.isfinite(difference)
        self.level = np.fmax(pooled(means), 3 * np.sqrt(noise) + 1e-6)
        self.shifts = np.nan_to_num(difference) / self.level  # like the logarithm of their ratio
        self._shared = dark_error @ channels / self.level
        self._detector = noise / self.level**2 + self._shared**2
        # A dark pixel says little of the light, since the dark level's error can pass for a change.
        self._noise = self._detector + _BEST_REPEAT**2 + 3 * self._shared**2

        squares = pooled(crossings.steps) ** 2
        counts = np.isfinite(squares).sum(axis=1)
        detail = 2 * (np.nansum(squares, axis=1) / np.maximum(counts, 1) - noise).clip(0) / self.level**2
        detail = np.where(counts > 0, detail, POINT_DETAIL**2)
        self._detail = detail + UNSEEN_DETAIL**2 * np.median(detail, axis=0) + _LEAST_DETAIL**2

    @cached_property
    def sway(self) -> float:
        """The sway that suits the median crossing. Neither a bad stretch nor a change of light counts."""
        quick = self.shifts - median_filter(self.shifts, (_SLOW_CROSSINGS, 1), mode="mirror")
        sways = [self._median_sway(self.shifts)]
        if len(quick) > _SLOW_CROSSINGS // 2:
            sways.append(_QUICK_SHARE * self._median_sway(quick))
        return max(min(sways), self._least_sway)

    def _median_sway(self, shifts: Array) -> float:
        squares, noise, detail = (each[self.known] for each in (shifts**2, self._noise, self._detail))
        within = np.mean(squares <= _MEDIAN_SQUARE * (noise + _SWAYS[:, None] ** 2 * detail), axis=1)
        return float(_SWAYS[np.argmax(within >= min(0.5, within[-1]))])

    @cached_property
    def variance(self) -> Array:
        least, more = self._least_sway**2, self.sway**2 - self._least_sway**2
        variance: Array = self._noise + (_TAILS**2 * least + _WINDY_TAILS**2 * more) * self._detail
        variance[~self.known] = np.inf
        return variance

    @cached_property
    def sigmas(self) -> Array:
        return np.asarray(self.shifts / np.sqrt(self.variance))

    def disagreeing(self, among: Array) -> Array:
        """Mark those of these crossings that differ: alone and grossly, or in a run that leans or scatters.

        Short runs are judged first and then left out, so that a long one does not condemn their neighbours.
        """
        if not len(among):
            return np.zeros(0, bool)
        # Beside a straight edge, a sweep's resampling errs alike in every row. So do the leaves of one plant.
        alike = np.hypot(self._shared, _ALIKE_SHARE * self.sway * np.sqrt(self._detail))
        shifts, sigmas, weights, shared = (
            each[among] for each in (self.shifts, self.sigmas, 1 / self.variance, alike)
        )
        found = np.any((np.abs(sigmas) > _LONE_SIGMAS) & (np.abs(shifts) > _SMALLEST_LONE_SHIFT), axis=1)
        limited = sigmas.clip(-_MOST_SIGMAS, _MOST_SIGMAS) * np.sqrt(weights)
        squares = np.minimum(sigmas[:, _OWN_CHANNELS] ** 2, _MOST_SQUARE).mean(axis=1)
        for size in _WINDOWS:
            left = np.flatnonzero(~found)
            if size > len(left):
                break
            total, leaning, common = (
                _sums(each[left], size) for each in (weights, limited, weights * shared)
            )
            plain = _sums((weights * shifts)[left], size)
            leans = (leaning**2 > _SIGMAS**2 * (total + common**2)) & (
                np.abs(plain) > _SMALLEST_SHIFT * total
            )
            scatters = _sums(squares[left], size) > _USUAL_SQUARE * size + _SQUARE_ALLOWANCE
            found[left] = np.convolve(leans.any(axis=1) | scatters, np.ones(size)) > 0
        # Near a proven trouble less proof is needed, and it may hide between two crossings that show it.
        reach = 2 * max(round(_SUSPECT_REACH * len(found)), 1) + 1
        suspect = np.any(np.abs(sigmas) > _SUSPECT_SIGMAS, axis=1)
        while (grown := found | suspect & maximum_filter1d(found, reach)).sum() > found.sum():
            found = grown
        return np.asarray(minimum_filter1d(maximum_filter1d(found, reach), reach))

    def shows_one_pattern(self, among: Array) -> bool:
        """Return whether the two looks rise and fall together, as they do in any moderate wind.

        With a correlation r, their difference has 4 (1 - r) / (1 + r) times the variance of their mean.
        """
        if len(among) < _FEWEST_FOR_A_PATTERN:
            return True
        calm = self._noise + (_TAILS * self._least_sway) ** 2 * self._detail
        shifts, level, calm = (each[among, _OWN_CHANNELS] for each in (self.shifts, self.level, calm))
        allowed = 4 * (1 - _LEAST_CORRELATION) / (1 + _LEAST_CORRELATION) * np.log(level).var(axis=0)
        return bool(np.sum(shifts.var(axis=0) - allowed) <= _USUAL_SQUARE * calm.mean(axis=0).sum())

    def colour_change(self, among: Array) -> float:
        """Return how far the visible has changed against the infrared, in units of what is allowed.

        Shade and edges change both alike, so this shows sicker leaves where neither channel alone does.
        """
        among = among[self.known[among].all(axis=1)]
        if len(among) < _FEWEST_FOR_A_PATTERN:
            return 0.0
        colours, weights = self.shifts[among, 0] - self.shifts[among, 1], 1 / self.variance[among, 0]
        weights /= weights.sum()
        mean, dark = float(weights @ colours), float(weights @ self._shared[among, 0])
        scatter = float(weights**2 @ (colours - mean) ** 2) * _ALIKE_CROSSINGS
        return abs(mean) / (_COLOUR_TOLERANCE + _SUSPECT_SIGMAS * math.sqrt(scatter + dark**2))

    def sway_over_time(self, among: Array) -> Array:
        """Return each of these crossings' sway: that of them all, or that of its gust if that is more."""
        variance = self.variance[among, _OWN_CHANNELS]
        squares = np.minimum(self.sigmas[among, _OWN_CHANNELS] ** 2, _MOST_SQUARE)
        excess = np.sum(squares - self._detector[among, _OWN_CHANNELS] / variance, axis=1)
        detail = np.sum(self._detail[among, _OWN_CHANNELS] / variance, axis=1) + 1e-9
        excess_in_gust, detail_in_gust = (
            uniform_filter1d(each, _GUST_CROSSINGS) for each in (excess, detail)
        )
        overall = max(excess.sum() / detail.sum(), 0)
        sways: Array = (excess_in_gust / detail_in_gust).clip(overall) ** 0.5
        return sways

    def repeatability(self, among: Array) -> float:
        """Return one look's rms error in brightness, as a share of the mean brightness."""
        level, shifts = self.level[among, BRIGHTNESS], self.shifts[among, BRIGHTNESS]
        return float(np.sqrt(np.mean((level * shifts) ** 2) / 2) / level.mean())


def _sums(values: Array, size: int) -> Array:
    """Return the sum of every run of `size` along the first axis."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(values, size, axis=0).sum(axis=-1))
