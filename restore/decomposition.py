"""Reduce a noisy cube to a few principal-component images, each with noise of about variance 1."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.ndimage import distance_transform_edt

from hscube.cube import Array
from restore.binning import Bins
from restore.noise import noise_of

_FILLED_PIXEL_VARIANCE = 10.0  # given to a pixel copied from its neighbour, so that it has little weight

NETWORK_COMPONENTS = 24  # a cube with more is nearly clean, and the rest get a plain Wiener gain
_SPARE_COMPONENTS = 2  # too weak to stand out in the eigenvalues, but a spatial filter may still find them
_POOLED_SIDE = 3

_FILLING_COMPONENTS = 16


class Decomposition:
    """The principal components of `values` (row, col, band), which may hold NaN.

    Pixels are flattened. `centred` (pixel, band) is the cube minus its `mean`, and `whitened` (pixel, bin)
    is that, binned and divided by the noise. `amounts` = `whitened` @ `axes` is (pixel, component), like
    its noise `variance`. Gaps are filled to keep the filters stable; the fill never reaches the output.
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
            self.whitened = _fill_gaps(self.images(self.whitened * covered), self.images(covered)).reshape(
                covered.shape
            )
            self.centred += ~known * self.bins.spread(self.whitened * self.bin_std)
            relative[~covered.any(axis=1)] = _FILLED_PIXEL_VARIANCE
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
        """The noise's correlation between neighbouring rows and columns. Resampling causes it."""
        if self.bins.size >= 4:  # within a bin, neighbouring channels differ by their noise alone
            noise = self.centred[:, 1 :: 2 * self.bins.size] - self.centred[:, : -1 : 2 * self.bins.size]
        else:
            noise = self.whitened - self.amounts @ self.axes.T
        if self.known is not None:
            noise = noise * self.known.any(axis=1, keepdims=True)
        return neighbour_correlation(np.moveaxis(self.images(noise), 2, 0))


def principal_axes(image: Array) -> Array:
    """Return orthonormal axes (band, component) that span the signal in `image` (band, row, col).

    The image must have zero mean in each band. Pooling neighbours lowers the noise but not a smooth
    component, so adding the pooled covariance finds weak components that plain PCA loses.
    """
    bands, pixels = len(image), image[0].size
    plain, pooled = (
        _covariance(each) for each in (image, ndimage.uniform_filter(image, (1, _POOLED_SIDE, _POOLED_SIDE)))
    )
    axes = np.linalg.eigh(plain + _POOLED_SIDE * pooled)[1][:, ::-1]
    # Noise alone gives eigenvalues up to (1 + sqrt(bands / pixels))^2, the Marchenko-Pastur edge.
    strong = int(np.sum(np.linalg.eigvalsh(plain) > 1.03 * (1 + np.sqrt(bands / pixels)) ** 2))
    return axes[:, : min(strong + _SPARE_COMPONENTS, pixels - 1)].astype(np.float32)


def _covariance(image: Array) -> Array:
    """In float64, since the strongest component can be 1e10 times the noise."""
    flat = image.reshape(len(image), -1)
    parts = (part.astype(np.float64) for part in np.array_split(flat, 1 + flat.size // 2**18, axis=1))
    return np.asarray(sum(part @ part.T for part in parts) / flat.shape[1])


def neighbour_correlation(noise: Array) -> tuple[float, float]:
    """Return the correlation of `noise` (band, row, col) from row to row and from column to column."""
    # Use only the signs, which outliers cannot sway. For Gaussian noise, correlation = sin(pi / 2 * the
    # mean product of signs) (Sheppard). The 500 pulls an estimate from few pairs towards zero.
    signs = np.sign(noise[:: 1 + noise.size // 2**18])
    down, across = (
        float(np.clip(np.sin(np.pi / 2 * pairs.sum() / (pairs.size + 500)), 0, 0.6))
        for pairs in (signs[:, 1:] * signs[:, :-1], signs[:, :, 1:] * signs[:, :, :-1])
    )
    return down, across


def nearest_filled(image: Array, known: Array) -> Array:
    """Give each unknown pixel of `image` (row, col, ...) the nearest known one's values."""
    if known.all() or not known.any():
        return image
    rows, cols = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(image[rows, cols])


def _fill_gaps(image: Array, known: Array) -> Array:
    """Fill the gaps in `image` (row, col, band), which is centred and in units of its noise.

    A pixel's missing bands are predicted from its other ones, by expectation-maximisation for probabilistic
    PCA: with the component shapes S and the pixel's known values y, amounts = (S^T S + I)^-1 S^T y.
    """
    measured = np.asarray(known.any(axis=2))
    gappy = measured & ~known[..., known.any(axis=(0, 1))].all(axis=2)
    if gappy.any():
        image = np.stack(
            [nearest_filled(image[..., band], known[..., band]) for band in range(image.shape[2])], axis=2
        )
        weights, given = known[gappy].astype(np.float64), image[gappy] * known[gappy]
        for _ in range(4):
            spectra = image[measured].astype(np.float64)
            strengths, axes = np.linalg.eigh(spectra.T @ spectra / len(spectra))
            shapes = (axes * np.sqrt(np.maximum(strengths - 1, 0)))[:, -_FILLING_COMPONENTS:]
            count = shapes.shape[1]
            products = (shapes[:, :, None] * shapes[:, None, :]).reshape(len(shapes), -1)
            normal = (weights @ products).reshape(-1, count, count) + np.eye(count)
            amounts = np.linalg.solve(normal, (given @ shapes)[..., None])[..., 0]
            image[gappy] = given + (1 - weights) * (amounts @ shapes.T)
    return nearest_filled(image, measured)
