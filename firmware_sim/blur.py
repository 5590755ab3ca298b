"""Blur a scene by the beam once, so that a frame costs no more to read off than a ray does.

The scene is linear between its pixel centres, so its cosine series is that of its pixels times sinc^2.
A disc of diameter d multiplies the term of frequency f by 2 J1(pi d f) / (pi d f).
"""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np
from scipy.fft import dctn, idctn, next_fast_len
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
        self._padding = np.column_stack([margins, margins])
        self._down, down_gains = _terms(pixels[0] + 2 * margins[0], rows)
        self._across, across_gains = _terms(pixels[1] + 2 * margins[1], cols)
        self._gains = np.outer(down_gains, across_gains).astype(np.float32)
        cycles_per_deg = np.hypot(np.arange(rows)[:, None] / height_deg, np.arange(cols) / width_deg) / 2
        self._rings = np.rint(cycles_per_deg * _RINGS_PER_RADIAN * np.pi * widths_deg.max()).astype(np.intp)

    def of(self, planes: Iterable[Array]) -> Iterator[Array]:
        """Blur one plane for each width. They are made one at a time, to save memory."""
        widest_phase = np.arange(self._rings.max() + 1) / _RINGS_PER_RADIAN
        for plane, width_deg in zip(planes, self._widths_deg, strict=True):
            phase = np.maximum(widest_phase * (width_deg / self._widths_deg.max()), 1e-9)
            disc = (2 * j1(phase) / phase).astype(np.float32).take(self._rings)
            series = dctn(np.pad(plane, self._padding, mode="edge"), norm="forward")
            series = series.take(self._across, axis=1).take(self._down, axis=0) * self._gains * disc
            yield np.maximum(idctn(series, norm="forward", overwrite_x=True), 0)


def _terms(pixels: int, terms: int) -> tuple[Array, Array]:
    """Return, for each term along one axis, which term of the pixels' own series it repeats, and its gain."""
    order = np.arange(terms)
    # Past the pixels' own terms, their series is mirrored again and again, each time with the other sign.
    turns = (order + pixels) // (2 * pixels)
    own = np.abs(order - 2 * pixels * turns)
    linear = (-1.0) ** turns * (own < pixels) * np.sinc(order / (2 * pixels)) ** 2
    # The result will be read off linearly too. This gain gives the samples with which that errs least.
    best_fit = np.sinc(order / (2 * terms)) ** 2 * 3 / (2 + np.cos(np.pi * order / terms))
    return np.minimum(own, pixels - 1), linear * best_fit
