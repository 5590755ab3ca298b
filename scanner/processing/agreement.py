"""How well the two values of each crossing agree, and where they differ by more than chance.

Their difference has the variance noise + sway^2 x detail. Detail is the mean square of the steps between
neighbouring pixels, summed over both axes. Sway is then, in pixels, how far the two looks lay apart for any
reason: wind, backlash, or a sweep's timing. It is measured from the scan's own crossings.
"""

from functools import cached_property

import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter1d

from hscube.cube import Array
from scanner.processing.crossings import Crossings

# Broad bands to channels: the visible, the infrared, and their brightness together.
_VISIBLE, _INFRARED = np.array([1, 1, 1, 0, 0, 0]) / 3, np.array([0, 0, 0, 0, 1, 1]) / 2
_OWN_CHANNELS, BRIGHTNESS = np.s_[:2], 2
# A step scan in still air repeats within this share: the white is interpolated, and motors have whole steps.
_BEST_REPEAT = 0.008
UNSEEN_DETAIL = 0.4  # of the scene's usual detail; a leaf's edge may lie just beyond a flat spot
POINT_DETAIL = 0.25  # of the value; assumed where pixels have no neighbours, as usual in a canopy
_SWAYS = np.geomspace(0.02, 3, 60)  # pixels
_MEDIAN_SQUARE = 0.455  # of a normal variable
# The thresholds were set so that under 1% of undisturbed simulated scans of training canopies pass one.
_WINDOWS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_SIGMAS, _LONE_SIGMAS, _MOST_SIGMAS = 4.4, 9.0, 3.5
_SMALLEST_SHIFT, _SMALLEST_LONE_SHIFT = 0.025, 0.08
_MOST_SQUARE, _USUAL_SQUARE, _SQUARE_ALLOWANCE = 25.0, 2.6, 55.0
_GUST_CROSSINGS = 31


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
            return np.where(np.isnan(values) @ channels > 0, np.nan, np.nan_to_num(values) @ channels)

        noise = np.nan_to_num(crossings.variance) @ channels**2
        difference = pooled(crossings.values - crossings.tie_values)
        self.known = np.isfinite(difference)
        self.level = np.fmax(pooled(means), 3 * np.sqrt(noise) + 1e-6)
        self.shifts = np.nan_to_num(difference) / self.level  # like the logarithm of their ratio
        self._noise = noise / self.level**2 + _BEST_REPEAT**2
        self._shared = dark_error @ channels / self.level

        squares = pooled(crossings.steps) ** 2
        counts = np.isfinite(squares).sum(axis=1)
        detail = 2 * (np.nansum(squares, axis=1) / np.maximum(counts, 1) - noise).clip(0) / self.level**2
        detail = np.where(counts > 0, detail, POINT_DETAIL**2)
        self._detail = detail + UNSEEN_DETAIL**2 * np.median(detail, axis=0) + _BEST_REPEAT**2

    @cached_property
    def sway(self) -> float:
        """The sway that suits the median crossing, so that a stretch that went wrong does not count."""
        squares, noise, detail = (each[self.known] for each in (self.shifts**2, self._noise, self._detail))
        within = np.mean(squares <= _MEDIAN_SQUARE * (noise + _SWAYS[:, None] ** 2 * detail), axis=1)
        return max(float(_SWAYS[np.argmax(within >= min(0.5, within[-1]))]), self._least_sway)

    @cached_property
    def variance(self) -> Array:
        return np.where(self.known, self._noise + self.sway**2 * self._detail, np.inf)

    @cached_property
    def sigmas(self) -> Array:
        return np.asarray(self.shifts / np.sqrt(self.variance))

    def disagreeing(self, among: Array) -> Array:
        """Mark those of these crossings that differ: alone and grossly, or in a run that leans or scatters.

        Short runs are judged first and then left out, so that a long one does not condemn their neighbours.
        """
        shifts, sigmas, weights, shared = (
            each[among] for each in (self.shifts, self.sigmas, 1 / self.variance, self._shared)
        )
        found = np.any((np.abs(sigmas) > _LONE_SIGMAS) & (np.abs(shifts) > _SMALLEST_LONE_SHIFT), axis=1)
        limited = sigmas.clip(-_MOST_SIGMAS, _MOST_SIGMAS) * np.sqrt(weights)
        squares = np.minimum(sigmas[:, _OWN_CHANNELS] ** 2, _MOST_SQUARE).mean(axis=1)
        for size in _WINDOWS:
            left = np.flatnonzero(~found)
            if size > len(left):
                break
            total, leaning, dark = (_sums(each[left], size) for each in (weights, limited, weights * shared))
            plain = _sums((weights * shifts)[left], size)
            leans = (leaning**2 > _SIGMAS**2 * (total + dark**2)) & (np.abs(plain) > _SMALLEST_SHIFT * total)
            scatters = _sums(squares[left], size) > _USUAL_SQUARE * size + _SQUARE_ALLOWANCE
            found[left] = np.convolve(leans.any(axis=1) | scatters, np.ones(size)) > 0
        # A trouble sets in before it shows, and may hide between two crossings that show it.
        return np.asarray(binary_dilation(found, iterations=2))

    def sway_over_time(self, among: Array) -> Array:
        """Return each of these crossings' sway: that of them all, or that of its gust if that is more."""
        variance = self.variance[among, _OWN_CHANNELS]
        squares = np.minimum(self.sigmas[among, _OWN_CHANNELS] ** 2, _MOST_SQUARE)
        excess = np.sum(squares - self._noise[among, _OWN_CHANNELS] / variance, axis=1)
        detail = np.sum(self._detail[among, _OWN_CHANNELS] / variance, axis=1) + 1e-9
        excess_in_gust, detail_in_gust = (uniform_filter1d(each, _GUST_CROSSINGS) for each in (excess, detail))
        overall = max(excess.sum() / detail.sum(), 0)
        return np.asarray(np.sqrt(np.maximum(excess_in_gust / detail_in_gust, overall)))

    def repeatability(self, among: Array) -> float:
        """Return one look's rms error in brightness, as a share of the mean brightness."""
        level, shifts = self.level[among, BRIGHTNESS], self.shifts[among, BRIGHTNESS]
        return float(np.sqrt(np.mean((level * shifts) ** 2) / 2) / level.mean())


def _sums(values: Array, size: int) -> Array:
    """Return the sum of every run of `size` along the first axis."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(values, size, axis=0).sum(axis=-1))
