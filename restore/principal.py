"""The principal components of an image whose bands have independent noise of variance 1."""

import numpy as np
from scipy import ndimage

from hscube.cube import Array

NETWORK_COMPONENTS = 24  # a cube with more is nearly clean, and the rest get a plain Wiener gain
_SPARE_COMPONENTS = 2  # too weak to show in the eigenvalues, but they may show to a spatial filter
_POOLED_SIDE = 3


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
    # Noise alone gives eigenvalues up to the Marchenko-Pastur edge.
    strong = int(np.sum(np.linalg.eigvalsh(plain) > 1.03 * (1 + np.sqrt(bands / pixels)) ** 2))
    return axes[:, : min(strong + _SPARE_COMPONENTS, pixels - 1)].astype(np.float32)


def _covariance(image: Array) -> Array:
    """In float64, since the strongest component can be 1e10 times the noise."""
    flat = image.reshape(len(image), -1)
    parts = (part.astype(np.float64) for part in np.array_split(flat, 1 + flat.size // 2**18, axis=1))
    return np.asarray(sum(part @ part.T for part in parts) / flat.shape[1])


def neighbour_correlation(noise: Array) -> tuple[float, float]:
    """Return the correlation of `noise` (band, row, col) from row to row and from column to column."""
    signs = np.sign(
        noise[:: 1 + noise.size // 2**18]
    )  # signs ignore outliers; Sheppard's formula undoes them
    down, across = (
        float(np.clip(np.sin(np.pi / 2 * pairs.sum() / (pairs.size + 500)), 0, 0.6))
        for pairs in (signs[:, 1:] * signs[:, :-1], signs[:, :, 1:] * signs[:, :, :-1])
    )
    return down, across
