"""Blur a scene by the beam once, so that a frame costs no more to read off than a ray does.

The scene is linear between its pixel centres, so its cosine series is that of its pixels times sinc^2.
A disc of diameter d multiplies the term of frequency f by 2 J1(pi d f) / (pi d f).
"""

import numpy as np
from scipy.fft import idctn, next_fast_len
from scipy.special import j1

from firmware_sim.settings import Pair
from hscube.cube import Array

_SAMPLES_PER_BEAM = 7  # the error of reading off between them falls, and the memory grows, with its square
_WIDTH_STEP = 0.002  # of the widest beam; bands whose widths agree this well share one disc


def blurred(
    planes: Array, extent_deg: Pair, tiled: bool, widths_deg: Array, most_values: int
) -> tuple[Array, Pair]:
    """Return (band, row, col) `planes`, each seen through its own disc, and the extent that they cover.

    They come on a grid that suits the beam, as far as `most_values` allows. Unless they are `tiled`,
    they have a margin, into which the beam spreads the scene's outer pixels.
    """
    shape, sides_deg = np.array(planes.shape[1:]), np.array(extent_deg[::-1])
    # A cosine series mirrors the scene at its edges. Beyond a margin as wide as the beam, that is flat.
    margins = np.rint(widths_deg.max() * shape / sides_deg).astype(int) * (not tiled)
    sides_deg = sides_deg * (1 + 2 * margins / shape)
    finest_deg = np.sqrt(sides_deg.prod() * len(planes) / most_values)
    spacing_deg = max(widths_deg.min() / _SAMPLES_PER_BEAM, finest_deg)
    rows, cols = (next_fast_len(int(np.ceil(side / spacing_deg)), real=True) for side in sides_deg)
    down, across = _to_series(shape[0], margins[0], rows), _to_series(shape[1], margins[1], cols).T
    cycles_per_deg = np.hypot(np.arange(rows)[:, None] / sides_deg[0], np.arange(cols) / sides_deg[1]) / 2

    result = np.empty((len(planes), rows, cols), np.float32)
    steps = np.rint(widths_deg / widths_deg.max() / _WIDTH_STEP)
    for step in np.unique(steps):
        bands = np.flatnonzero(steps == step)
        phase = np.maximum(np.pi * widths_deg[bands].mean() * cycles_per_deg, 1e-9).astype(np.float32)
        disc = 2 * j1(phase) / phase
        for band in bands:
            result[band] = idctn(down @ planes[band] @ across * disc, norm="forward", overwrite_x=True)
    return result.clip(0, None, out=result), (float(sides_deg[1]), float(sides_deg[0]))


def _to_series(pixels: int, margin: int, terms: int) -> Array:
    """Return the (term, pixel) matrix from a line of pixels, extended flat by `margin`, to its series."""
    length, order = pixels + 2 * margin, np.arange(terms)[:, None]
    matrix = np.cos(np.pi * order * (np.arange(length) + 0.5) / length) / length
    matrix = np.add.reduceat(matrix, [0, *range(margin + 1, margin + pixels)], axis=1)
    linear = np.sinc(order / (2 * length)) ** 2
    # The result will be read off linearly too. This gain gives the samples with which that errs least.
    best_fit = np.sinc(order / (2 * terms)) ** 2 * 3 / (2 + np.cos(np.pi * order / terms))
    return np.asarray(matrix * linear * best_fit, np.float32)
