"""The rig's description, read from a TOML file. The defaults are those of the reference rig."""

import os
import tomllib
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, ValidationError, ValidationInfo
from safetensors import SafetensorError, safe_open

import restore
from hscube.errors import InputError
from hscube.spectra import read_panel
from hscube.text import read_small_file
from scanner.models.base import Strict, explain
from scanner.models.stored import StoredLight, StoredPointing, StoredProcessing

MAX_CHARACTERS, MAX_LINE_CHARACTERS = 100_000, 400


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path that a config file names. One that a program passes in is taken as it is."""
    if not info.context:
        return path
    path = Path(info.context["folder"], os.path.expanduser(path))  # noqa: PTH111 (Path's raises on "~panel.csv")
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _increasing(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("the lower end must come first")
    return pair


def _by_wavelength(pairs: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if any(first[0] >= second[0] for first, second in pairwise(pairs)):
        raise ValueError("the wavelengths must increase")
    return pairs


Wavelength = Annotated[float, Field(ge=100, le=3000)]
BeamWidth = Annotated[float, Field(ge=0, le=2)]
File = Annotated[Path, AfterValidator(_beside_the_config)]


class Pointing(StoredPointing):
    model_config = Strict.model_config
    wedge_deg: float = Field(default=10.0, ge=0.5, le=20)
    beam_deg: Annotated[tuple[tuple[Wavelength, BeamWidth], ...], AfterValidator(_by_wavelength)] = ()


class PanelConfig(Strict):
    """The white panel: a level rectangle in the field of view."""

    centre_deg: tuple[float, float] | None = None  # (u right, v up); searched for when not given
    size_deg: tuple[PositiveFloat, PositiveFloat] | None = None  # width, height
    calibration_file: File | None = None


class LightConfig(StoredLight):
    model_config = Strict.model_config
    max_white_age_s: float = Field(default=StoredLight().max_white_age_s, gt=0)
    white_every_s: float | None = Field(default=None, ge=10)  # the idle daemon's schedule for stored whites


class ProcessingConfig(StoredProcessing):
    model_config = Strict.model_config
    range_nm: Annotated[tuple[Wavelength, Wavelength], AfterValidator(_increasing)] = (400.0, 1000.0)
    weights: File | None = None


class MotorsConfig(Strict):
    port: str = "/dev/ttyUSB0"
    baud_rate: int = Field(default=115_200, gt=0)
    steps_per_deg: float = Field(default=40.0, gt=0)  # a controller that is set otherwise is refused
    reversed: tuple[bool, bool] = (False, False)  # a motor whose prism turns against the other's
    home_switches: bool = True  # without them, `hsscan jog` sets the zero by hand
    driver: File | None = None  # a Python file whose class `Motors` replaces the Grbl driver


class SpectrometerConfig(Strict):
    serial_number: str | None = None
    stale_frames: Literal[0, 1, 2] = 1  # discarded after a move or a change of exposure


class CameraConfig(Strict):
    """The optional RGB review camera, which looks through the same prisms."""

    index: int | None = Field(default=None, ge=0)  # OpenCV's number for it
    field_deg: float = Field(default=12.0, gt=0, lt=120)  # from its left edge to its right


class ServiceConfig(Strict):
    """The daemon. Any address but loopback needs a token."""

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65_535)
    token: str | None = None
    max_queue: int = Field(default=100, ge=1, le=10_000)
    keep_free_mb: int = Field(default=200, ge=0)  # of the disk, beside what the queued scans will need
    memory_mb: int | None = Field(default=None, ge=1)  # for processing; left out: most of the computer's
    watchdog_s: float = Field(default=10.0, ge=1)  # a device process silent for longer is started anew
    connect_s: float = Field(default=120.0, ge=1)  # the same, while it connects and homes


class Config(Strict):
    motors: MotorsConfig = MotorsConfig()
    spectrometer: SpectrometerConfig = SpectrometerConfig()
    camera: CameraConfig = CameraConfig()
    pointing: Pointing = Pointing()
    panel: PanelConfig = PanelConfig()
    light: LightConfig = LightConfig()
    processing: ProcessingConfig = ProcessingConfig()
    service: ServiceConfig = ServiceConfig()

    def with_pointing(self, pointing: StoredPointing) -> Self:
        return self.model_copy(update={"pointing": Pointing.model_construct(**dict(pointing))})


def load_config(path: Path) -> Config:
    """Read a config file. Paths in it are relative to its own folder."""
    try:
        text = read_small_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f"{path} is not UTF-8 in line {line}, and TOML must be. Save it with the encoding UTF-8."
        ) from error
    if len(text) > MAX_CHARACTERS or any(len(line) > MAX_LINE_CHARACTERS for line in text.split("\n")):
        raise InputError(
            f"{path} is too long: a config has up to {MAX_CHARACTERS:,} characters, "
            f"{MAX_LINE_CHARACTERS} in a line."
        )
    try:
        config = Config.model_validate(tomllib.loads(text), context={"folder": path.absolute().parent})
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write numbers with a decimal point, and text and paths "
            "in 'single quotes'."
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} nests lists deeply, and no setting has more than one level.") from error
    except ValidationError as error:
        raise InputError(f"{path}: {_unknown_name(error) or explain(error)}.") from error
    _check_what_it_names(config)
    return config


def _check_what_it_names(config: Config) -> None:
    """Refuse now what would otherwise fail only after a plot has been scanned."""
    restore.method_named(config.processing.method)
    if weights := config.processing.weights:
        try:
            safe_open(weights, "numpy")  # type: ignore[no-untyped-call, unused-ignore]
        except SafetensorError as error:
            raise InputError(f"{weights} is not a weights file from `hsscan train` ({error}).") from error
    if config.panel.calibration_file:
        read_panel(config.panel.calibration_file)


def _unknown_name(error: ValidationError) -> str:
    """Name the first unknown setting and the one that was probably meant."""
    unknown = [
        ".".join(map(str, fault["loc"])) for fault in error.errors() if fault["type"] == "extra_forbidden"
    ]
    if not unknown:
        return ""
    sections = Config().model_dump()
    known = [*sections, *(f"{section}.{name}" for section, names in sections.items() for name in names)]
    typed = unknown[0].lower()
    misplaced = [name for name in known if name.endswith("." + typed.rpartition(".")[2])]
    meant = misplaced or get_close_matches(typed, known, n=1)
    return f"there is no setting {unknown[0]}" + (f"; the nearest is {' or '.join(meant)}" if meant else "")
