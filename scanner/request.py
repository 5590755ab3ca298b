"""What a user asks of a scan, and the limits that hold on every rig."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

MAX_SIDE = 512
MAX_PIXELS = 65_536
MAX_POINTS = 4_096
MAX_EXPOSURES = 6
MIN_EXPOSURE_MS, MAX_EXPOSURE_MS = 3.8, 10_000.0  # a FLAME cannot be read out faster than 3.8 ms

Mode = Literal["step", "sweep"]
WhiteMode = Literal["panel", "target", "hand"]
Text = Annotated[str, Field(max_length=200)]
Angle = Annotated[float, Field(ge=-90, le=90)]
Exposure = Annotated[float, Field(ge=MIN_EXPOSURE_MS, le=MAX_EXPOSURE_MS)]
Exposures = Annotated[list[Exposure], Field(min_length=1, max_length=MAX_EXPOSURES)]


class Strict(BaseModel):
    """A frozen model that refuses unknown names, so that a typing error is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Return the first few faults in one line, each with the name of its setting."""
    lines = []
    for fault in error.errors()[:3]:
        place = [str(part) for part in fault["loc"]]
        if not any(part.startswith("literal[") for part in place):  # a union's other branch has said more
            name = ".".join(part for part in place if "[" not in part)
            lines.append(": ".join(filter(None, [name, fault["msg"].removeprefix("Value error, ")])))
    return "; ".join(lines)


class Position(Strict):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class Labels(Strict):
    """The user's own words about a scan. They can be changed afterwards."""

    name: Text = ""
    plot: Text = ""
    site: Text = ""
    crop: Text = ""
    operator: Text = ""
    position: Position | None = None
    notes: str = Field("", max_length=10_000)


class ScanRequest(Labels):
    """One scan. Directions are (u, v) in degrees from the optical axis: u to the right, v up."""

    rows: int = Field(30, ge=1, le=MAX_SIDE)
    cols: int = Field(40, ge=1, le=MAX_SIDE)
    exposures_ms: Exposures | Literal["auto"] = [10.0, 50.0, 200.0]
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

    @property
    def is_plain(self) -> bool:
        """Whether this is a rows x cols grid about the optical axis, and no zoom, preview or list."""
        return not (self.centre_deg or self.points_deg or self.preview)

    @property
    def labels(self) -> Labels:
        return Labels(**{name: getattr(self, name) for name in Labels.model_fields})
