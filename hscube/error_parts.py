"""How a cube's error splits into three parts, which average out differently.

    noise^2 = detector^2 + local^2 + shared^2

Maps of pixels are kept in coarse bands of 10 nm, so the whole description is small beside the cube.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = int | tuple[int | slice | Array, ...]  # an index into (row, col)

COARSE_BAND_NM = 10.0
# The axes of each array, under the name that it has in a file.
AXES = {
    "coarse_band_of": ("band",),
    "detector_level": ("row", "col", "coarse_band"),
    "detector_shape": ("band",),
    "local_sigma": ("row", "col", "coarse_band"),
    "local_correlation": ("coarse_band", "other_coarse_band"),
    "local_pooled_correlation": ("coarse_band", "other_coarse_band"),
    "shared_white": ("band",),
    "shared_gains": ("gain", "band"),
    "shared_offsets": ("offset", "band"),
}


def coarse_bands(wavelengths_nm: Array) -> Array:
    """Return the number of each wavelength's coarse band."""
    return np.asarray(np.unique(wavelengths_nm // COARSE_BAND_NM, return_inverse=True)[1])


def coarse_weights(coarse_band_of: Array) -> Array:
    """Return the (band, coarse band) weights that average each coarse band."""
    members = (coarse_band_of[:, None] == np.arange(coarse_band_of.max() + 1)).astype(np.float32)
    return np.asarray(members / members.sum(axis=0))


def coarse_means(values: Array, weights: Array) -> Array:
    """Average the finite ones of (pixel, band) values by `coarse_weights`. A band with none gets 0."""
    known = np.isfinite(values)
    if known.all():
        return np.asarray(values @ weights)
    return np.asarray(np.where(known, values, 0) @ weights / np.maximum(known @ weights, 1e-6))


@dataclass(frozen=True)
class DetectorError:
    """What is independent from band to band and from pixel to pixel: sigma = level x shape."""

    level: Array  # (row, col, coarse band)
    shape: Array  # (band,); it has the sun's lines, in which a value is noisier

    @classmethod
    def fitted(cls, variance: Array, coarse_band_of: Array) -> Self:
        """Summarise a (row, col, band) variance, which is NaN where nothing was measured."""
        totals, counts = np.zeros((2, variance.shape[2]))
        for row in variance:
            totals += np.fmax(row, 0).sum(axis=0)
            counts += np.isfinite(row).sum(axis=0, dtype=np.int32)
        usual = np.where(totals > 0, totals / np.maximum(counts, 1), 1).astype(np.float32)
        weights = coarse_weights(coarse_band_of)
        return cls(np.sqrt([coarse_means(row / usual, weights) for row in variance]), np.sqrt(usual))


@dataclass(frozen=True)
class LocalError:
    """What the neighbouring bands of a pixel share: sampling, pointing and a denoiser's error.

    `correlation` is that of one pixel's errors in two coarse bands. `pooled_correlation` is its sum over
    that pixel paired with every pixel: the mean of n pixels, for large n, has the variance
    sigma^2 x pooled_correlation / n. The two are equal where the pixels' errors are independent.
    """

    sigma: Array  # (row, col, coarse band)
    correlation: Array  # (coarse band, coarse band)
    pooled_correlation: Array

    @classmethod
    def zero(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape, np.float32), np.eye(shape[2]), np.eye(shape[2]))

    def __add__(self, other: LocalError) -> LocalError:
        """Join two independent errors. Each one's correlations count by its share of the cube's variance."""
        own, others = (np.mean(each.sigma**2, axis=(0, 1), dtype=float) + 1e-30 for each in (self, other))
        own, others = (np.sqrt(np.outer(share, share)) for share in (own, others) / (own + others))
        return LocalError(
            np.hypot(self.sigma, other.sigma),
            own * self.correlation + others * other.correlation,
            own * self.pooled_correlation + others * other.pooled_correlation,
        )


@dataclass(frozen=True)
class SharedError:
    """What all pixels share. Each row of `gains` and `offsets` is one sigma of one cause, with its sign."""

    white: Array  # (band,); a share of the value, independent between bands, as the white's noise is
    gains: Array  # (cause, band); a share of the value
    offsets: Array  # (cause, band)

    @classmethod
    def zero(cls, bands: int) -> Self:
        return cls(*(np.zeros(shape, np.float32) for shape in (bands, (1, bands), (1, bands))))

    def variance(self, values: Array) -> Array:
        """Return the variance of (..., band) values."""
        relative = self.white**2 + np.sum(self.gains**2, axis=0)
        return np.asarray(values**2 * relative + np.sum(self.offsets**2, axis=0))


@dataclass(frozen=True)
class ErrorParts:
    """The three parts. Their arrays are finite, also where the cube has no value."""

    coarse_band_of: Array  # (band,)
    detector: DetectorError
    local: LocalError
    shared: SharedError

    def detector_sigma(self, pixels: Pixels = ()) -> Array:
        """Return the detector's part in every band, of one row, a box of pixels or the whole cube."""
        sigma = self.detector.level[pixels].take(self.coarse_band_of, axis=-1)
        sigma *= self.detector.shape
        return np.asarray(sigma)

    def local_sigma(self, pixels: Pixels = ()) -> Array:
        return np.asarray(self.local.sigma[pixels].take(self.coarse_band_of, axis=-1))

    def whole_sigma(self, values: Array) -> Array:
        """Return one sigma of the whole error of the cube's values, NaN where they are."""
        sigma = np.empty(values.shape, np.float32)
        for row, own in enumerate(values):
            variance = self.detector_sigma(row) ** 2 + self.local_sigma(row) ** 2
            np.sqrt(variance + self.shared.variance(own), out=sigma[row])
        return sigma

    def select(self, rows: slice, cols: slice, bands: slice | Array) -> ErrorParts:
        kept, coarse_band_of = np.unique(self.coarse_band_of[bands], return_inverse=True)
        local, shared, pairs = self.local, self.shared, np.ix_(kept, kept)
        return ErrorParts(
            coarse_band_of,
            DetectorError(self.detector.level[rows, cols, kept], self.detector.shape[bands]),
            LocalError(
                local.sigma[rows, cols, kept], local.correlation[pairs], local.pooled_correlation[pairs]
            ),
            SharedError(shared.white[bands], shared.gains[:, bands], shared.offsets[:, bands]),
        )

    def averaged(self, weights: Array, wavelengths_nm: Array) -> ErrorParts:
        """Describe the means at `wavelengths_nm` that (band, mean) weights give. Each mean's add up to 1.

        With A the weights between the old and the new coarse bands, the local covariance is A^T C A.
        """
        coarse_band_of = coarse_bands(wavelengths_nm)
        old, new = (coarse_weights(self.coarse_band_of) > 0).T, coarse_weights(coarse_band_of)
        variances = old @ (weights * self.detector.shape[:, None]) ** 2
        shape = np.sqrt(variances.sum(axis=0))
        level = np.sqrt(self.detector.level**2 @ (variances / np.maximum(shape**2, 1e-30) @ new))
        shares = old @ weights @ new
        correlation, pooled = (
            shares.T @ each @ shares for each in (self.local.correlation, self.local.pooled_correlation)
        )
        kept = np.sqrt(correlation.diagonal()).astype(np.float32)
        scale, shared = np.outer(kept, kept), self.shared
        return ErrorParts(
            coarse_band_of,
            DetectorError(level, shape),
            LocalError(self.local.sigma @ shares * kept, correlation / scale, pooled / scale),
            SharedError(
                np.sqrt(shared.white**2 @ weights**2), shared.gains @ weights, shared.offsets @ weights
            ),
        )

    def divided(self, scale: float) -> ErrorParts:
        """Describe the values divided by `scale`."""
        arrays = self.as_arrays()
        scaled = {name: arrays[name] / scale for name in ("detector_shape", "local_sigma", "shared_offsets")}
        return ErrorParts.from_arrays(arrays | scaled)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Tell whether this can describe a cube of that shape."""
        coarse = int(self.coarse_band_of.max()) + 1
        sizes = dict(zip(("row", "col", "band"), shape, strict=True))
        sizes |= {"coarse_band": coarse, "other_coarse_band": coarse}
        sizes |= {"gain": len(self.shared.gains), "offset": len(self.shared.offsets)}
        return all(
            array.shape == tuple(sizes[axis] for axis in AXES[name])
            for name, array in self.as_arrays().items()
        )

    def as_arrays(self) -> dict[str, Array]:
        """Return every array under its name in `AXES`."""
        parts = {"detector": self.detector, "local": self.local, "shared": self.shared}
        return {"coarse_band_of": self.coarse_band_of} | {
            f"{name}_{field}": array for name, part in parts.items() for field, array in vars(part).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], prefix: str = "") -> Self:
        """Undo `as_arrays`, where each name may have been given a prefix."""

        def array(name: str) -> Array:
            stored = np.asarray(arrays[prefix + name], np.float32)
            return stored.ravel() if len(AXES[name]) == 1 else stored  # MATLAB has no single axis

        def part(name: str, kind: Any) -> Any:
            return kind(*(array(f"{name}_{field.name}") for field in fields(kind)))

        return cls(
            array("coarse_band_of").astype(int),
            part("detector", DetectorError),
            part("local", LocalError),
            part("shared", SharedError),
        )
