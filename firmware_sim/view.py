"""The light that comes back through the prisms: scene, panel, sky and lens together."""

from bisect import bisect_right
from functools import cached_property

import numpy as np

from firmware_sim.beam import beam_widths_deg
from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import panel_for
from firmware_sim.scene import Scene, built_in_scene, load_scene
from firmware_sim.settings import Pair, Simulation
from hscube.cube import Array

# Assumed ranges: the length of a spell of sun or shade, of the change between them, and the shade's light.
SPELL_S, EDGE_S, SHADE_LIGHT = (10.0, 40.0), (2.0, 10.0), (0.5, 0.7)

SHADED_PANEL_LIGHT = 0.2
_VIGNETTING_AT_DEG = 10.0


def shade_colour(wavelengths_nm: Array) -> Array:
    """Return the assumed tint of shade: 8% more at 450 nm and 5% less at 850 nm."""
    return np.asarray((wavelengths_nm / 650) ** -0.2)


class Sky:
    """Alternating spells of sun and shade, with smooth changes. It depends only on the seed and the time."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])
        self._times_s, self._levels = [0.0], list[float]()
        self._start_s = self._rng.uniform(0, 600)  # a scan may begin under any part of a cloud

    def at(self, time_s: float) -> tuple[float, float]:
        """Return the shares of direct sunlight and of light with the colour of shade."""
        time_s += self._start_s
        while self._times_s[-1] <= time_s:
            for span_s in (SPELL_S, EDGE_S, SPELL_S, EDGE_S):
                self._times_s.append(self._times_s[-1] + self._rng.uniform(*span_s))
            self._levels.append(self._rng.uniform(*SHADE_LIGHT))
        index = bisect_right(self._times_s, time_s) - 1
        start_s, end_s = self._times_s[index : index + 2]
        share = (time_s - start_s) / (end_s - start_s)
        edge = share * share * (3 - 2 * share)  # smoothstep
        shaded = (0.0, edge, 1.0, 1 - edge)[index % 4]
        return 1 - shaded, shaded * self._levels[index // 4]

    def during(self, start_s: float, end_s: float) -> tuple[float, float]:
        count = 1 + int((end_s - start_s) / 0.25)
        shares = [self.at(start_s + (end_s - start_s) * (sample + 0.5) / count) for sample in range(count)]
        return sum(sun for sun, _ in shares) / count, sum(shade for _, shade in shares) / count


class View:
    """Light is given relative to a white panel on the axis in full sun."""

    def __init__(self, simulation: Simulation, extent_deg: Pair) -> None:
        self.simulation, self.panel = simulation, panel_for(extent_deg)
        given = simulation.scene
        self.scene = (
            built_in_scene(extent_deg, simulation.scene_seed)
            if given is None
            else Scene(load_scene(given), extent_deg, tiled=False)
        )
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
        """Return the light from these directions under a clear sky, given the beam's width in every band."""
        simulation = self.simulation
        if simulation.cover != "none":
            seen = np.full_like(u_deg, simulation.cover == "white")
        else:
            seen = self.scene.through(widths_deg).reflectance(u_deg, v_deg, bands)
            if simulation.panel != "absent":
                shaded = simulation.panel == "shaded"
                # Lit by the sky alone, it is bluer than cloud shade: assumed to go as 1 / wavelength.
                white = SHADED_PANEL_LIGHT * self._shade_colour[bands] ** 5 if shaded else 1.0
                seen = self.panel.drawn_over(seen, u_deg, v_deg, widths_deg[bands], white)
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
            seen = self.seen(u_deg, v_deg, self.scene.every_band, self.beam_deg)
            self._last_steps, self._last_seen = steps, seen.sum(axis=0) / len(seen)
        return np.asarray(self._last_seen * self.daylight(start_s, end_s))
