"""Stand-ins for values that were not measured. They steady the filters and never reach the output."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from hscube.cube import Array

_FILLING_COMPONENTS = 16


def nearest_filled(image: Array, known: Array) -> Array:
    """Give each unknown pixel of `image` (row, col, ...) the nearest known one's values."""
    if known.all() or not known.any():
        return image
    rows, cols = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(image[rows, cols])


def filled(image: Array, known: Array) -> Array:
    """Fill the gaps in `image` (row, col, band), which is centred and in units of its noise.

    A pixel's missing bands are predicted from its other ones, by expectation-maximisation.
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
