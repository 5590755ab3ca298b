"""Open a rig. Simulating changes only the serial port, the USB backend and the clock."""

import runpy
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hscube.errors import InputError
from scanner.devices import simulated
from scanner.devices.grbl import GrblMotors
from scanner.devices.interfaces import Camera, Clock, Motors, Rig, Spectrometer
from scanner.devices.opencv_camera import OpenCvCamera
from scanner.devices.parking import away_from_zero, set_parked
from scanner.devices.simulated import SimulatedRig, Simulation
from scanner.models import Config


class SystemClock:
    """The clock of a real rig."""

    def now(self) -> float:
        return time.perf_counter()  # on Windows, `monotonic` may tick only every 16 ms

    def utc(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))


@dataclass(frozen=True)
class RigOptions:
    config: Config
    data_dir: Path
    simulation: Simulation | None = None

    @property
    def simulate(self) -> bool:
        return self.simulation is not None


def simulated_options(data_dir: Path, config: Config | None = None, **settings: Any) -> RigOptions:
    """Return options for the reference rig, changed by `settings`, which are fields of `Simulation`."""
    simulation = Simulation(**settings)
    return RigOptions(simulated.completed(config or Config(), simulation), data_dir, simulation)


class DeviceOpener:
    """Opens each device on its own."""

    def __init__(self, options: RigOptions) -> None:
        self._config = options.config
        self.simulator = simulated.start(options.simulation, options.data_dir) if options.simulation else None
        self.clock: Clock = self.simulator.clock if self.simulator else SystemClock()
        self.port = self.simulator.serial_url if self.simulator else options.config.motors.port
        if self.simulator and self.simulator.is_new and not options.config.motors.home_switches:
            set_parked(options.data_dir, True)

    def motors(self) -> Motors:
        """Connect to the motors, without homing them."""
        settings = self._config.motors.model_copy(update={"port": self.port})
        if not settings.driver:
            return GrblMotors(settings, self.clock)
        try:
            driver = runpy.run_path(str(settings.driver))["Motors"]
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"Cannot load the class Motors from {settings.driver}: {error!r}.") from error
        motors: Motors = driver(settings, self.clock)
        return motors

    def spectrometer(self, motors: Motors | None = None) -> Spectrometer:
        """Connect to the spectrometer. Motors that can `confirm` their position do so for each frame."""
        from scanner.devices.ocean import OceanSpectrometer  # loads seabreeze, which the daemon does without

        backend = self.simulator.usb_backend if self.simulator else None
        confirm_direction = getattr(motors, "confirm", lambda: None)
        return OceanSpectrometer(self._config.spectrometer, self.clock, backend, confirm_direction)


@contextmanager
def open_rig(options: RigOptions) -> Iterator[Rig]:
    """Connect and home, or raise `DeviceError`."""
    opener = DeviceOpener(options)
    with ExitStack() as opened:
        motors = opened.enter_context(closing(opener.motors()))
        spectrometer = opened.enter_context(closing(opener.spectrometer(motors)))
        if options.config.motors.home_switches:
            motors.home()
        else:
            opened.enter_context(away_from_zero(motors, options.data_dir))
        devices = motors, spectrometer, opener.clock
        yield SimulatedRig(*devices, opener.simulator) if opener.simulator else Rig(*devices)


def open_camera(options: RigOptions, rig: Rig) -> AbstractContextManager[Camera]:
    return closing(
        rig.simulator.camera() if isinstance(rig, SimulatedRig) else OpenCvCamera(options.config.camera)
    )


def frame_scene(rig: Rig, extent_deg: tuple[float, float]) -> None:
    """Stretch a simulated scene over this width and height. A real scene is what it is."""
    if isinstance(rig, SimulatedRig):
        rig.simulator.frame_scene(extent_deg)


def move_to_plot(rig: Rig, plot: str) -> None:
    """Do for a simulated rig what the user does for a real one: carry it to the plot."""
    if isinstance(rig, SimulatedRig):
        rig.simulator.move_to_plot(plot)


def with_panel(rig: Rig, config: Config) -> Config:
    """Return the config with the simulated panel's new place, if a tall scene has pushed it aside."""
    return simulated.with_moved_panel(config, rig.simulator) if isinstance(rig, SimulatedRig) else config


@contextmanager
def staged(rig: Rig, kind: str) -> Iterator[None]:
    """Do for a simulated reference what the user does for a real one: hold a white, or cap the lens."""
    if not isinstance(rig, SimulatedRig) or kind not in simulated.COVERS:
        yield
        return
    rig.simulator.hold_in_front(simulated.COVERS[kind])
    try:
        yield
    finally:
        if kind == "hand":
            rig.simulator.lower_the_hand()
        else:
            rig.simulator.hold_in_front(None)
