"""`python -m firmware_sim`: offer the simulated controller to another Grbl sender until Ctrl-C."""

import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from firmware_sim.settings import Simulation
from firmware_sim.simulator import Simulator
from firmware_sim.terminal import on_terminal

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        simulator = Simulator(Simulation(realtime=True), Path(folder))
        with on_terminal(simulator.serial_line) as path:
            print(f"Grbl 1.1h is on {path}. Ctrl-C stops it.", flush=True)
            signal.pause()
