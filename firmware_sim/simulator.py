"""The whole simulated rig, with a serial URL and a USB backend for the real drivers."""

import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from firmware_sim.clock import FastClock, RealTimeClock
from firmware_sim.controls import Controls
from firmware_sim.flame import FLAMES, Flame
from firmware_sim.grbl import REFERENCE_SETTINGS, Controller
from firmware_sim.panel import Panel, panel_for
from firmware_sim.protocol_grblsim import url_for
from firmware_sim.review_camera import SimulatedCamera
from firmware_sim.serial_line import SerialLine
from firmware_sim.settings import Cover, Pair, Simulation
from firmware_sim.shafts import Shafts
from firmware_sim.usb_bus import UsbBus
from firmware_sim.view import View
from hscube.cube import Array

DEFAULT_EXTENT_DEG = (8.0, 6.0)  # 30 x 40 pixels at 0.2 degrees


class Simulator:
    def __init__(self, simulation: Simulation, data_dir: Path) -> None:
        self.controls = Controls(data_dir)
        self._memory = self.controls.memory
        self.is_new = not self._memory.time_s  # it has never run, so its prisms are still at zero
        self._memory.has_flaws |= self.is_new
        flawless = replace(simulation, vignetting=0.0, dark_pattern_counts=0.0)
        self._given, self._revision = simulation if self._memory.has_flaws else flawless, -1
        self._held_in_front: Cover | None = None
        self._held_until_s = math.inf
        self._view: View | None = None
        simulation = self.simulation()
        clock_type = RealTimeClock if simulation.realtime else FastClock
        self.clock = clock_type(self._memory, lambda: self.simulation().clock_jump_s)

        steps_per_deg = simulation.steps_per_deg
        self.shafts = Shafts(self._memory, simulation.backlash_deg * steps_per_deg)
        fitted = {22: float(simulation.home_switches), 100: steps_per_deg, 101: steps_per_deg}
        # `Controls.change` passes through JSON, whose keys are text.
        changed = {int(number): value for number, value in simulation.grbl_settings.items()}
        settings = REFERENCE_SETTINGS | fitted | changed
        self.controller = Controller(settings, self.shafts, steps_per_deg, self._finds_switches)
        self.controller.homes_z = simulation.homes_z
        self.serial_line = SerialLine(self.controller, self.clock, self.controls, self.simulation)
        self.serial_url = url_for(self.serial_line)

        flames = [
            Flame(FLAMES[model], self._light, self.clock, self.controls, self.simulation)
            for model in simulation.spectrometers
        ]
        self.sensors = {flame.spec.serial_number: flame.sensor for flame in flames}
        self.usb_backend = UsbBus(flames, self.controls, self.simulation)

    def simulation(self) -> Simulation:
        """Return the settings in force, with whatever `Controls.change` has changed."""
        if self._memory.time_s >= self._held_until_s:
            self.hold_in_front(None)
        if self._revision != self._memory.revision:
            self._revision, self._view = self._memory.revision, None
            changed = self.controls.changed(self._given)
            self._simulation = replace(changed, cover=self._held_in_front or changed.cover)
        return self._simulation

    @property
    def extent_deg(self) -> Pair:
        width, height = self._memory.extent_deg
        return (width, height) if width else DEFAULT_EXTENT_DEG

    def frame_scene(self, extent_deg: Pair) -> None:
        """Stretch the scene over this width and height about the axis."""
        if tuple(extent_deg) != self.extent_deg:
            self._memory.extent_deg[:], self._view = extent_deg, None
        view = self.view()
        view.scene.through(view.beam_deg)  # blurred now, and not during the first exposure

    def move_to_plot(self, name: str) -> None:
        """Carry the scanner to the plot of this name. Without one it stays where it is."""
        if name and (seed := zlib.crc32(name.encode(errors="replace"))) != self._memory.plot_seed:
            self._memory.plot_seed, self._view = seed, None

    @property
    def panel(self) -> Panel:
        return panel_for(self.extent_deg)

    def hold_in_front(self, cover: Cover | None) -> None:
        """Cover the lens, or uncover it with None. Unlike `Controls.change`, this is lost at a restart."""
        self._held_in_front, self._held_until_s, self._revision = cover, math.inf, -1

    def lower_the_hand(self) -> None:
        """Uncover the lens as a person does, a little late."""
        self._held_until_s = self.clock.now() + self.simulation().hand_late_s

    def view(self) -> View:
        simulation = self.simulation()
        self._view = self._view or View(simulation, self.extent_deg, self._memory.plot_seed)
        return self._view

    def camera(self) -> SimulatedCamera:
        return SimulatedCamera(self.view, self._shaft_steps, self.clock)

    def truth(self, directions_deg: ArrayLike, wavelengths_nm: ArrayLike) -> Array:
        """Return the scene's reflectance (..., wavelength) in the directions (..., 2), for judging a scan.

        In every band it is the mean over the patch that the beam sees at 550 nm.
        """
        from scipy.interpolate import make_interp_spline  # slow to load, and no scan needs it

        scene, directions = self.view().scene, np.asarray(directions_deg, float)
        patch_deg = np.full(len(scene.every_band), self.simulation().beam_deg, np.float32)
        spectra = scene.through(patch_deg).reflectance(
            directions[..., :1], directions[..., 1:], scene.every_band
        )
        return np.asarray(make_interp_spline(scene.wavelengths_nm, spectra, k=1, axis=-1)(wavelengths_nm))

    def _finds_switches(self) -> bool:
        return self.simulation().home_switches and not self.controls.fires("failed_homing")

    def _shaft_steps(self, start_s: float, end_s: float) -> Array:
        self.controller.advance(self.clock.now())
        return self.shafts.during(start_s, end_s)

    def _light(self, start_s: float, end_s: float, wavelengths_nm: Array) -> Array:
        view = self.view()
        spectrum = view.in_fibre(self._shaft_steps(start_s, end_s), start_s, end_s)
        return np.asarray(np.interp(wavelengths_nm, view.scene.wavelengths_nm, spectrum))
