"""Wavelength axes, and means over stretches of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hscube import header_fields
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError

WAVELENGTH_LIMITS_NM = (100.0, 20_000.0)
MAX_BANDS = 100_000
MAX_BAND_SPACING_NM = 30.0  # a wider step is a gap in the cube, across which nothing is estimated
LEFT_OUT = ~FlagBits(Flag.SPIKE)  # the flags that keep a value out of a mean
MIN_GOOD_SHARE = 0.8  # with less of a window left, a sloping spectrum would shift its mean


@dataclass(frozen=True)
class BandImage:
    """One band's values, one-sigma noise and flags, each (row, col)."""

    values: Array
    noise: Array | None
    flags: Array

    @property
    def trusted(self) -> Array:
        """The values, NaN wherever a flag is set."""
        return np.where(self.flags == 0, self.values, np.nan)


class _Window(NamedTuple):
    bands: slice
    shares: Array  # of the mean, for each of those bands


def nanometres(wavelengths: Array) -> Array:
    """Return wavelengths in nm. No light that we handle is under 100 nm, so small numbers are micrometres."""
    low, high = WAVELENGTH_LIMITS_NM
    given = np.asarray(wavelengths, dtype=float)
    nm = np.round(given * 1000, 9) if np.all(given <= high / 1000) else given
    if (outside := ~((nm >= low) & (nm <= high))).any():
        raise InputError(f"The wavelength {given[outside][0]:g} is outside {low:g}-{high:g} nm.")
    return nm


def span(wavelengths_nm: Array) -> str:
    """Return the first and last wavelength, for a message."""
    return f"{wavelengths_nm[0]:.5g}-{wavelengths_nm[-1]:.5g} nm"


def band_edges(wavelengths_nm: Array) -> tuple[Array, Array]:
    """Return where each band starts and ends: halfway to its neighbours, but not far into a gap."""
    steps = np.diff(wavelengths_nm) if wavelengths_nm.size > 1 else np.array([MAX_BAND_SPACING_NM])
    reach = np.minimum(np.pad(steps, 1, mode="edge"), MAX_BAND_SPACING_NM)[: wavelengths_nm.size + 1] / 2
    return wavelengths_nm - reach[:-1], wavelengths_nm + reach[1:]


def _overlaps_nm(wavelengths_nm: Array, centre_nm: float, width_nm: float) -> Array:
    starts, ends = band_edges(wavelengths_nm)
    overlaps = np.minimum(ends, centre_nm + width_nm / 2) - np.maximum(starts, centre_nm - width_nm / 2)
    return np.asarray(np.where(overlaps > 1e-9, overlaps, 0))


def covers(wavelengths_nm: Array, centre_nm: float, width_nm: float) -> bool:
    """Tell whether the bands span this window. An end band never stands in for what lies beyond it."""
    inside = wavelengths_nm[0] <= centre_nm <= wavelengths_nm[-1]
    return bool(inside and _overlaps_nm(wavelengths_nm, centre_nm, width_nm).sum() >= 0.9 * width_nm > 0)


def band_mean(cube: Cube, centre_nm: float, width_nm: float) -> BandImage:
    """Return one of `band_means` as an image."""
    mean = band_means(cube, [centre_nm], width_nm)
    return BandImage(
        mean.values[..., 0], None if mean.noise is None else mean.noise[..., 0], all_flags(mean)[..., 0]
    )


def band_means(cube: Cube, centres_nm: Sequence[float], width_nm: float) -> Cube:
    """Average over `width_nm` around each centre, leaving out flagged values.

    A pixel with too few good values gets the mean of them all, and all their flags.
    """
    windows = []
    for centre_nm in centres_nm:
        if not covers(cube.bands_nm, centre_nm, width_nm):
            raise InputError(
                f"The cube ({span(cube.bands_nm)}) does not cover {width_nm:g} nm around {centre_nm:g} nm."
            )
        overlaps = _overlaps_nm(cube.bands_nm, centre_nm, width_nm)
        first, last = np.flatnonzero(overlaps)[[0, -1]]
        windows.append(_Window(slice(first, last + 1), overlaps[first : last + 1] / overlaps.sum()))
    return _window_means(cube, windows, np.array(centres_nm, float))


