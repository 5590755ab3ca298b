"""A design: a camera, its mask, and a method that reconstructs the cube from its snapshots."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from cassi.aperture import BLOCK, Aperture
from cassi.camera import Camera
from cassi.cubes import MIN_SIDE, pad_to
from cassi.linear import LinearEstimator, estimate_blocks, estimate_frame, isolate_blocks, join_blocks
from hscube.cube import Array
from hscube.errors import InputError


@dataclass(frozen=True)
class Design:
    """Reconstructs with the linear estimator; the paper's and the learned designs replace `_solve`.

    `prior` comes from `cassi.linear.fit_prior`, and `about` says how the design was made.
    """

    camera: Camera
    aperture: Aperture
    prior: Array
    about: dict[str, Any] = field(default_factory=dict)

    def code(self, rows: int, cols: int) -> Array:
        """Return what the masks pass of each voxel: (shot, row, col, band), 0 or 1."""
        return self.aperture.code(self.camera, rows, cols)

    def capture(self, cube: Array, noise_std: float = 0.0, seed: int = 0) -> Array:
        """Return the snapshots (shot, row, col, colour) of a cube, with white Gaussian noise.

        A single disperser widens them. With the per-block layout it gives each block its own columns.
        """
        if cube.ndim != 3 or cube.shape[2] != self.camera.bands:
            raise InputError(
                f"The cube must have shape (row, col, {self.camera.bands}), and has {cube.shape}."
            )
        if self._has_isolated_blocks:
            blocks = isolate_blocks(pad_to(cube, BLOCK, BLOCK), BLOCK)
            snapshots = join_blocks(self.camera.forward(self.code(blocks.shape[1], BLOCK), blocks))
        else:
            snapshots = self.camera.forward(self.code(*cube.shape[:2]), cube)
        return np.asarray(
            snapshots + np.random.default_rng(seed).normal(0, noise_std, snapshots.shape), np.float32
        )

    def reconstruct(self, measured: Array, noise_std: float = 0.0) -> Array:
        """Return the cube (row, col, band) behind snapshots (shot, row, col, colour).

        The snapshots may be in any unit. `noise_std` is one sigma of their noise, in the same unit.
        """
        measured = np.asarray(measured, np.float32)
        self._check(measured, noise_std)
        # The priors were learned on scenes with a peak of 1, whose brightest pixel averages about 0.7.
        white = self.aperture.tile.mean() * self.aperture.shots * self.camera.response.sum()
        brightness = float(np.abs(measured.sum(axis=0) @ np.ones(self.camera.colours)).max() / (0.7 * white))
        scale, level = self._scale_and_noise(max(brightness, 1e-30), noise_std)
        cube = self._solve(measured / np.float32(scale), level)
        cube *= scale
        return cube

    def summary(self) -> str:
        camera, aperture, bands_nm = self.camera, self.aperture, self.camera.wavelengths_nm
        caveat = " (the paper's layout, which cannot be built)" if aperture.per_block else ""
        return (
            f"{aperture.shots} shot(s), {camera.system} disperser, {camera.colours} colour(s), "
            f"{camera.bands} bands from {bands_nm[0]:g} to {bands_nm[-1]:g} nm, "
            f"{aperture.layout} mask{caveat}"
        )

    def linear(self) -> Design:
        """The same mask with the linear estimator."""
        return Design(self.camera, self.aperture, self.prior, {"method": "linear"})

    def control(self) -> Design:
        """The same sensor and shots with no mask and no disperser, and the linear estimator."""
        plain = Camera("dual", self.camera.wavelengths_nm, self.camera.response)
        return Design(
            plain, Aperture(np.ones((self.aperture.shots, 1, 1), np.uint8)), self.prior, {"method": "linear"}
        )

    @cached_property
    def sensing(self) -> Array:
        """Each dual-disperser pixel's matrix over one period of the mask: (row, col, value, band)."""
        return self.camera.pixel_matrices(self.aperture.period(self.camera))

    def _scale_and_noise(self, brightness: float, noise_std: float) -> tuple[float, float]:
        """Return what to divide the snapshots by, and their noise after that."""
        return brightness, noise_std / brightness

    def _solve(self, measured: Array, noise_std: float) -> Array:
        if self._has_isolated_blocks:
            return estimate_blocks(self.prior, self.camera, self.aperture, measured, noise_std)
        if self.camera.system == "single":
            code = self.code(measured.shape[1], measured.shape[2] - self.camera.spread)
            return estimate_frame(self.prior, self.camera, code, measured, noise_std)
        return self._estimator(noise_std)(by_pixel(measured[None]))[0].numpy()

    def _estimator(self, noise_std: float) -> LinearEstimator:
        return LinearEstimator(self.prior, self.sensing, noise_std)

    def _padded(
        self, measured: Array, estimate: Array, row_multiple: int, col_multiple: int
    ) -> tuple[Array, Array]:
        """Pad the estimate by mirroring, and the snapshots with what the camera would see of that."""
        rows, cols, _ = estimate.shape
        if rows % row_multiple == 0 and cols % col_multiple == 0:
            return measured, estimate
        estimate = pad_to(estimate, row_multiple, col_multiple)
        code = self.code(*estimate.shape[:2])
        padded = np.empty((*code.shape[:3], self.camera.colours), np.float32)
        padded[:, :rows, :cols] = measured
        padded[:, rows:] = self.camera.forward(code[:, rows:], estimate[rows:])
        padded[:, :, cols:] = self.camera.forward(code[:, :, cols:], estimate[:, cols:])
        return padded, estimate

    @property
    def _has_isolated_blocks(self) -> bool:
        return self.camera.system == "single" and self.aperture.per_block

    def _check(self, measured: Array, noise_std: float) -> None:
        shots, colours, width = self.aperture.shots, self.camera.colours, self.camera.frame_width(MIN_SIDE)
        if measured.ndim != 4 or measured.shape[::3] != (shots, colours):
            raise InputError(
                f"The snapshots must have shape ({shots}, row, col, {colours}), and have {measured.shape}."
            )
        _, rows, cols, _ = measured.shape
        if rows < MIN_SIDE or cols < width or (self._has_isolated_blocks and (rows % BLOCK or cols % width)):
            need = "a multiple of" if self._has_isolated_blocks else "at least"
            raise InputError(
                f"The snapshots are {rows} x {cols} pixels, and must be {need} {MIN_SIDE} x {width}."
            )
        if not np.isfinite(measured).all():
            raise InputError("The snapshots hold values that are not finite numbers.")
        if not 0 <= noise_std < np.inf:
            raise InputError(f"The noise must be 0 or more, and is {noise_std}.")


def by_pixel(snapshots: Array) -> torch.Tensor:
    """(batch, shot, row, col, colour) -> (batch, row, col, value), in the order of `Design.sensing`."""
    return torch.from_numpy(snapshots).permute(0, 2, 3, 1, 4).flatten(3)
