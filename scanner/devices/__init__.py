"""Motor and spectrometer drivers, and connecting to them."""

from scanner.devices.connect import (
    DeviceOpener,
    RigOptions,
    frame_scene,
    move_to_plot,
    open_camera,
    open_rig,
    simulated_options,
    staged,
    with_panel,
)
from scanner.devices.diagnosis import Check, Diagnosis
from scanner.devices.interfaces import (
    Angles,
    Camera,
    DeviceError,
    Frame,
    PositionReport,
    Rig,
    StreamingMotors,
)
from scanner.devices.parking import set_parked
from scanner.devices.simulated import references_of, simulator_of

__all__ = [
    "Angles",
    "Camera",
    "Check",
    "DeviceError",
    "DeviceOpener",
    "Diagnosis",
    "Frame",
    "PositionReport",
    "Rig",
    "RigOptions",
    "StreamingMotors",
    "frame_scene",
    "move_to_plot",
    "open_camera",
    "open_rig",
    "references_of",
    "set_parked",
    "simulated_options",
    "simulator_of",
    "staged",
    "with_panel",
]