def all_flags(cube: Cube) -> Array:
    """Return the flags that keep a value out of a mean, with MISSING on any other that is not a number."""
    flags = np.zeros(cube.values.shape, FlagBits) if cube.flags is None else cube.flags & LEFT_OUT
    return np.asarray(flags | ((flags == 0) & ~np.isfinite(cube.values)) * FlagBits(Flag.MISSING))


def pixel_flags(cube: Cube) -> Array:
    """Return `all_flags` of all of each pixel's bands together. A row at a time needs little memory."""
    rows = (cube.select(rows=slice(row, row + 1)) for row in range(len(cube.values)))
    return np.vstack([np.bitwise_or.reduce(all_flags(row), axis=2) for row in rows])


def trusted_values(cube: Cube) -> Array:
    """Return the values, NaN wherever a flag keeps them out of a mean."""
    return np.where(all_flags(cube), np.nan, cube.values)


def panel_pixels(cube: Cube) -> Array:
    if cube.flags is None:
        return np.zeros(cube.values.shape[:2], bool)
    return np.asarray(np.bitwise_or.reduce(cube.flags, axis=2) & Flag.PANEL != 0)


def _window_means(cube: Cube, windows: Sequence[_Window], wavelengths_nm: Array) -> Cube:
    # Where the cube has the parts of its error, the noise of the means comes from those alone.
    plain = cube if cube.error is None else replace(cube, noise=None, error=None)
    means = [
        _weighted_mean(plain.select(bands=bands), shares.astype(np.float32)) for bands, shares in windows
    ]
    values, flags = np.dstack([mean.values for mean in means]), np.dstack([mean.flags for mean in means])
    if cube.error is None:
        noises = [mean.noise for mean in means if mean.noise is not None]
        return Cube(values, wavelengths_nm, np.dstack(noises) if noises else None, flags, cube.attrs)
    weights = np.zeros((cube.values.shape[2], len(windows)), np.float32)
    for column, (bands, shares) in zip(weights.T, windows, strict=True):
        column[bands] = shares
    error = cube.error.averaged(weights, wavelengths_nm)
    return Cube(values, wavelengths_nm, error.whole_sigma(values), flags, cube.attrs, error)


def _weighted_mean(window: Cube, shares: Array) -> BandImage:
    flags = all_flags(window)
    enough = (flags == 0) @ shares >= MIN_GOOD_SHARE
    used = (flags == 0) | ~enough[..., None]
    total = used @ shares
    noise = None
    if window.noise is not None:  # a denoiser's errors are alike in neighbouring bands
        sigma = np.where(used, window.noise, 0)
        noise = (sigma @ shares if window.is_restored else np.sqrt(sigma**2 @ shares**2)) / total
    mean = np.where(used, window.values, 0) @ shares / total
    return BandImage(mean, noise, np.bitwise_or.reduce(flags, axis=2) * ~enough)


def crop_bands(cube: Cube, low_nm: float, high_nm: float) -> Cube:
    """Keep the bands from `low_nm` to `high_nm`, both included."""
    kept = np.flatnonzero((cube.bands_nm >= low_nm) & (cube.bands_nm <= high_nm))
    if not kept.size:
        raise InputError(f"No band lies in {low_nm:g}-{high_nm:g} nm: the cube has {span(cube.bands_nm)}.")
    attrs = header_fields.for_bands(cube.attrs, cube.bands_nm.size, kept.tolist())
    return replace(cube.select(bands=slice(kept[0], kept[-1] + 1)), attrs=attrs)


def bin_bands(cube: Cube, width_nm: float) -> Cube:
    """Average the bands in steps of `width_nm`. Each new band lies at the mean wavelength of its own."""
    if not 0 < width_nm < np.inf:
        raise InputError(f"The bin width must be above 0 nm, and is {width_nm:g}.")
    steps = np.floor(cube.bands_nm / width_nm + 1e-9)
    _, starts, bin_of_band = np.unique(steps, return_index=True, return_inverse=True)
    windows = [
        _Window(slice(start, end), np.full(end - start, 1 / (end - start)))
        for start, end in pairwise([*starts, cube.bands_nm.size])
    ]
    centres_nm = np.array([cube.bands_nm[window.bands].mean() for window in windows])
    attrs = header_fields.for_bins(cube.attrs, bin_of_band.tolist()) | {"bin_width_nm": width_nm}
    return replace(_window_means(cube, windows, centres_nm), attrs=attrs)
