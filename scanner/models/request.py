"""What a user asks of a scan, and the limits that hold on every rig."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scanner.models.base import Strict, validated
from scanner.models.stored import Labels, Mode, Position, ScanSettings, Series, WhiteMode

MAX_SIDE = 512
MAX_PIXELS = 65_536
MAX_POINTS = 4_096
MAX_EXPOSURES = 6
MIN_EXPOSURE_MS, MAX_EXPOSURE_MS = 3.8, 10_000.0  # a FLAME cannot be read out faster than 3.8 ms
DARK_RUNS = ((MIN_EXPOSURE_MS, 2000), (500.0, 16))  # what a stored dark is made of: exposure in ms, frames

ReferenceKind = Literal["panel", "target", "hand", "dark"]
Text = Annotated[str, Field(max_length=200)]
Angle = Annotated[float, Field(ge=-90, le=90)]
Exposure = Annotated[float, Field(ge=MIN_EXPOSURE_MS, le=MAX_EXPOSURE_MS)]
Exposures = Annotated[list[Exposure], Field(min_length=1, max_length=MAX_EXPOSURES)]


class NewPosition(Position):
    model_config = Strict.model_config
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class NewLabels(Labels):
    """Labels as a user gives them."""

    model_config = Strict.model_config
    name: Text = ""
    plot: Text = ""
    site: Text = ""
    crop: Text = ""
    operator: Text = ""
    position: NewPosition | None = None
    notes: str = Field("", max_length=10_000)


class ScanRequest(NewLabels, ScanSettings):
    """One scan. Directions are (u, v) in degrees from the optical axis: u to the right, v up."""

    model_config = Strict.model_config
    rows: int = Field(30, ge=1, le=MAX_SIDE)
    cols: int = Field(40, ge=1, le=MAX_SIDE)
    exposures_ms: Exposures | Literal["auto"] = Field(default=[10.0, 50.0, 200.0])
    mode: Mode | None = Field(
        None, description="Left out: sweep one exposure of up to 50 ms, if the rig can."
    )
    pitch_deg: float | None = Field(
        None, ge=0.005, le=10, description="Left out: 0.2, or what fits the reach."
    )
    centre_deg: tuple[Angle, Angle] | None = Field(None, description="Centre the grid here, to zoom.")
    points_deg: list[tuple[Angle, Angle]] | None = Field(
        None, min_length=1, max_length=MAX_POINTS, description="Measure these directions, as one row."
    )
    preview: bool = Field(
        False, description="A coarse look at the whole field; sets its own grid and exposure."
    )
    white: WhiteMode = "panel"
    method: str | None = Field(
        None, max_length=40, description="The restoration method. Left out: the config's."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.rows * self.cols > MAX_PIXELS:
            raise ValueError(f"{self.rows} x {self.cols} pixels are more than the limit of {MAX_PIXELS}.")
        if self.exposures_ms != "auto" and len(set(self.exposures_ms)) < len(self.exposures_ms):
            raise ValueError("Each exposure may be given only once.")
        if self.points_deg and (self.centre_deg or self.pitch_deg or self.preview or self.mode == "sweep"):
            raise ValueError("A list of points cannot have a centre, a pitch, a preview or a sweep.")
        if self.preview and (self.centre_deg or self.pitch_deg):
            raise ValueError("A preview covers the whole field, so it takes no centre or pitch.")
        return self


class Repeat(Series):
    model_config = Strict.model_config
    every_s: float = Field(ge=1, le=86_400, description="From the start of one scan to that of the next.")
    count: int | None = Field(None, ge=1, le=10_000, description="Scans in all. Left out: until cancelled.")


class ScanOrder(ScanRequest):
    """A scan for the queue."""

    repeat: Repeat | None = None


class WhiteOrder(Strict):
    """A reference to capture. A grid with no kind means a full-field target."""

    kind: ReferenceKind | None = Field(None, description="Left out: target with a grid, else panel.")
    rows: int | None = Field(None, ge=1, le=MAX_SIDE)
    cols: int | None = Field(None, ge=1, le=MAX_SIDE)
    pitch_deg: float | None = Field(None, ge=0.005, le=10)

    @property
    def chosen_kind(self) -> ReferenceKind:
        return self.kind or ("target" if self.rows or self.cols else "panel")

    def as_request(self) -> ScanRequest:
        """Return the grid as a scan, or refuse one that no scan could have."""
        return validated(ScanRequest, self.model_dump(exclude={"kind"}))
