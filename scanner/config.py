"""The rig's description, read from a TOML file. The defaults are those of the reference rig."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from scanner.request import Strict


class Pointing(Strict):
    """The Risley pair as mounted. `hsscan calibrate` measures these."""

    calibrated: bool = False
    wedge_deg: float = Field(10.0, ge=0.5, le=20)
    zero_deg: tuple[float, float] = (0.0, 0.0)  # each prism's true angle when its motor reads 0
    mirrored: bool = False  # both prisms turn the other way: true angle = zero - motor angle
    frame_latency_ms: float = 0.0  # how much earlier a frame was exposed than the host's clocks say


class Panel(Strict):
    """The white panel: a level rectangle in the field of view."""

    centre_deg: tuple[float, float] | None = None  # (u right, v up); searched for when not given
    size_deg: tuple[float, float] | None = None  # width, height
    calibration_file: Path | None = None


class Light(Strict):
    max_white_age_s: float = Field(900.0, gt=0)  # a stored white older than this is stale
    white_every_s: float | None = Field(None, ge=10)  # the idle daemon's schedule for stored whites


class Processing(Strict):
    range_nm: tuple[float, float] = (400.0, 1000.0)
    register_bands: bool = True
    method: str = "default"
    weights: Path | None = None


class Motors(Strict):
    port: str = "/dev/ttyUSB0"


class Spectrometer(Strict):
    serial_number: str | None = None
    stale_frames: Literal[0, 1, 2] = 1  # discarded after a move or a change of exposure


class Service(Strict):
    """The daemon. Any address but loopback needs a token."""

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    token: str | None = None
    max_queue: int = Field(100, ge=1, le=10_000)
    keep_free_mb: int = Field(200, ge=0)  # of the disk, beside what the queued scans will need
    watchdog_s: float = Field(10.0, ge=1)  # a device process silent for longer is started anew
    connect_s: float = Field(120.0, ge=1)  # the same, while it connects and homes


class Config(Strict):
    motors: Motors = Motors()
    spectrometer: Spectrometer = Spectrometer()
    pointing: Pointing = Pointing()
    panel: Panel = Panel()
    light: Light = Light()
    processing: Processing = Processing()
    service: Service = Service()
