"""What acquisition needs of a clock, a motor controller and a spectrometer.

Motor angles are (prism 1, prism 2) in degrees from the motors' zero, and never wrap.
Every method raises `DeviceError` when its result would be in doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from hscube.cube import Array
from hscube.errors import HsscanError
from scanner.geometry import MotionLimits
from scanner.models import SpectrometerInfo

Angles = tuple[float, float]


class DeviceError(HsscanError):
    """A device is missing or misbehaved. Close the rig and open it again before going on."""


class Clock(Protocol):
    """The rig's time: real, or as fast as a simulation can run."""

    def now(self) -> float:
        """Return seconds that never run backwards."""

    def utc(self) -> float:
        """Return seconds since 1970. This may jump when the computer's clock is set."""

    def sleep(self, seconds: float) -> None: ...


class Motors(Protocol):
    """The least that a motor controller must do. It is connected once it is made."""

    def home(self) -> None:
        """Find the motors' zero."""

    def position(self) -> Angles:
        """Return where the prisms stand, at rest."""

    def move_to(self, angles_deg: Angles) -> Angles:
        """Move, wait for the real end of motion, and return the angles reached, in whole steps."""

    def close(self) -> None: ...


class PositionReport(NamedTuple):
    asked_s: float  # when the host sent the request; the position dates from just after
    angles_deg: Angles


@runtime_checkable
class StreamingMotors(Motors, Protocol):
    """A controller that follows a path without stopping, which a sweep needs."""

    def limits(self) -> MotionLimits: ...

    def stream(self, segments: Sequence[tuple[float, float, float]]) -> None:
        """Start along straight segments (angle 1, angle 2, speed in degrees/s along the path)."""

    def pump(self, ask_position: bool) -> list[PositionReport]:
        """Feed the controller without waiting, and return the reports that came since the last call."""

    def streaming(self) -> bool:
        """Return False once `pump` has seen the real end of the path's motion."""

    def abort(self) -> None:
        """Stop early and drop the rest of the path, keeping the position."""


class Frame(NamedTuple):
    counts: Array  # uint16 (pixel,), as the detector gave them
    received_s: float  # when its last byte arrived; its exposure ended a nearly constant time before


class Spectrometer(Protocol):
    info: SpectrometerInfo

    def set_exposure(self, exposure_ms: float) -> None:
        """Ask for another exposure, without waiting. The one already in use costs nothing."""

    def read_fresh(self) -> Frame:
        """Return a frame whose whole exposure came after this call and had the exposure last set."""

    def read_next(self) -> Frame:
        """Return the next frame of a run that `read_fresh` began, discarding nothing."""

    def close(self) -> None: ...


class Camera(Protocol):
    """An RGB review camera that looks through the prisms."""

    field_deg: float  # from its left edge to its right

    def capture(self) -> Array:
        """Return a picture taken after this call: uint8 (row, col, RGB), row 0 at the top."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Rig:
    """Open, homed devices."""

    motors: Motors
    spectrometer: Spectrometer
    clock: Clock
