"""The light that comes back through the prisms: scene, panel, sky and lens together."""

import math
from functools import cached_property

import numpy as np

from firmware_sim.beam import beam_widths_deg
from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import panel_for
from firmware_sim.scene import built_in_scene, given_scene
from firmware_sim.settings import Pair, Shadow, Simulation
from firmware_sim.sky import Sky, light_under, light_under_band, shade_colour
from firmware_sim.wind import Wind
from hscube.cube import Array

SHADED_PANEL_LIGHT = 0.2
_VIGNETTING_AT_DEG = 10.0
_MOMENT_S, _MOST_MOMENTS = 0.03, 16  # the wind moves a leaf little in one such moment of an exposure


def lens_gain(vignetting: float, u_deg: Array, v_deg: Array) -> Array:
    return np.asarray((1 - vignetting) ** ((u_deg**2 + v_deg**2) / _VIGNETTING_AT_DEG**2))


class View:
    """Light is given relative to a white panel on the axis in full sun."""

    def __init__(self, simulation: Simulation, extent_deg: Pair, plot_seed: int) -> None:
        self.simulation, self.panel = simulation, panel_for(extent_deg)
        given = simulation.scene
        seed = simulation.scene_seed + (0 if simulation.hold_still else plot_seed)
        self.scene = built_in_scene(extent_deg, seed) if given is None else given_scene(given, extent_deg)
        self._field_deg = float(np.hypot(*extent_deg))
        self._shadows = [
            Shadow(*each) for each in simulation.shadows
        ]  # `Controls.change` makes lists of them
        self._wind = Wind(simulation.seed, simulation.sway_deg) if simulation.wind else None
        self.beam_deg = beam_widths_deg(simulation.beam_deg, self.scene.wavelengths_nm).astype(np.float32)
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

    def seen(self, u_deg: Array, v_deg: Array, bands: Array, widths_deg: Array) -> Array:
        """Return the light from these directions on a still, clear day, given each band's beam width."""
        crop = self.scene.through(widths_deg).reflectance(u_deg, v_deg, bands)
        return self._with_panel_and_lens(crop, 1.0, u_deg, v_deg, bands, widths_deg)

    def _with_panel_and_lens(
        self, crop: Array, panel_light: float, u_deg: Array, v_deg: Array, bands: Array, widths_deg: Array
    ) -> Array:
        simulation, seen = self.simulation, crop
        white: Array | float = simulation.panel_reflectance * panel_light
        if simulation.cover != "none":
            seen = np.full_like(u_deg, simulation.panel_reflectance * (simulation.cover == "white"))
        elif simulation.panel != "absent":
            if simulation.panel == "shaded":
                # Lit by the sky alone, it is bluer than cloud shade: assumed to go as 1 / wavelength.
                white = white * SHADED_PANEL_LIGHT * self._shade_colour[bands] ** 5
            seen = self.panel.drawn_over(crop, u_deg, v_deg, widths_deg[bands], white)
        return np.asarray(seen * lens_gain(simulation.vignetting, u_deg, v_deg))

    def _passing(self, over: str, time_s: float) -> list[Shadow]:
        return [
            each for each in self._shadows if each.over == over and 0 < time_s - each.start_s < each.seconds
        ]

    def _light_left(self, over: str, time_s: float) -> float:
        return math.prod(light_under(each, time_s) for each in self._passing(over, time_s))

    def daylight(self, start_s: float, end_s: float) -> Array:
        """Return the mean light between two times, at each of the scene's wavelengths."""
        sun, shade = self._sky.during(start_s, end_s) if self.simulation.clouds else (1.0, 0.0)
        light = self.simulation.light * self._light_left("all", (start_s + end_s) / 2)
        return light * sun + light * shade * self._shade_colour

    def in_fibre(self, shaft_steps: Array, start_s: float, end_s: float) -> Array:
        """Return the mean spectrum of an exposure during which the shafts passed through these steps."""
        if (steps := shaft_steps.tobytes()) != self._last_steps or self._wind or self._shadows:
            u_deg, v_deg = trace(self.prism_angles_deg(shaft_steps), self.simulation.wedge_deg, self.index)
            bands, panel_light = self.scene.every_band, self._light_left("panel", (start_s + end_s) / 2)
            crop = self._crop(u_deg, v_deg, start_s, end_s)
            seen = self._with_panel_and_lens(crop, panel_light, u_deg, v_deg, bands, self.beam_deg)
            self._last_steps, self._last_seen = steps, seen.sum(axis=0) / len(seen)
        return np.asarray(self._last_seen * self.daylight(start_s, end_s))

    def _crop(self, u_deg: Array, v_deg: Array, start_s: float, end_s: float) -> Array:
        """Return the crop's light along (sample, band) directions, swaying and under the plot's shadows."""
        picture, middle_s, samples = self.scene.through(self.beam_deg), (start_s + end_s) / 2, len(u_deg)
        if self._wind:
            moments = min(1 + int((end_s - start_s) / samples / _MOMENT_S), _MOST_MOMENTS)
            times_s = start_s + (end_s - start_s) * (np.arange(samples * moments) + 0.5) / (samples * moments)
            # A leaf is far larger than the spread of the colours, so it moves alike in every band.
            places_deg = (u_deg[:, 0] + 1j * v_deg[:, 0]).repeat(moments)
            sway_deg = self._wind.displacement_deg(places_deg, times_s).reshape(samples, moments, 1)
            swayed_deg = u_deg[:, None] + sway_deg.real, v_deg[:, None] + sway_deg.imag
            crop = picture.reflectance(*swayed_deg, self.scene.every_band).mean(axis=1)
        else:
            crop = picture.reflectance(u_deg, v_deg, self.scene.every_band)
        for shadow in self._passing("plot", middle_s):
            crop *= light_under_band(shadow, middle_s, u_deg + 1j * v_deg, self._field_deg)
        return np.asarray(crop)
