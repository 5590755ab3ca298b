"""Compare the simulated controller with recordings of the real firmware.

    python -m benchmarks.grbl_recordings DATA/grbl

The recordings' host had no latency, so neither has this one. Exits with 1 if a limit is missed.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from firmware_sim.settings import Simulation
from firmware_sim.simulator import Simulator
from scanner.devices.grbl_link import GrblLink

SWEEP_LIMITS = {"a": 0.05, "b": 0.05, "c": 0.10}


@contextmanager
def idle_controller(latency_ms: float) -> Iterator[tuple[Simulator, GrblLink]]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        simulator = Simulator(Simulation(home_switches=False, serial_latency_ms=latency_ms), Path(folder))
        link = GrblLink(simulator.serial_url, 115_200, simulator.clock)
        link.greet()
        yield simulator, link


def moves_agree(folder: Path, latency_ms: float) -> bool:
    moves = np.loadtxt(folder / "moves.csv", delimiter=",", skiprows=1)
    errors_ms = []
    with idle_controller(latency_ms) as (simulator, link):
        for x, y, recorded_ms in moves:
            link.command("G0 X0 Y0", "G4 P0")
            start_s = simulator.clock.now()
            link.command(f"G0 X{x:.3f} Y{y:.3f}", "G4 P0")
            errors_ms.append(1000 * (simulator.clock.now() - start_s) - recorded_ms)
    within = np.abs(errors_ms) <= np.maximum(2, 0.1 * moves[:, 2])
    print(
        f"moves: {within.sum()} of {len(moves)} within 10% or 2 ms; "
        f"errors from {min(errors_ms):+.2f} to {max(errors_ms):+.2f} ms"
    )
    return bool(within.all())


def sweep_agrees(folder: Path, name: str, latency_ms: float) -> bool:
    sweep = json.loads((folder / f"sweep_{name}.json").read_bytes())
    with idle_controller(latency_ms) as (simulator, link):
        link.command("G0 X{} Y{}".format(*sweep["start_deg"]), "G4 P0")
        start_s = simulator.clock.now()
        link.command(*sweep["lines"], within_s=5)
        took_ms = 1000 * (simulator.clock.now() - start_s)
        trace = np.array(sweep["trace_ms_x_y"])
        angles_deg = np.array([simulator.shafts.at(start_s + ms / 1000) for ms in trace[:, 0]]) / 40
    apart_deg = np.linalg.norm(angles_deg - trace[:, 1:], axis=1)
    error = took_ms / sweep["last_ok_ms"] - 1
    print(
        f"sweep {name}: {took_ms:.0f} ms against {sweep['last_ok_ms']:.0f} ({error:+.1%}, limit "
        f"{SWEEP_LIMITS[name]:.0%}); {np.sqrt(np.mean(apart_deg**2)):.2f} degrees rms from the trace"
    )
    return abs(error) <= SWEEP_LIMITS[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--latency-ms", type=float, default=0.0, help="each way; the reference rig has 0.75")
    given = parser.parse_args()
    agree = [moves_agree(given.folder, given.latency_ms)]
    agree += [sweep_agrees(given.folder, name, given.latency_ms) for name in SWEEP_LIMITS]
    sys.exit(not all(agree))


if __name__ == "__main__":
    main()
