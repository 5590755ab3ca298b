"""Calibrate misaligned simulated rigs, and judge each result by the simulator's own ray trace.

python -m benchmarks.calibration [SEEDS]
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.bench_rig import BenchRig, temporary_rig
from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import BELOW
from scanner.acquire.calibration.check import check_pointing
from scanner.acquire.calibration.model import Fit, Known, disagreement_deg
from scanner.acquire.calibration.orientation import flipped
from scanner.acquire.calibration.procedure import calibrate
from scanner.acquire.calibration.records import Knowledge
from scanner.acquire.calibration.scale import settle_scale
from scanner.acquire.control import NeedsUser, Unattended
from scanner.config import Camera, Config, Panel, Pointing
from scanner.devices.connect import open_rig
from scanner.geometry.grid import lattice
from scanner.geometry.risley import DESIGN_NM, Risley
from scanner.store.references import PanelPlace

UNCALIBRATED = Config(pointing=Pointing())
NO_PLACE = Config(pointing=Pointing(), panel=Panel())
WITH_CAMERA = Config(pointing=Pointing(), panel=Panel(), camera=Camera(index=0))
ROUGHLY = Fit.guessed(Pointing(), PanelPlace(**BELOW._asdict()))
CASES = {
    "Panel's place given": (UNCALIBRATED, {}),
    "Place not given": (NO_PLACE, {}),
    "Place not given, clouds": (NO_PLACE, {"clouds": True}),
    "Place not given, 9 degree wedges": (NO_PLACE, {"wedge_deg": 9.0}),
    "Place not given, 12 degree wedges": (NO_PLACE, {"wedge_deg": 12.0}),
    "Place not given, a tenth of the light": (NO_PLACE, {"light": 0.1}),
    "Place given, mirrored": (UNCALIBRATED, {"mirrored": True}),
    "Place given, 15 ms more latency": (UNCALIBRATED, {"extra_frame_latency_ms": 15.0}),
    "Place given, on-demand frames": (UNCALIBRATED, {"frame_model": "on-demand"}),
    "No place, camera, mirrored, 11 degrees, 6 ms, clouds": (
        WITH_CAMERA,
        {"mirrored": True, "wedge_deg": 11.0, "extra_frame_latency_ms": 6.0, "clouds": True},
    ),
}


def calibrated(bench: BenchRig, control=None, **knowledge):
    with open_rig(bench.options) as rig:
        return calibrate(rig, bench.options, control or Unattended(), Knowledge(**knowledge))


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


def true_latency_ms(simulation) -> float:
    """Return what the simulator's constants add up to."""
    with temporary_rig(frame_model=simulation.frame_model) as reference:
        return reference.config.pointing.frame_latency_ms + simulation.extra_frame_latency_ms


def _misaligned(seed: int) -> dict:
    """The first four seeds are the corners, where both prisms are fully 3 degrees off."""
    corners = [(3.0, -3.0), (-3.0, 3.0), (3.0, 3.0), (-3.0, -3.0)]
    zero_deg = corners[seed] if seed < 4 else tuple(np.random.default_rng(seed).uniform(-3, 3, 2))
    return {"seed": seed, "scene_seed": seed, "zero_deg": zero_deg}


def accuracy(seeds: int) -> None:
    print("| Rig | Stored | Before, deg | After, deg | Latency error, ms: mean, worst | Rig time, s |")
    print("|---|---|---|---|---|---|")
    for name, (config, settings) in CASES.items():
        rows = []
        for seed in range(seeds):
            with temporary_rig(config, **settings, **_misaligned(seed)) as bench:
                simulation = bench.options.simulation
                try:
                    result = calibrated(bench)
                except NeedsUser as refusal:
                    print(f"{name}, seed {seed}: {refusal}", file=sys.stderr)
                    continue
            errors_deg = [worst_error_deg(each, simulation) for each in (config.pointing, result.pointing)]
            late_ms = result.pointing.frame_latency_ms - true_latency_ms(simulation)
            rows.append((*errors_deg, late_ms, result.duration_s))
        before, after, late_ms, seconds = np.reshape(rows or [np.nan] * 4, (-1, 4)).T
        print(
            f"| {name} | {len(rows)} of {seeds} | {before.max():.2f} | {after.max():.4f} "
            f"| {late_ms.mean():+.2f}, {np.abs(late_ms).max():.2f} "
            f"| {seconds.min():.0f}-{seconds.max():.0f} |",
            flush=True,
        )


