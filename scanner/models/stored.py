"""The settings that are stored with a scan. A change here is a change of the stored format.

These models have no limits, and their defaults stand for what older files leave out. The request and the
config extend them with today's limits, so tightening a limit never makes an old scan unreadable.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from hscube.errors import InputError
from scanner.models.base import Tolerant

FORMAT_VERSION = 3

Mode = Literal["step", "sweep"]
WhiteMode = Literal["panel", "target", "hand"]


class Position(Tolerant):
    latitude: float
    longitude: float


class Labels(Tolerant):
    """The user's own words about a scan. They can be changed afterwards."""

    name: str = ""
    plot: str = ""
    site: str = ""
    crop: str = ""
    operator: str = ""
    position: Position | None = None
    notes: str = ""

    @property
    def labels(self) -> Labels:
        """The labels alone, of a model that extends them."""
        return Labels(**{name: getattr(self, name) for name in Labels.model_fields})

    def as_attrs(self, scan_id: str) -> dict[str, str | float]:
        """Return the attributes that say whose cube this is, once it has left its folder."""
        texts = self.labels.model_dump(exclude={"position", "notes"})
        texts["operator_notes"] = self.notes  # a cube's `notes` are those of the scan itself
        texts = {name: text.replace("\0", " ") for name, text in texts.items()}  # HDF5 cannot store a NUL
        return {"scan_id": scan_id, **texts, **dict(self.position or {})}

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        """Undo `as_attrs`. Another program's cube has no labels, whatever its attributes are called."""
        with suppress(KeyError, ValidationError):
            position = attrs if "latitude" in attrs else None
            return cls.model_validate({**attrs, "notes": attrs["operator_notes"], "position": position})
        return cls()


class ScanSettings(Labels):
    """What a scan was asked to do. `ScanRequest` describes the fields."""

    rows: int = 30
    cols: int = 40
    exposures_ms: list[float] | Literal["auto"] = Field(default=[10.0, 50.0, 200.0])
    mode: Mode | None = None
    pitch_deg: float | None = None
    centre_deg: tuple[float, float] | None = None
    points_deg: list[tuple[float, float]] | None = None
    preview: bool = False
    white: WhiteMode = "panel"
    method: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether this is a rows x cols grid about the optical axis, and no zoom, preview or list."""
        return not (self.centre_deg or self.points_deg or self.preview)

    @property
    def has_several_exposures(self) -> bool:
        return self.exposures_ms != "auto" and len(self.exposures_ms) > 1 and not self.preview


class Series(Tolerant):
    """How a scan is repeated."""

    every_s: float
    count: int | None = None


class StoredPointing(Tolerant):
    """The Risley pair as mounted. `hsscan calibrate` measures these."""

    calibrated: bool = False
    wedge_deg: float = 10.0
    zero_deg: tuple[float, float] = (0.0, 0.0)  # each prism's true angle when its motor reads 0
    mirrored: bool = False  # both prisms turn the other way: true angle = zero - motor angle
    frame_latency_ms: float = 0.0  # how much earlier a frame was exposed than the host's clocks say
    beam_deg: tuple[tuple[float, float], ...] = ()  # (nm, the beam's width there); empty if not measured


class StoredProcessing(Tolerant):
    range_nm: tuple[float, float] = (400.0, 1000.0)
    register_bands: bool = True
    method: str = "default"
    weights: Path | None = None


class StoredLight(Tolerant):
    max_white_age_s: float = 900.0  # an older stored white is stale; ASD advises at most this outdoors
    lamp: bool = False  # a steady lamp lights the scene, so its light need not be watched


class SpectrometerInfo(Tolerant):
    """What a spectrometer says of itself."""

    model: str
    serial_number: str
    wavelengths_nm: list[float]  # one for each pixel of a frame
    nonlinearity: list[float]  # linear = x / polynomial(x), lowest order first; [1.0] if there is none
    dark_pixels: list[int]  # masked from the light; may be empty
    saturation_counts: float  # full scale, in the counts that frames hold
    counts_scale: float  # x = (counts - dark) * counts_scale
    min_exposure_ms: float
    max_exposure_ms: float
    whole_ms_only: bool = False  # the library would silently cut any fraction off

    def require_exposure(self, exposure_ms: float) -> None:
        within_limits = self.min_exposure_ms <= exposure_ms <= self.max_exposure_ms
        if not within_limits or (self.whole_ms_only and exposure_ms % 1):
            raise InputError(
                f"The {self.model} cannot expose for {exposure_ms:g} ms. Its limits are "
                f"{self.min_exposure_ms:g} and {self.max_exposure_ms:g} ms"
                + (", in whole milliseconds." if self.whole_ms_only else ".")
            )
