"""The simulated rig: Grbl on a serial line, FLAME spectrometers on USB, and a sunlit scene.

`Simulation` holds the settings, `Simulator` runs them, and `Controls` changes a running simulator.
`Simulator` needs scipy, so it is imported on first use.
"""

from typing import TYPE_CHECKING, Any

from firmware_sim.controls import FAULTS, Controls, Fault
from firmware_sim.settings import Simulation

if TYPE_CHECKING:
    from firmware_sim.simulator import Simulator

__all__ = ["FAULTS", "Controls", "Fault", "Simulation", "Simulator"]


def __getattr__(name: str) -> Any:
    if name != "Simulator":
        raise AttributeError(f"module 'firmware_sim' has no attribute {name!r}")
    from firmware_sim.simulator import Simulator

    return Simulator
