"""The camera's optics and sensor: full-frame measurement operators and their adjoints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from hscube.cube import Array
from hscube.errors import InputError
from hscube.spectra.files import read_curves

System = Literal["dual", "single"]
VISIBLE_NM: Array = np.arange(400.0, 701.0, 10.0)
MAX_BANDS, MAX_COLOURS, MAX_STEP = 64, 8, 8


@dataclass(frozen=True)
class Camera:
    """Everything but the mask. Light is dispersed to the right, `step` columns a band.

    dual:   g[k, r, c, v] = sum_l response[v, l] mask[k, r, c + step l] f[r, c, l]
    single: g[k, r, c, v] = sum_l response[v, l] mask[k, r, c - step l] f[r, c - step l, l]
    """

    system: System
    wavelengths_nm: Array
    response: Array  # (colour, band)
    step: int = 1

    def __post_init__(self) -> None:
        if not 2 <= self.bands <= MAX_BANDS or not np.all(np.diff(self.wavelengths_nm) > 0):
            raise InputError(f"A camera needs 2 to {MAX_BANDS} rising wavelengths, and got {self.bands}.")
        if not 1 <= self.step <= MAX_STEP:
            raise InputError(f"The dispersion must be 1 to {MAX_STEP} pixels a band, and is {self.step}.")
        if self.system not in ("dual", "single") or self.response.shape[1:] != (self.bands,):
            raise InputError("A camera is dual or single, with a response of shape (colour, band).")

    @property
    def colours(self) -> int:
        return len(self.response)

    @property
    def bands(self) -> int:
        return len(self.wavelengths_nm)

    @property
    def spread(self) -> int:
        """How many columns the disperser puts between the first band and the last."""
        return self.step * (self.bands - 1)

    def mask_width(self, cols: int) -> int:
        return cols + self.spread if self.system == "dual" else cols

    def frame_width(self, cols: int) -> int:
        return cols if self.system == "dual" else cols + self.spread

    def code(self, mask: Array, cols: int) -> Array:
        """Return what a binary or grey mask (..., row, col) passes of each voxel: (..., row, col, band)."""
        if mask.shape[-1] != self.mask_width(cols):
            raise InputError(
                f"The mask has {mask.shape[-1]} columns, but a {self.system}-disperser camera needs "
                f"{self.mask_width(cols)} for a scene of {cols} columns and {self.bands} bands."
            )
        if self.system == "single":
            return np.broadcast_to(mask[..., None], (*mask.shape, self.bands))
        return sliding_window_view(mask, self.spread + 1, axis=-1)[..., :: self.step]

    def forward(self, code: Array, cube: Array) -> Array:
        """Return the snapshots (shot, row, col, colour) of a cube (row, col, band), or of a batch of them."""
        passed = code * cube[..., None, :, :, :]
        if self.system == "single":
            cols = cube.shape[-2]
            shifted = np.zeros((*passed.shape[:-2], self.frame_width(cols), self.bands), passed.dtype)
            self._sheared(shifted)[...] = passed
            passed = shifted
        return np.asarray(passed @ self.response.T)

    def adjoint(self, code: Array, snapshots: Array) -> Array:
        """Apply the transpose of `forward`."""
        spread_out = snapshots @ self.response
        if self.system == "single":
            spread_out = self._sheared(spread_out)
        return np.asarray((code * spread_out).sum(axis=-4))

    def pixel_matrices(self, code: Array) -> Array:
        """Return each dual-disperser pixel's own matrix: (row, col, shot and colour, band)."""
        matrices = np.einsum("krcl,vl->rckvl", code, self.response)
        return np.asarray(matrices.reshape(*code.shape[1:3], -1, self.bands))

    def _sheared(self, detector: Array) -> Array:
        """View (..., detector col, band) at the places where the scene's (col, band) land."""
        *outer, col_stride, band_stride = detector.strides
        shape = (*detector.shape[:-2], detector.shape[-2] - self.spread, self.bands)
        strides = (*outer, col_stride, band_stride + self.step * col_stride)
        return as_strided(detector, shape, strides)


def sensor_response(sensor: str, wavelengths_nm: Array) -> Array:
    """Return the (colour, band) response of "mono", "rgb", or a CSV table of nm and one column a colour."""
    if sensor == "mono":
        return np.ones((1, len(wavelengths_nm)), np.float32)
    if sensor == "rgb":  # assumed: three stacked Gaussian layers that together absorb all the light
        layers = np.exp(-0.5 * ((wavelengths_nm - np.c_[[610, 540, 460]]) / np.c_[[60, 55, 50]]) ** 2)
        return np.asarray(layers / layers.sum(axis=0), np.float32)
    if not Path(sensor).is_file():
        raise InputError(f"The response must be mono, rgb or a table file, but {sensor} is not a file.")
    columns = read_curves(Path(sensor), keep_empty=True)
    curves = [column.spectrum for column in columns]
    if len({tuple(curve.wavelengths_nm) for curve in curves}) > 1:
        short = min(columns, key=lambda column: len(column.spectrum.values))
        raise InputError(
            f"{sensor} has an empty cell under `{short.name}`. "
            "Every colour needs a number in every row: 0 where it is blind."
        )
    # Nothing is known beyond the table's ends, so the sensor is taken to be blind there.
    response = np.array([np.interp(wavelengths_nm, *curve, 0, 0) for curve in curves])
    if len(response) > MAX_COLOURS:
        raise InputError(f"{sensor} holds {len(response)} curves, and the limit is {MAX_COLOURS}.")
    if (response.max(axis=1) <= 0).any():
        raise InputError(
            f"A curve in {sensor} is zero from {wavelengths_nm[0]:g} to {wavelengths_nm[-1]:g} nm."
        )
    return np.asarray(response / response.max(), np.float32)
