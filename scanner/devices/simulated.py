"""All that the scanner knows of the simulator: where its two wires are, and how it is set up."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Any

from firmware_sim.beam import BEAM_SHAPE
from firmware_sim.controls import FOLDER_NAME as FOLDER_NAME
from firmware_sim.exposures import FRAME_LATENCY_S, READOUT_S
from firmware_sim.panel import BELOW
from firmware_sim.settings import Cover
from firmware_sim.settings import Simulation as Simulation
from hscube.cube import Array, Cube
from scanner.devices.interfaces import Rig
from scanner.geometry import Risley, lattice
from scanner.models import DARK_RUNS, Config, PanelConfig, Pointing, SpectrometerInfo

if TYPE_CHECKING:
    from firmware_sim.simulator import Simulator as Simulator

COVERS: dict[str, Cover] = {"target": "white", "hand": "white", "dark": "cap"}
_STALE_FRAMES = {"free-running": 1, "buffered": 2, "two-then-idle": 2, "on-demand": 0}
_REPORT_DELAY_MS = 0.3  # the mean wait for Grbl to finish the line that it is parsing


@dataclass(frozen=True)
class SimulatedRig(Rig):
    simulator: Simulator


def start(simulation: Simulation, data_dir: Path) -> Simulator:
    from firmware_sim.simulator import Simulator  # loads scipy, which the daemon does without

    return Simulator(simulation, data_dir)


def checked_scene(path: Path) -> Cube:
    from firmware_sim.scene import load_scene

    return load_scene(path)


def completed(config: Config, simulation: Simulation) -> Config:
    """Fill the sections that the config leaves out, as the owner of a calibrated reference rig would."""
    readout_s = READOUT_S if simulation.frame_model == "on-demand" else 0
    latency_ms = 1000 * (mean(FRAME_LATENCY_S) + readout_s) + simulation.serial_latency_ms + _REPORT_DELAY_MS
    beam_deg = tuple((nm, share * simulation.beam_deg) for nm, share in BEAM_SHAPE)
    sections: dict[str, Any] = {
        "pointing": Pointing(calibrated=True, frame_latency_ms=latency_ms, beam_deg=beam_deg),
        "panel": PanelConfig(centre_deg=BELOW.centre_deg, size_deg=BELOW.size_deg),
        "motors": {"home_switches": simulation.home_switches, "steps_per_deg": simulation.steps_per_deg},
        "spectrometer": {"stale_frames": _STALE_FRAMES[simulation.frame_model]},
    }
    return Config(**sections | {name: getattr(config, name) for name in config.model_fields_set})


def simulator_of(rig: Rig) -> Simulator | None:
    return rig.simulator if isinstance(rig, SimulatedRig) else None


def references_of(
    simulator: Simulator, info: SpectrometerInfo
) -> tuple[Array | None, tuple[Array, Array] | None]:
    """Return, once, the dark and the flat field of a reference rig. One with worse flaws comes without."""
    from firmware_sim.references import measured_dark, measured_flat

    memory, own, usual = simulator.controls.memory, simulator.simulation(), Simulation()
    if memory.references_given:
        return None, None
    memory.references_given = True
    dark = measured_dark(simulator.sensors[info.serial_number], own, DARK_RUNS)[:, : len(info.wavelengths_nm)]
    directions_deg = lattice(1.0, Risley(Pointing.model_construct(wedge_deg=own.wedge_deg)).usable_reach_deg)
    return (
        dark if own.dark_pattern_counts <= usual.dark_pattern_counts else None,
        (directions_deg, measured_flat(own, directions_deg)) if own.vignetting <= usual.vignetting else None,
    )


def with_moved_panel(config: Config, simulator: Simulator) -> Config:
    if config.panel.centre_deg != BELOW.centre_deg:
        return config
    return config.model_copy(update={"panel": config.panel.model_copy(update=simulator.panel._asdict())})
