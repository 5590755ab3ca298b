"""The light that comes back through the prisms: scene, panel, sky and lens together."""

from functools import cached_property

import numpy as np

from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import panel_for
from firmware_sim.scene import Scene, built_in_scene, load_scene
from firmware_sim.settings import Pair, Simulation
from firmware_sim.sky import Sky, shade_colour
from hscube.cube import Array

SHADED_PANEL_LIGHT = 0.2
_VIGNETTING_AT_DEG = 10.0


class View:
    """Light is given relative to a white panel on the axis in full sun."""

    def __init__(self, simulation: Simulation, extent_deg: Pair) -> None:
        self.simulation, self.panel = simulation, panel_for(extent_deg)
        given = simulation.scene
        cube = built_in_scene(extent_deg, simulation.scene_seed) if given is None else load_scene(given)
        self.scene = Scene(cube, extent_deg, tiled=given is None)
        self._sky = Sky(simulation.seed)
        self._shade_colour = shade_colour(self.scene.wavelengths_nm).astype(np.float32)
        self._last_steps, self._last_seen = b"", np.zeros(0)

    @cached_property
    def index(self) -> Array:
        """The glass's refractive index at each of the scene's wavelengths."""
        return bk7_index(self.scene.wavelengths_nm).astype(np.float32)

    def prism_angles_deg(self, shaft_steps: Array) -> Array:
        sense = -1 if self.simulation.mirrored else 1
        return np.asarray(shaft_steps * (sense / self.simulation.steps_per_deg) + self.simulation.zero_deg)

    def seen(self, u_deg: Array, v_deg: Array, bands: Array) -> Array:
        """Return the light from these directions under a clear sky."""
        simulation = self.simulation
        if simulation.cover != "none":
            seen = np.full_like(u_deg, simulation.cover == "white")
        else:
            seen = self.scene.reflectance(u_deg, v_deg, bands)
            if simulation.panel != "absent":
                shaded = simulation.panel == "shaded"
                white = SHADED_PANEL_LIGHT * self._shade_colour[bands] ** 5 if shaded else 1.0
                seen = self.panel.drawn_over(seen, u_deg, v_deg, white)
        if simulation.vignetting:
            seen *= (1 - simulation.vignetting) ** ((u_deg**2 + v_deg**2) / _VIGNETTING_AT_DEG**2)
        return seen

    def daylight(self, start_s: float, end_s: float) -> Array:
        """Return the mean light between two times, at each of the scene's wavelengths."""
        sun, shade = self._sky.during(start_s, end_s) if self.simulation.clouds else (1.0, 0.0)
        return self.simulation.light * sun + self.simulation.light * shade * self._shade_colour

    def in_fibre(self, shaft_steps: Array, start_s: float, end_s: float) -> Array:
        """Return the mean spectrum of an exposure during which the shafts passed through these steps."""
        if (steps := shaft_steps.tobytes()) != self._last_steps:
            u_deg, v_deg = trace(self.prism_angles_deg(shaft_steps), self.simulation.wedge_deg, self.index)
            seen = self.seen(u_deg, v_deg, self.scene.every_band)
            self._last_steps, self._last_seen = steps, seen.sum(axis=0) / len(seen)
        return np.asarray(self._last_seen * self.daylight(start_s, end_s))
