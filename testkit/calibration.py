"""Calibrate a simulated rig, and judge the result by the simulator's own ray trace."""

from dataclasses import replace

import numpy as np

from firmware_sim.beam import beam_widths_deg
from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import BELOW
from scanner.acquire.calibration import calibrate, check_pointing
from scanner.acquire.calibration.fit import Fit, Known
from scanner.acquire.calibration.wedge import settle_scale
from scanner.devices import open_rig
from scanner.geometry import DESIGN_NM, Risley, beam_width_deg, lattice
from scanner.models import CalibrationHints, CameraConfig, Config, PanelConfig, Pointing, Unattended
from scanner.store import PanelPlace
from testkit.rig import BenchRig, temporary_rig

UNCALIBRATED = Config(pointing=Pointing())
NO_PLACE = Config(pointing=Pointing(), panel=PanelConfig())
WITH_CAMERA = Config(pointing=Pointing(), panel=PanelConfig(), camera=CameraConfig(index=0))
ROUGHLY = Fit.guessed(Pointing(), PanelPlace(**BELOW._asdict()))


def calibrated(bench: BenchRig, control=None, **knowledge):
    with open_rig(bench.options) as rig:
        return calibrate(rig, bench.options, control or Unattended(), CalibrationHints(**knowledge))


def checked(bench: BenchRig):
    with open_rig(bench.options) as rig:
        return check_pointing(rig, bench.options)


def worst_error_deg(pointing: Pointing, simulation) -> float:
    """Return the beam's largest miss, over the whole usable field and both solutions."""
    risley = Risley(pointing)
    aims = np.tile(lattice(risley.usable_reach_deg / 20.01, risley.usable_reach_deg), (2, 1))
    motors_deg = risley.angles(aims, np.repeat([1, -1], len(aims) // 2))
    true_deg = motors_deg * (-1 if simulation.mirrored else 1) + simulation.zero_deg
    seen = np.hstack(trace(true_deg, simulation.wedge_deg, bk7_index(np.array([DESIGN_NM]))))
    return float(np.linalg.norm(seen - aims, axis=1).max())


def worst_beam_error_deg(pointing: Pointing, simulation) -> float:
    """Return the largest error of the beam's width, from 400 to 1000 nm."""
    wavelengths_nm = np.arange(400.0, 1001.0, 10.0)
    true_deg = beam_widths_deg(simulation.beam_deg, wavelengths_nm)
    return float(np.abs(beam_width_deg(pointing, wavelengths_nm) - true_deg).max())


def true_latency_ms(simulation) -> float:
    """Return what the simulator's constants add up to."""
    with temporary_rig(frame_model=simulation.frame_model) as reference:
        return reference.config.pointing.frame_latency_ms + simulation.extra_frame_latency_ms


def edge_points(turn_deg=0.0, excess_deg=0.0, noise_deg=0.0, wedge_deg=10.0, flat=False, seed=0):
    """Return computed motor angles on the simulated panel's edges, for what the simulator cannot do."""
    around = np.exp(2j * np.pi * (np.arange(36) + 0.5) / 36)
    around /= np.maximum(np.abs(around.real), np.abs(around.imag))
    outline = (np.column_stack([around.real, around.imag]) * BELOW.size_deg / 2 + BELOW.centre_deg) @ [1, 1j]
    outline *= np.exp(1j * np.radians(turn_deg))
    if flat:  # a real board is a rectangle in tangents, not in angles
        outline *= np.arctan(np.radians(np.abs(outline))) / np.radians(np.abs(outline))
    aims = np.tile(np.column_stack([outline.real, outline.imag]), (2, 1))
    aims += np.random.default_rng(seed).normal(0, noise_deg, aims.shape)
    rig = replace(ROUGHLY, pointing=Pointing(wedge_deg=wedge_deg), excess_deg=excess_deg)
    risley, branches = Risley(rig.pointing), np.repeat([1, -1], len(outline))
    return risley.angles(2 * aims - rig.seen_deg(risley.angles(aims, branches)), branches)


def settled(angles_deg, panel: PanelConfig, keep=False):
    return settle_scale(ROUGHLY.refitted(angles_deg, Known()), angles_deg, panel, 10.0, keep)
