"""Reduce a noisy cube to a few principal-component images, each with noise of about variance 1."""

from functools import cached_property

import numpy as np

from hscube.cube import Array
from restore.binning import Bins
from restore.gaps import filled
from restore.noise import noise_of
from restore.principal import neighbour_correlation, principal_axes

_STAND_IN_VARIANCE = 10.0  # of a pixel copied from its neighbour, so that it counts for little


class Decomposition:
    """The components of `values` (row, col, band), which may hold NaN.

    Pixels are flattened: `centred` is (pixel, band), `amounts` and `variance` are (pixel, component).
    """

    def __init__(self, values: Array, noise_std: Array | None) -> None:
        self.grid = values.shape[:2]
        spectra = values.reshape(-1, values.shape[2])
        known = np.isfinite(spectra)
        self.known = None if known.all() else known
        if self.known is not None:
            spectra = np.where(known, spectra, 0)
        self.noise = noise_of(
            spectra, self.known, None if noise_std is None else noise_std.reshape(spectra.shape)
        )
        self.bins = Bins.coarse(spectra.shape[1])
        counts = len(spectra) if self.known is None else np.maximum(known.sum(axis=0, dtype=np.float32), 1)
        self.mean = np.ones(len(spectra), np.float32) @ spectra / counts
        self.centred = spectra - self.mean
        self._weights = self.noise.by_band.min() / self.noise.by_band

        if self.known is None:
            coverage = np.ones_like(self.noise.relative)
        else:
            self.centred *= known
            self._weights = self._weights * np.where(known.any(axis=0), 1, 1e-6)
            coverage = self.bins.mean(known, self._weights)
        # A bin that lacks many of its channels is better predicted from the pixel's other bins.
        covered = coverage > 0.3
        coverage[~covered] = 1
        relative = np.where(covered, self.noise.relative / coverage, 1)
        usual = relative.mean(axis=0)
        self.bin_std = np.sqrt(usual * self.noise.by_band.min() / self.bins.sum(self._weights))
        relative /= usual
        self.whitened = self.whiten(self.centred) / coverage
        if self.known is not None:
            self.whitened = filled(self.images(self.whitened * covered), self.images(covered)).reshape(
                covered.shape
            )
            self.centred += ~known * self.bins.spread(self.whitened * self.bin_std)
            relative[~covered.any(axis=1)] = _STAND_IN_VARIANCE
        self.axes = principal_axes(np.moveaxis(self.images(self.whitened), 2, 0))
        self.amounts = self.whitened @ self.axes
        self.variance = relative @ self.axes**2

    def whiten(self, centred: Array) -> Array:
        """Average (pixel, band) within the coarse bins, in units of the bins' noise."""
        return np.asarray(self.bins.mean(centred, self._weights) / self.bin_std)

    def images(self, pixels: Array) -> Array:
        """Turn (pixel, layer) into (row, col, layer)."""
        return pixels.reshape(*self.grid, pixels.shape[1])

    @cached_property
    def correlation(self) -> tuple[float, float]:
        """The noise's correlation down and across, which resampling brings."""
        if self.bins.size >= 4:  # within a bin, neighbouring channels differ by their noise alone
            noise = self.centred[:, 1 :: 2 * self.bins.size] - self.centred[:, : -1 : 2 * self.bins.size]
        else:
            noise = self.whitened - self.amounts @ self.axes.T
        if self.known is not None:
            noise = noise * self.known.any(axis=1, keepdims=True)
        return neighbour_correlation(np.moveaxis(self.images(noise), 2, 0))
