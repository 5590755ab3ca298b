"""Boxes of pixels, and their mean spectra."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from hscube.bands import LEFT_OUT
from hscube.cube import Array, Cube, FlagBits
from hscube.errors import InputError
from hscube.uncertainty import parts_of, variance_of_mean

_REGION = re.compile(r"(?:(.*)=)?(\d{1,9})(?:-(\d{1,9}))?, *(\d{1,9})(?:-(\d{1,9}))?")


@dataclass(frozen=True)
class Region:
    """Rows `top` to `bottom` and columns `left` to `right`, counted from 0, both ends included."""

    top: int
    bottom: int
    left: int
    right: int
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `[NAME=]ROWS,COLS`, where each is one number or FIRST-LAST."""
        found = _REGION.fullmatch(text.strip())
        if not found:
            raise InputError(
                f"Cannot read the region `{text}`. Give rows, then columns: 5,7 or north=0-9,0-39."
            )
        name, top, bottom, left, right = found.groups()
        return cls(int(top), int(bottom or top), int(left), int(right or left), name or "")

    @classmethod
    def whole(cls, cube: Cube) -> Self:
        return cls(0, cube.values.shape[0] - 1, 0, cube.values.shape[1] - 1, "all")

    def __str__(self) -> str:
        return f"rows {self.top}-{self.bottom}, columns {self.left}-{self.right}"

    def within(self, cube: Cube) -> tuple[slice, slice]:
        """Return the slices of rows and columns, refusing a box that leaves the cube."""
        rows, cols, _ = cube.values.shape
        if not (0 <= self.top <= self.bottom < rows and 0 <= self.left <= self.right < cols):
            raise InputError(f"The region ({self}) must lie within {self.whole(cube)}, first to last.")
        return slice(self.top, self.bottom + 1), slice(self.left, self.right + 1)


@dataclass(frozen=True)
class MeanSpectrum:
    """Band by band: the mean, one sigma of its error, the pixels' standard deviation, and their number."""

    wavelengths_nm: Array
    values: Array
    noise: Array | None
    spread: Array
    pixels: Array


def mean_spectrum(cube: Cube, where: Region | Array) -> MeanSpectrum:
    """Average the unflagged values in a box or under a (row, col) mask. A band with none is NaN."""
    if isinstance(where, Region):
        rows, cols = where.within(cube)
        lines: list[tuple[int, slice | Array]] = [(row, cols) for row in range(rows.start, rows.stop)]
    else:
        lines = [(row, mask) for row, mask in enumerate(where) if mask.any()]
    parts, totals = parts_of(cube), np.zeros((6, cube.bands_nm.size))
    # Squares are taken about a typical spectrum, or float32 would lose the spread beside the mean.
    origin = np.nan_to_num(cube.values[lines[0]][0], posinf=0, neginf=0) if lines else np.float32(0)
    is_one_pixel = len(lines) == 1 and len(cube.values[lines[0]]) == 1
    left_out = ~FlagBits(0) if is_one_pixel else LEFT_OUT  # a spike is only of use in a mean
    for line in lines:  # a line at a time stays in the processor's cache
        offsets = cube.values[line] - origin
        noise = np.zeros_like(offsets) if cube.noise is None else cube.noise[line]
        good = np.isfinite(offsets) & (True if cube.flags is None else cube.flags[line] & left_out == 0)
        totals += _sums(good, offsets, noise, parts.detector_sigma(line), parts.local_sigma(line))
    pixels = totals[0].astype(int)
    count = np.where(pixels, pixels, np.nan)
    offset, square, whole, detector, local = totals[1:] / count
    values, spread = origin + offset, np.sqrt(np.maximum(square - offset**2, 0))
    pooled = local * parts.local.pooled_correlation.diagonal()[parts.coarse_band_of]
    of_mean = variance_of_mean(count, detector, local, pooled, parts.shared.variance(values))
    # The parts say how far the error falls. `noise` gives its size, since it is finer than coarse bands.
    of_pixel = detector + local + parts.shared.variance(np.hypot(values, spread))
    noise = np.sqrt(whole * of_mean / np.maximum(of_pixel, 1e-30))
    return MeanSpectrum(cube.bands_nm, values, None if cube.noise is None else noise, spread, pixels)


def _sums(good: Array, values: Array, *sigmas: Array) -> Array:
    """Sum ones, values, and the squares of values and sigmas over the good (pixel, band) entries."""
    layers = [values, *sigmas] if good.all() else [np.where(good, each, 0) for each in (values, *sigmas)]
    ones = np.ones(len(values), np.float32)
    return np.array([ones @ good, ones @ layers[0], *(np.einsum("pb,pb->b", each, each) for each in layers)])
