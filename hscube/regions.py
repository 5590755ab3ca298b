"""Boxes of pixels, and their mean spectra."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from hscube.cube import Array, Cube
from hscube.errors import InputError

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
    """Band by band: the mean, its one-sigma noise, the pixels' standard deviation, and their number."""

    wavelengths_nm: Array
    values: Array
    noise: Array | None
    spread: Array
    pixels: Array


def mean_spectrum(cube: Cube, where: Region | Array) -> MeanSpectrum:
    """Average the unflagged values in a box or under a (row, col) mask. A band with none is NaN."""
    chosen = where.within(cube) if isinstance(where, Region) else where
    layers = [None if layer is None else layer[chosen] for layer in (cube.noise, cube.flags)]
    bands = cube.values.shape[2]
    values = cube.values[chosen].reshape(-1, bands)
    noise, flags = (None if layer is None else layer.reshape(-1, bands) for layer in layers)
    good = np.isfinite(values) if flags is None else np.isfinite(values) & (flags == 0)
    pixels = good.sum(axis=0)

    def average(layer: Array) -> Array:
        return np.asarray(layer.sum(axis=0, where=good, dtype=float) / np.where(pixels, pixels, np.nan))

    mean = average(values)
    spread = np.sqrt(average((values - mean.astype(np.float32)) ** 2))
    if noise is not None:
        noise = average(noise) if cube.is_restored else np.sqrt(average(noise**2) / pixels)
    return MeanSpectrum(cube.bands_nm, mean, noise, spread, pixels)