def camera(seeds: int) -> None:
    slips_deg = (0.0, 0.3, 1.0, 3.0)
    answers, seconds = {slip: [] for slip in slips_deg}, []
    for seed in range(seeds):
        mounting = {"camera_roll_deg": 2.0 - seed, "camera_offset_deg": (0.4, -0.3), **_misaligned(seed)}
        with temporary_rig(WITH_CAMERA, clouds=True, **mounting) as bench:
            calibrated(bench)
            for slip in slips_deg:
                zero_deg = np.add(mounting["zero_deg"], np.roll([slip, 0], seed)).tolist()
                bench.controls.change(zero_deg=zero_deg, scene_seed=100 + seed)
                with open_rig(bench.options) as rig:
                    started_s = rig.clock.now()
                    answers[slip].append(check_pointing(rig, bench.options).passed)
                    seconds.append(rig.clock.now() - started_s)
    print(f"\nThe camera's check on another plot, in up to {max(seconds):.1f} s:\n")
    print("| One prism slipped by, deg | True error, deg | Passed | Failed | Could not tell |")
    print("|---|---|---|---|---|")
    for slip, found in answers.items():
        error_deg = disagreement_deg(Pointing(), Pointing(zero_deg=(slip, 0))).max()
        print(f"| {slip:g} | {error_deg:.3f} |", *(f"{found.count(each)} |" for each in (True, False, None)))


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


def settled(angles_deg, panel: Panel, keep=False):
    return settle_scale(ROUGHLY.refitted(angles_deg, Known()), angles_deg, panel, 10.0, keep)


def limits() -> None:
    """Show what the edges can and cannot tell."""

    def row(name, fit, angles_deg, wedge_deg=10.0):
        error_deg = disagreement_deg(fit.pointing, Pointing(wedge_deg=wedge_deg)).max()
        print(f"| {name} | {fit.misses_deg(angles_deg).std():.4f} | {error_deg:.3f} |")

    print("\n| Computed edge points | Misfit, deg rms | Worst pointing error, deg |\n|---|---|---|")
    exact, unequal = edge_points(), edge_points(excess_deg=0.01)
    row("The mirror image", flipped(ROUGHLY), exact)
    row("A wedge held 1% wrong", ROUGHLY.refitted(exact, Known(wedge_deg=10.1)), exact)
    row("Wedges 0.01 degrees apart, fitted as equal", ROUGHLY.refitted(unequal, Known()), unequal)
    blunt, stated = {"excess_deg": 0.01, "noise_deg": 0.003}, Panel(**BELOW._asdict())
    for name, rig, panel in [
        ("Wedges 0.01 degrees apart, as calibrated", {"excess_deg": 0.01}, Panel()),
        ("The same, edges 0.003 degrees noisy, config's wedge right", blunt, Panel()),
        ("The same, config's wedge 2% wrong", blunt | {"wedge_deg": 10.2}, Panel()),
        ("The same, with the panel's exact place", blunt | {"wedge_deg": 10.2}, stated),
        ("A panel 1 degree off level", {"turn_deg": 1.0}, Panel()),
        ("A flat board, seen in perspective", {"flat": True}, Panel()),
    ]:
        angles_deg = edge_points(**rig)
        row(name, settled(angles_deg, panel).fit, angles_deg, rig.get("wedge_deg", 10.0))


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 5
    accuracy(seeds)
    camera(seeds)
    limits()
