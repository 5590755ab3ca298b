"""Find what a low-rank model leaves out but noise cannot explain: lesions, and faint narrow lines.

A bank of matched filters, squares of pixels times Gaussian bands, runs over the residual. Each
significant peak is fitted and given back at its full least-squares size, so it is not shrunk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hscube.cube import Array

SIGNIFICANT_SIGMAS = 5.4  # noise passes this about once in the 1e7 distinct tests of a scan
_NARROWEST_NM = 3.0
_PIXELS_PER_FEATURE = 100  # bounds the time; pixels with more to give back are caught one by one
_WIDTH_FACTORS = 2.0 ** np.linspace(-1, 1, 13)
_SHIFTS = np.linspace(-0.5, 0.5, 11)  # in widths


class Feature(NamedTuple):
    """A rectangle of pixels that shares one Gaussian band, and maybe a broad `shape` along with it."""

    rows: slice
    cols: slice
    centre_nm: float
    width_nm: float


class Found(NamedTuple):
    """`height` times the feature's band, plus `amounts` of the components, is missing from its pixels."""

    feature: Feature
    height: float
    height_std: float
    amounts: Array


def gaussian(nm: Array, centre_nm: Array | float, width_nm: Array | float) -> Array:
    """Return (..., band) profiles of height 1 and the given full width at half maximum."""
    exponent = 2.773 * ((nm - np.asarray(centre_nm)[..., None]) / np.asarray(width_nm)[..., None]) ** 2
    return np.asarray(np.exp(-np.minimum(exponent, 12)) * (exponent < 12), np.float32)


