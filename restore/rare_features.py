"""Find rare features that the principal components miss: lesions, and faint narrow lines.

A bank of matched filters runs over the residual. Each filter is a square of pixels times a Gaussian
band. Each significant peak is fitted by least squares and added back at its full size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hscube.cube import Array

_FALSE_ALARMS = 0.01  # expected in one tile, for each size of filter
_FEWEST_SIGMAS = 5.1
_FITTING_GAIN = 1.12  # the bank is coarse, so fitting may raise a peak by this factor
_NARROWEST_NM = 3.0
_PIXELS_PER_FEATURE = 80  # limits the features, and so the time; `residuals` handles the rest by pixel
_WIDTH_FACTORS = 2.0 ** np.linspace(-1, 1, 11)
_SHIFTS = np.linspace(-0.4, 0.4, 9)  # in widths


class Feature(NamedTuple):
    """A rectangle of pixels that share one Gaussian band."""

    rows: slice
    cols: slice
    centre_nm: float
    width_nm: float

    def resembles(self, other: Feature) -> bool:
        """Return whether the two are so close that fitting either would give the same feature."""
        return abs(self.centre_nm - other.centre_nm) <= min(self.width_nm, other.width_nm) and all(
            abs(own.start - others.start) + abs(own.stop - others.stop) <= min(own.stop - own.start, 2)
            for own, others in ((self.rows, other.rows), (self.cols, other.cols))
        )


class FittedFeature(NamedTuple):
    """`height` times the feature's band, plus `amounts` of the components, is missing from its pixels."""

    feature: Feature
    height: float
    amounts: Array
    std: float  # the noise of the mean over its pixels, where one pixel's is 1


def gaussian(nm: Array, centre_nm: Array | float, width_nm: Array | float) -> Array:
    """Return (..., band) profiles of height 1 and the given full width at half maximum."""
    centre, width = (np.asarray(each, np.float32)[..., None] for each in (centre_nm, width_nm))
    exponent = 2.773 * ((nm - centre) / width) ** 2  # 4 ln 2
    return np.asarray(np.exp(-np.minimum(exponent, 12)) * (exponent < 12))


class ModelSummary(NamedTuple):
    """What the search needs to know about the low-rank model that left the residual.

    A lesion whose spectrum lies mostly within `components` (component, band) is shrunk by the model,
    yet leaves little residual. So the search adds `contrasts` (row, col, component), the local contrast
    that the model kept. `absorbed_shares` (component,) is the share of the noise missing from that sum.
    """

    components: Array
    contrasts: Array
    absorbed_shares: Array


