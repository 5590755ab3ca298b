"""Motor and spectrometer drivers, and connecting to them."""

from scanner.devices.connect import (
    DeviceOpener,
    RigOptions,
    frame_scene,
    move_to_plot,
    open_camera,
    open_rig,
    references_that_came_with,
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
    "references_that_came_with",
    "set_parked",
    "simulated_options",
    "staged",
    "with_panel",
]
