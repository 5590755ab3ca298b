"""The uncertainty of what is computed from a cube: a map of one number per pixel, and a mean of pixels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hscube.cube import Array, Cube
from hscube.error_parts import DetectorError, ErrorParts, LocalError, SharedError

# Nothing says how far the pixels of a restored cube without parts share their errors: take it that all do.
_ALL_PIXELS = 1e12


def with_local_error(cube: Cube, local: LocalError) -> Cube:
    """Return the cube with another local error, and with the `noise` that follows from it."""
    error = replace(parts_of(cube), local=local)
    return replace(cube, noise=error.whole_sigma(cube.values), error=error)


def parts_of(cube: Cube) -> ErrorParts:
    """Return the parts of a cube's error. If it has none, its noise is the detector's, or a denoiser's."""
    if cube.error is not None:
        return cube.error
    shape, bands = cube.values.shape, cube.values.shape[2]
    zero = np.broadcast_to(np.float32(0), shape)
    noise = zero if cube.noise is None else np.fmax(cube.noise, 0)
    return ErrorParts(
        np.arange(bands),
        DetectorError(zero if cube.is_restored else noise, np.ones(bands, np.float32)),
        LocalError(noise if cube.is_restored else zero, _diagonal(1, bands), _diagonal(_ALL_PIXELS, bands)),
        SharedError.zero(bands),
    )


def _diagonal(value: float, size: int) -> Array:
    """Return value x the identity as a view of one row, since a cube may have 100,000 bands."""
    return sliding_window_view(np.pad([value], size - 1), size)[::-1]


def variance_of_mean(
    count: Array | int, detector: Array, local: Array, pooled: Array, shared: Array
) -> Array:
    """Return the variance of a mean of `count` pixels.

    `detector`, `local` and `pooled` are variances averaged over those pixels, and `shared` is the mean's own.
    With k = pooled / local, the local variance falls by k / (count + k - 1). That is exact for one pixel and
    for many, and an interpolation between them. Where k < 1, neighbours make up for each other's errors,
    except across the region's edge, whose length goes as sqrt(count).
    """
    ratio = pooled / np.maximum(local, 1e-30)
    sharing = np.maximum(ratio, 1e-6)
    at_the_edge = np.maximum(1 - sharing, 0) * (np.sqrt(count) - 1) / count / count
    return np.asarray(detector / count + local * (sharing / (count - 1 + sharing) + at_the_edge) + shared)


@dataclass(frozen=True)
class MapError:
    """The error of one number per pixel. `shifts` is (row, col, cause), and the variances are (row, col)."""

    detector: Array
    local: Array
    pooled: Array  # see `LocalError`
    shifts: Array  # by one sigma of each cause that all pixels share

    @classmethod
    def of(cls, cube: Cube, slopes: Array) -> MapError | None:
        """Carry the error of a cube of a few bands to a number with these (row, col, band) derivatives."""
        if cube.noise is None:
            return None
        parts = parts_of(cube)
        slopes = np.broadcast_to(slopes, cube.values.shape)
        local, pairs = slopes * parts.local_sigma(), np.ix_(parts.coarse_band_of, parts.coarse_band_of)
        relative, shared = slopes * cube.values, parts.shared
        return cls(
            np.sum((slopes * parts.detector_sigma()) ** 2, axis=2),
            np.sum(local @ parts.local.correlation[pairs] * local, axis=2).clip(0),
            np.sum(local @ parts.local.pooled_correlation[pairs] * local, axis=2).clip(0),
            np.dstack([relative * shared.white, relative @ shared.gains.T, slopes @ shared.offsets.T]),
        )

    @property
    def sigma(self) -> Array:
        return np.asarray(np.sqrt(self.detector + self.local + np.sum(self.shifts**2, axis=2)))

    @property
    def own_sigma(self) -> Array:
        """Each pixel's own error, without what all share and what its neighbours make up for."""
        variance = self.detector + np.minimum(self.local, self.pooled)
        return np.asarray(np.sqrt(variance))

    def sigma_of_mean(self, pixels: Array) -> float:
        """Return one sigma of the mean under a (row, col) mask, or NaN if that is empty."""
        if not (count := int(pixels.sum())):
            return np.nan
        detector, local, pooled = (each[pixels].mean() for each in (self.detector, self.local, self.pooled))
        shared = np.sum(self.shifts[pixels].mean(axis=0) ** 2)
        return float(np.sqrt(variance_of_mean(count, detector, local, pooled, shared)))