class FeatureSearch:
    """Searches `residual` (row, col, band), which has been multiplied by `gain` (band,) and so whitened.

    `correlation` is that of neighbouring pixels' noise.
    """

    def __init__(
        self, residual: Array, nm: Array, gain: Array, model: ModelSummary, correlation: tuple[float, float]
    ) -> None:
        self._residual, self._nm, self._gain, self._correlation = residual, nm, gain, correlation
        self._components = model.components * gain
        self._inverse = np.linalg.pinv(self._components, rtol=1e-4)
        self._absorbed = np.linalg.qr(self._components.T)[0] * np.sqrt(model.absorbed_shares)
        self._evidence = np.tensordot(model.contrasts, self._components, 1)
        self._evidence += residual

    def take_features(self) -> list[FittedFeature]:
        """Return the significant features, strongest first, and remove them from the residual."""
        found: list[FittedFeature] = []
        most = 8 + self._evidence[..., 0].size // _PIXELS_PER_FEATURE
        tried: list[Feature] = []
        for _, limit, peak in sorted(self._peaks(most), key=lambda peak: -peak[0])[: 12 * most]:
            if len(found) == most or len(tried) == 2 * most:
                break
            if any(map(peak.resembles, tried)) or self._significance(peak) < limit / _FITTING_GAIN:
                continue
            tried.append(peak)
            feature = self._best_band(self._best_rectangle(peak))
            if self._significance(feature) > limit:
                found.append(self._take(self._best_band(self._best_rectangle(feature))))
        return found

    def _templates(self, centre_nm: Array | float, width_nm: Array | float) -> Array:
        """Return matched filters, scaled so that their response to the remaining noise has variance 1."""
        shapes = gaussian(self._nm, centre_nm, width_nm) * (self._gain / self._gain.max())
        energy = np.sum(shapes**2, axis=-1, keepdims=True) + 1e-20
        left = energy - np.sum((shapes @ self._absorbed) ** 2, axis=-1, keepdims=True)
        return np.asarray(shapes / np.sqrt(np.maximum(left, 0.25 * energy)))

    def _box_std(self, rows: Array | int, cols: Array | int) -> Array:
        """Return the noise of a box's sum. n values with neighbour correlation r give n + 2 r (n - 1)."""
        down, across = self._correlation
        variance = (rows + 2 * down * (rows - 1)) * (cols + 2 * across * (cols - 1))
        return np.asarray(np.sqrt(variance))

    def _peaks(self, most: int) -> Iterator[tuple[float, float, Feature]]:
        """Yield the strongest responses of each size of filter: (sigmas, the sigmas needed, where)."""
        nm, grid = self._nm, self._residual.shape[:2]
        width = max(_NARROWEST_NM, float(np.ptp(nm)) / len(nm))
        while width <= max(np.ptp(nm) / 2, _NARROWEST_NM):
            centres = nm[np.unique((nm - nm[0]) // (width / 2), return_index=True)[1]]
            responses = _banded_product(self._evidence.reshape(-1, len(nm)), self._templates(centres, width))
            for side, step, sums in _square_sums(responses.reshape(*grid, -1)):
                limit = max(_FEWEST_SIGMAS, -ndtri(_FALSE_ALARMS / 2 / sums.size))
                std = float(self._box_std(side, side))
                hits = np.flatnonzero(np.abs(sums) > float(std * limit / _FITTING_GAIN))
                strengths = np.abs(sums.ravel()[hits]) / std
                for hit in np.argsort(-strengths)[:most]:
                    row, col, band = map(int, np.unravel_index(hits[hit], sums.shape))
                    rows, cols = (slice(each * step, each * step + side) for each in (row, col))
                    yield strengths[hit], limit, Feature(rows, cols, float(centres[band]), width)
            width *= 2

    def _summed(self, feature: Feature) -> Array:
        """Return the spectrum of a feature's pixels, with noise of variance 1."""
        box = self._evidence[feature.rows, feature.cols]
        return np.asarray(box.sum(axis=(0, 1)) / float(self._box_std(*box.shape[:2])))

    def _significance(self, feature: Feature) -> float:
        return abs(float(self._summed(feature) @ self._templates(feature.centre_nm, feature.width_nm)))

    def _best_band(self, feature: Feature) -> Feature:
        widths = np.maximum(feature.width_nm * _WIDTH_FACTORS, _NARROWEST_NM / 2)
        centres = feature.centre_nm + feature.width_nm * _SHIFTS
        responses = np.abs(self._templates(centres[:, None], widths) @ self._summed(feature))
        centre, width = np.unravel_index(responses.argmax(), responses.shape)
        return feature._replace(centre_nm=float(centres[centre]), width_nm=float(widths[width]))

    def _best_rectangle(self, feature: Feature) -> Feature:
        """Move each edge of the rectangle to where the response is greatest."""
        rows, cols = self._residual.shape[:2]
        top, bottom, left, right = np.ix_(
            *_nearby_edges(feature.rows, rows), *_nearby_edges(feature.cols, cols)
        )
        window = np.s_[top.min() : bottom.max(), left.min() : right.max()]
        image = np.zeros((rows + 1, cols + 1), np.float32)
        image[1:, 1:][window] = self._evidence[window] @ self._templates(feature.centre_nm, feature.width_nm)
        table = image.cumsum(axis=0).cumsum(axis=1)
        sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        std = self._box_std(np.maximum(bottom - top, 1), np.maximum(right - left, 1))
        responses = np.abs(sums) / std * (bottom > top) * (right > left)
        best = np.unravel_index(responses.argmax(), responses.shape)
        edges = [int(each.flat[index]) for each, index in zip((top, bottom, left, right), best, strict=True)]
        return feature._replace(rows=slice(*edges[:2]), cols=slice(*edges[2:]))

    def _take(self, feature: Feature) -> FittedFeature:
        """Fit the band and the components together, and subtract the fit from the feature's pixels."""
        box = self._residual[feature.rows, feature.cols]
        mean = box.mean(axis=(0, 1))
        band = gaussian(self._nm, feature.centre_nm, feature.width_nm) * self._gain
        outside = band - band @ self._inverse @ self._components
        height = float(mean @ outside / (outside @ outside + 1e-3 * band @ band))
        amounts = (mean - height * band) @ self._inverse
        box -= height * band + amounts @ self._components
        evidence = self._evidence[feature.rows, feature.cols]
        evidence -= (evidence - box).mean(axis=(0, 1))  # the mean only, so smaller features inside remain
        std = float(self._box_std(*box.shape[:2])) / box[..., 0].size
        return FittedFeature(feature, height, amounts, std)


def _nearby_edges(span: slice, length: int) -> list[Array]:
    """Return the starts and the stops that are worth trying."""
    reach = 1 + (span.stop - span.start) // 2
    moves = np.linspace(-reach, reach, 2 * min(reach, 4) + 1).round().astype(int)
    return [np.clip(each + moves, 0, length) for each in (span.start, span.stop)]


def _banded_product(spectra: Array, templates: Array) -> Array:
    """Return spectra @ templates.T, skipping the bands that a run of templates does not reach."""
    result = np.empty((len(spectra), len(templates)), np.float32)
    for first in range(0, len(templates), 32):
        run = templates[first : first + 32]
        reached = np.flatnonzero(run.any(axis=0))
        bands = slice(reached[0], reached[-1] + 1)
        result[:, first : first + 32] = spectra[:, bands] @ run[:, bands].T
    return result


def _square_sums(images: Array) -> Iterator[tuple[int, int, Array]]:
    """Yield (side, step, sums) for squares of side 1, 2, 3, 4, 6, 8, 12 ... that lie `step` apart."""
    yield 1, 1, images
    step = 1
    while min(images.shape[:2]) >= 2:
        rows = images[1:] + images[:-1]
        pairs = rows[:, 1:] + rows[:, :-1]
        yield 2 * step, step, pairs
        if min(images.shape[:2]) >= 3:
            rows = rows[:-1] + images[2:]
            yield 3 * step, step, rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
        images, step = pairs[::2, ::2], 2 * step
