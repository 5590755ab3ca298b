"""An RGB review camera: a pinhole that looks through the same prisms as the fibre."""

from collections.abc import Callable

import numpy as np

from firmware_sim.clock import FastClock
from firmware_sim.optics import trace
from firmware_sim.view import View
from hscube.cube import Array

ROWS, COLS, FRAME_S = 240, 320, 1 / 30
_COLOURS_NM = (610.0, 540.0, 460.0)
_WHITE_LEVEL, _NOISE_LEVELS, _GAMMA = 0.85, 1.5, 2.2
_RAYS_PER_SIDE = 2  # of a pixel, so that an edge shades the pixel it crosses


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
        rows, cols = ROWS * _RAYS_PER_SIDE, COLS * _RAYS_PER_SIDE
        down, across = np.indices((rows, cols)).reshape(2, -1) - np.array([[rows - 1], [cols - 1]]) / 2
        slope = (across - 1j * down) * np.tan(np.radians(self.field_deg / 2)) / (cols / 2)
        slope = slope * np.exp(1j * np.radians(simulation.camera_roll_deg))
        slope += complex(*np.tan(np.radians(simulation.camera_offset_deg)))
        forward = (1 + np.abs(slope) ** 2).astype(np.float32) ** -0.5
        ray = slope.real.astype(np.float32) * forward, slope.imag.astype(np.float32) * forward, forward
        angles_deg = view.prism_angles_deg(self._shaft_steps(now_s, now_s))
        daylight = view.daylight(now_s - FRAME_S, now_s)
        colours = [
            view.seen(*trace(angles_deg, simulation.wedge_deg, view.index[band], ray), band) * daylight[band]
            for band in np.searchsorted(view.scene.wavelengths_nm, _COLOURS_NM)
        ]
        light = np.reshape(colours, (3, ROWS, _RAYS_PER_SIDE, COLS, _RAYS_PER_SIDE)).mean(axis=(2, 4))
        levels = 255 * (_WHITE_LEVEL * np.moveaxis(light, 0, -1)) ** (1 / _GAMMA)
        return np.asarray(np.rint(self._rng.normal(levels, _NOISE_LEVELS)).clip(0, 255), np.uint8)

    def close(self) -> None:
        """It holds nothing open."""