@dataclass
class Residual:
    """`values` (row, col, band) of variance 1, which are the residual times `gain` (band,) / `spread`.

    `components` (component, band) are the model's spectra, and `correlation` is that of neighbours' noise.
    """

    values: Array
    nm: Array
    gain: Array
    spread: Array
    components: Array
    correlation: tuple[float, float]

    def take_features(self) -> list[Found]:
        """Return the significant features, strongest first, and remove them from `values`."""
        found: list[Found] = []
        most = 8 + self.values[..., 0].size // _PIXELS_PER_FEATURE
        peaks = sorted(self._peaks(most), key=lambda peak: -peak[0])
        inverse = np.linalg.pinv(self.components * self.gain, rtol=1e-5) if peaks else np.empty(0)
        for _, scale, feature in peaks:
            if len(found) < most and self._significance(feature) > 0.9 * SIGNIFICANT_SIGMAS * scale:
                feature = self._best_band(self._best_rectangle(feature))
                feature = self._best_band(self._best_rectangle(feature))
                if self._significance(feature) > SIGNIFICANT_SIGMAS * scale:
                    found.append(self._take(feature, inverse))
        return found

    def _templates(self, centre_nm: Array | float, width_nm: Array | float) -> Array:
        shapes = gaussian(self.nm, centre_nm, width_nm) * (self.gain / self.gain.max())
        return np.asarray(shapes / (np.linalg.norm(shapes, axis=-1, keepdims=True) + 1e-20))

    def _box_std(self, rows: Array | int, cols: Array | int) -> Array:
        """The noise in the sum of a box."""
        down, across = self.correlation
        return np.asarray(np.sqrt((rows + 2 * down * (rows - 1)) * (cols + 2 * across * (cols - 1))))

    def _peaks(self, most: int) -> Iterator[tuple[float, float, Feature]]:
        """Yield the strongest responses of each filter size: (sigmas, the filter's own spread, where)."""
        grid, bands = self.values.shape[:2], len(self.nm)
        width = max(_NARROWEST_NM, float(np.median(np.diff(self.nm))) if bands > 1 else 0)
        while width <= max(np.ptp(self.nm) / 2, _NARROWEST_NM):
            centres = self.nm[np.unique((self.nm - self.nm[0]) // (width / 2), return_index=True)[1]]
            responses = _banded_product(self.values.reshape(-1, bands), self._templates(centres, width))
            # The model has taken some of the noise, most of all in broad bands.
            scale = (
                np.clip(1.2533 * np.abs(responses).mean(axis=0), 0.7, 1)
                if len(responses) > 500
                else np.ones(len(centres), np.float32)
            )
            responses /= scale
            for side, step, sums in _square_sums(responses.reshape(*grid, -1)):
                std = float(self._box_std(side, side))
                limit = 0.9 * SIGNIFICANT_SIGMAS * std  # fitting the shape may yet lift it over
                hits = np.flatnonzero(np.abs(sums) > limit)
                strengths = np.abs(sums.ravel()[hits]) / std
                for hit in np.argsort(-strengths)[: most // 2]:
                    row, col, band = np.unravel_index(hits[hit], sums.shape)
                    box = (slice(each * step, each * step + side) for each in (int(row), int(col)))
                    yield strengths[hit], scale[band], Feature(*box, centres[band], width)  # type: ignore[call-arg]
            width *= 2

    def _summed(self, feature: Feature) -> Array:
        """Return the spectrum of a feature's pixels, with noise of variance 1."""
        box = self.values[feature.rows, feature.cols]
        return np.asarray(box.sum(axis=(0, 1)) / self._box_std(*box.shape[:2]))

    def _significance(self, feature: Feature) -> float:
        return abs(float(self._summed(feature) @ self._templates(feature.centre_nm, feature.width_nm)))

    def _best_band(self, feature: Feature) -> Feature:
        widths = np.maximum(feature.width_nm * _WIDTH_FACTORS, _NARROWEST_NM / 2)
        centres = feature.centre_nm + feature.width_nm * _SHIFTS
        responses = np.abs(self._templates(centres[:, None], widths) @ self._summed(feature))
        centre, width = np.unravel_index(responses.argmax(), responses.shape)
        return feature._replace(centre_nm=centres[centre], width_nm=widths[width])

    def _best_rectangle(self, feature: Feature) -> Feature:
        """Move each edge of the rectangle to where the response is greatest."""
        edges = []
        for span, length in zip(feature[:2], self.values.shape[:2], strict=True):
            reach = 1 + (span.stop - span.start) // 2  # type: ignore[attr-defined]
            moves = np.linspace(-reach, reach, 2 * min(reach, 4) + 1).round().astype(int)
            edges += [np.unique(np.clip(each + moves, 0, length)) for each in (span.start, span.stop)]  # type: ignore[attr-defined]
        first_row, first_col = edges[0][0], edges[2][0]
        window = self.values[first_row : edges[1][-1], first_col : edges[3][-1]]
        table = np.zeros((window.shape[0] + 1, window.shape[1] + 1))
        table[1:, 1:] = (window @ self._templates(feature.centre_nm, feature.width_nm)).cumsum(0).cumsum(1)
        top, bottom, left, right = np.ix_(
            *(
                each - first
                for each, first in zip(edges, (first_row, first_row, first_col, first_col), strict=True)
            )
        )
        top, left = np.minimum(top, len(table) - 1), np.minimum(left, table.shape[1] - 1)
        sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        rows, cols = bottom - top, right - left
        responses = (
            np.abs(sums) / self._box_std(np.maximum(rows, 1), np.maximum(cols, 1)) * (rows > 0) * (cols > 0)
        )
        best = [
            int(each[index])
            for each, index in zip(edges, np.unravel_index(responses.argmax(), responses.shape), strict=True)
        ]
        return feature._replace(rows=slice(*best[:2]), cols=slice(*best[2:]))

    def _take(self, feature: Feature, inverse: Array) -> Found:
        """Fit the band, and apart from it the band's share in the components, of which the model kept some."""
        box = self.values[feature.rows, feature.cols]
        band = gaussian(self.nm, feature.centre_nm, feature.width_nm) * self.gain
        amounts = band @ inverse
        spread = self.spread[feature.rows, feature.cols].mean(axis=(0, 1))
        design = np.column_stack([band, amounts @ self.components * self.gain]) / spread[:, None]
        weights = np.linalg.lstsq(design, box.mean(axis=(0, 1)), rcond=0.1)[0]
        box -= design @ weights
        std = self._box_std(*box.shape[:2]) / box[..., 0].size / np.linalg.norm(design[:, 0])
        return Found(feature, weights[0], std, weights[1] * amounts)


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
