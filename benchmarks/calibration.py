"""Calibrate misaligned simulated rigs, and judge each result by the simulator's own ray trace.

python -m benchmarks.calibration [SEEDS]
"""

import sys

import numpy as np

from firmware_sim.panel import BELOW
from scanner.acquire.calibration import check_pointing
from scanner.acquire.calibration.fit import Known, disagreement_deg
from scanner.acquire.calibration.orientation import flipped
from scanner.devices import open_rig
from scanner.geometry import DESIGN_NM, beam_width_deg
from scanner.models import (
    NeedsUser,
    PanelConfig,
    Pointing,
)
from testkit.calibration import (
    NO_PLACE,
    ROUGHLY,
    UNCALIBRATED,
    WITH_CAMERA,
    calibrated,
    edge_points,
    settled,
    true_latency_ms,
    worst_beam_error_deg,
    worst_error_deg,
)
from testkit.rig import temporary_rig

CASES = {
    "Panel's place given": (UNCALIBRATED, {}),
    "Place not given": (NO_PLACE, {}),
    "Place not given, clouds": (NO_PLACE, {"clouds": True}),
    "Place not given, 9 degree wedges": (NO_PLACE, {"wedge_deg": 9.0}),
    "Place not given, 12 degree wedges": (NO_PLACE, {"wedge_deg": 12.0}),
    **{
        f"Place not given, a {beam_deg:g} degree beam, config's wedge 2% wrong": (
            NO_PLACE,
            {"beam_deg": beam_deg, "wedge_deg": 10.2},
        )
        for beam_deg in (0.0, 0.15, 0.25, 0.5)
    },
    "Place not given, a tenth of the light": (NO_PLACE, {"light": 0.1}),
    "Place given, mirrored": (UNCALIBRATED, {"mirrored": True}),
    "Place given, 15 ms more latency": (UNCALIBRATED, {"extra_frame_latency_ms": 15.0}),
    "Place given, on-demand frames": (UNCALIBRATED, {"frame_model": "on-demand"}),
    "No place, camera, mirrored, 11 degrees, 6 ms, clouds": (
        WITH_CAMERA,
        {"mirrored": True, "wedge_deg": 11.0, "extra_frame_latency_ms": 6.0, "clouds": True},
    ),
}


def _misaligned(seed: int) -> dict:
    """The first four seeds are the corners, where both prisms are fully 3 degrees off."""
    corners = [(3.0, -3.0), (-3.0, 3.0), (3.0, 3.0), (-3.0, -3.0)]
    zero_deg = corners[seed] if seed < 4 else tuple(np.random.default_rng(seed).uniform(-3, 3, 2))
    return {"seed": seed, "scene_seed": seed, "zero_deg": zero_deg}


def accuracy(seeds: int) -> None:
    print(
        "| Rig | Stored | Before, deg | After, deg | Beam's error, deg: at 550 nm, at any wavelength "
        "| Latency error, ms: mean, worst | Rig time, s |"
    )
    print("|---|---|---|---|---|---|---|")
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
            errors_deg += [
                abs(beam_width_deg(result.pointing, DESIGN_NM) - simulation.beam_deg),
                worst_beam_error_deg(result.pointing, simulation),
            ]
            rows.append((*errors_deg, late_ms, result.duration_s))
        before, after, aimed, beam, late_ms, seconds = np.reshape(rows or [np.nan] * 6, (-1, 6)).T
        print(
            f"| {name} | {len(rows)} of {seeds} | {before.max():.2f} | {after.max():.4f} "
            f"| {aimed.max():.3f}, {beam.max():.3f} "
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
    ragged, stated = {"excess_deg": 0.01, "noise_deg": 0.003}, PanelConfig(**BELOW._asdict())
    for name, rig, panel in [
        ("Wedges 0.01 degrees apart, as calibrated", {"excess_deg": 0.01}, PanelConfig()),
        ("The same, edges 0.003 degrees noisy, config's wedge right", ragged, PanelConfig()),
        ("The same, config's wedge 2% wrong", ragged | {"wedge_deg": 10.2}, PanelConfig()),
        ("The same, with the panel's exact place", ragged | {"wedge_deg": 10.2}, stated),
        ("A panel 1 degree off level", {"turn_deg": 1.0}, PanelConfig()),
        ("A flat board, seen in perspective", {"flat": True}, PanelConfig()),
    ]:
        angles_deg = edge_points(**rig)
        row(name, settled(angles_deg, panel).fit, angles_deg, rig.get("wedge_deg", 10.0))


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 5
    accuracy(seeds)
    camera(seeds)
    limits()
