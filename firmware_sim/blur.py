"""Blur a scene by the beam once, so that a frame costs no more to read off than a ray does.

The scene is linear between its pixel centres, so its cosine series is that of its pixels times sinc^2.
A disc of diameter d multiplies the term of frequency f by 2 J1(pi d f) / (pi d f).
"""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np
from scipy.fft import idctn, next_fast_len
from scipy.special import j1

from firmware_sim.settings import Pair
from hscube.cube import Array

_SAMPLES_PER_BEAM = 7  # the error of reading off between them falls, and the memory grows, with its square
_RINGS_PER_RADIAN = 200  # J1 is slow, so it is looked up for rings of like frequency


class Blur:
    """Turns one scene's (row, col) planes into what discs of these widths see of them.

    The results lie on a grid of `shape` that suits the beam, as far as `most_values` allows. Unless the
    scene is `tiled`, their `extent_deg` has a margin, into which the beam spreads the outer pixels.
    """

    def __init__(
        self, pixels: tuple[int, ...], extent_deg: Pair, tiled: bool, widths_deg: Array, most_values: int
    ) -> None:
        self._widths_deg = widths_deg
        sides_deg = np.array(extent_deg[::-1])
        # A cosine series mirrors the scene at its edges. Beyond a margin as wide as the beam, that is flat.
        # Only the narrowest width sets the grid, so that frames and truth are read off the same one.
        margins = np.rint(widths_deg.min() / sides_deg * pixels).astype(int) * (not tiled)
        height_deg, width_deg = (sides_deg * (1 + 2 * margins / pixels)).tolist()
        finest_deg = np.sqrt(height_deg * width_deg * len(widths_deg) / most_values)
        spacing_deg = max(widths_deg.min() / _SAMPLES_PER_BEAM, finest_deg)
        rows, cols = (next_fast_len(ceil(side / spacing_deg), real=True) for side in (height_deg, width_deg))
        self.shape, self.extent_deg = (rows, cols), (width_deg, height_deg)
        self._down = _to_series(pixels[0], margins[0], rows)
        self._across = _to_series(pixels[1], margins[1], cols).T
        cycles_per_deg = np.hypot(np.arange(rows)[:, None] / height_deg, np.arange(cols) / width_deg) / 2
        self._rings = np.rint(cycles_per_deg * _RINGS_PER_RADIAN * np.pi * widths_deg.max()).astype(np.intp)

    def of(self, planes: Iterable[Array]) -> Iterator[Array]:
        """Blur one plane for each width. They are made one at a time, to save memory."""
        widest_phase = np.arange(self._rings.max() + 1) / _RINGS_PER_RADIAN
        for plane, width_deg in zip(planes, self._widths_deg, strict=True):
            phase = np.maximum(widest_phase * (width_deg / self._widths_deg.max()), 1e-9)
            disc = (2 * j1(phase) / phase).astype(np.float32).take(self._rings)
            series = self._down @ plane @ self._across * disc
            yield np.maximum(idctn(series, norm="forward", overwrite_x=True), 0)


def _to_series(pixels: int, margin: int, terms: int) -> Array:
    """Return the (term, pixel) matrix from a line of pixels, extended flat by `margin`, to its series."""
    length, order = pixels + 2 * margin, np.arange(terms)[:, None]
    matrix = np.cos(np.pi * order * (np.arange(length) + 0.5) / length) / length
    matrix = np.add.reduceat(matrix, [0, *range(margin + 1, margin + pixels)], axis=1)
    linear = np.sinc(order / (2 * length)) ** 2
    # The result will be read off linearly too. This gain gives the samples with which that errs least.
    best_fit = np.sinc(order / (2 * terms)) ** 2 * 3 / (2 + np.cos(np.pi * order / terms))
    return np.asarray(matrix * linear * best_fit, np.float32)
