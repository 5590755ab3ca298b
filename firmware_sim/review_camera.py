"""An RGB review camera: a pinhole that looks through the same prisms as the fibre."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from firmware_sim.clock import FastClock
from firmware_sim.optics import Vector, trace
from firmware_sim.view import View
from hscube.cube import Array

ROWS, COLS, FRAME_S = 240, 320, 1 / 30
_COLOURS_NM = (610.0, 540.0, 460.0)
# Assumed: level = 255 (0.85 light)^(1 / 2.2), with noise of 1.5 levels rms.
_WHITE_LEVEL, _NOISE_LEVELS, _GAMMA = 0.85, 1.5, 2.2
_RAYS_PER_SIDE = 2  # 2 x 2 rays in each pixel, so that edges are not jagged


class SimulatedCamera:
    field_deg = 12.0

    def __init__(
        self, view: Callable[[], View], shaft_steps: Callable[[float, float], Array], clock: FastClock
    ) -> None:
        self._view, self._shaft_steps, self._clock = view, shaft_steps, clock
        self._rng = np.random.default_rng([view().simulation.seed, 2])

    def capture(self) -> Array:
        self._clock.sleep(FRAME_S)
        view, now_s = self._view(), self._clock.now()
        simulation = view.simulation
        ray = _pixel_rays(self.field_deg, simulation.camera_roll_deg, *simulation.camera_offset_deg)
        angles_deg = view.prism_angles_deg(self._shaft_steps(now_s, now_s))
        daylight = view.daylight(now_s - FRAME_S, now_s)
        sharp = np.zeros_like(view.beam_deg)  # the beam's width is the fibre's, and the camera has none
        bands: Array = np.searchsorted(view.scene.wavelengths_nm, _COLOURS_NM)
        colours = [
            view.seen(*trace(angles_deg, simulation.wedge_deg, view.index[band], ray), band, sharp)
            * daylight[band]
            for band in bands
        ]
        light = np.reshape(colours, (3, _RAYS_PER_SIDE**2, ROWS, COLS)).mean(axis=1)
        levels = 255 * (_WHITE_LEVEL * np.moveaxis(light, 0, -1)) ** (1 / _GAMMA)
        return np.asarray(np.rint(self._rng.normal(levels, _NOISE_LEVELS)).clip(0, 255), np.uint8)

    def close(self) -> None:
        """There is nothing to close."""


@lru_cache(maxsize=1)
def _pixel_rays(field_deg: float, roll_deg: float, *offset_deg: float) -> Vector:
    """Return the unit rays that leave the pinhole, flattened from (ray within its pixel, row, col)."""
    ray_row, ray_col, row, col = np.indices((_RAYS_PER_SIDE, _RAYS_PER_SIDE, ROWS, COLS), sparse=True)
    down = row + (ray_row + 0.5) / _RAYS_PER_SIDE - ROWS / 2
    across = col + (ray_col + 0.5) / _RAYS_PER_SIDE - COLS / 2
    slope = (across - 1j * down).ravel() * np.tan(np.radians(field_deg / 2)) / (COLS / 2)  # (x + iy) / z
    slope = slope * np.exp(1j * np.radians(roll_deg)) + complex(*np.tan(np.radians(offset_deg)))
    forward = (1 + np.abs(slope) ** 2).astype(np.float32) ** -0.5
    return slope.real.astype(np.float32) * forward, slope.imag.astype(np.float32) * forward, forward
