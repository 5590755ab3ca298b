"""What processing says of a scan: how its cubes were made, and whether it is good."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self, TypedDict

from pydantic import Field, ValidationError, field_validator

from scanner.models.base import Tolerant
from scanner.models.stored import Mode, StoredLight, WhiteMode

Source = Literal["best", "measured", "restored"]
PointingOutcome = Literal["passed", "failed", "not checked", "partly checked"]


class Finding(Tolerant):
    kind: str = Field(description="Such as `saturation`; docs/results.md lists them.")
    problem: str
    advice: str


class Verdict(Tolerant):
    """A scan is good if nothing was found. `remarks` are worth knowing, but no reason to scan again."""

    good: bool
    summary: str
    findings: list[Finding] = Field(default=[])
    remarks: list[str] = Field(default=[])
    repeatability: float | None = Field(
        None, description="A pixel's rms error in brightness by the tie lines, as a share of the mean."
    )

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self | None:
        """Return the verdict that a cube carries. Another instrument's cube has none."""
        try:
            return cls.model_validate_json(attrs.get("verdict", ""))
        except ValidationError:
            return None

    @property
    def label(self) -> str:
        """The verdict in a table's cell: `good`, or the kinds of fault."""
        return " ".join(finding.kind for finding in self.findings) or "good"

    def lines(self) -> list[str]:
        """Return the verdict as text for a terminal."""
        findings = [f"  {finding.problem} {finding.advice}" for finding in self.findings]
        return [self.summary, *findings, *(f"  Note: {remark}" for remark in self.remarks)]


class Provenance(Tolerant):
    """How a scan's cubes were made. Each field is one of their attributes, and null where it is not known."""

    format_version: int = 1
    results_id: str = Field("", description="Shared by a measured cube and the cube restored from it.")
    software: str | None = None
    spectrometer: str | None = None
    started_utc: str | None = None
    duration_s: float | None = None
    raw_frames: int | None = Field(None, description="The cubes come from this many first frames of raw.h5.")
    complete: bool = Field(False, description="The scan had ended, so no frame can follow those.")
    damaged_frames: int = Field(0, description="Of those, the ones that were left out as damaged.")
    mode: Mode | None = None
    exposures_ms: list[float] | None = None
    pitch_deg: float | None = None
    centre_u_deg: float | None = None
    centre_v_deg: float | None = None
    pixels_unreachable: int = Field(0, description="A preview's corners, which lie beyond the prisms' reach.")
    bands_registered: bool | None = None
    white_mode: WhiteMode | Literal["other"] | None = None
    light_watched: bool | None = None
    lamp: bool = Field(False, description="The config says that a steady lamp lights the scene.")
    closing_white: bool | None = Field(None, description="Of a scan with a hand-held white.")
    white_age_s: float = Field(0, description="The greatest age of a stored white while it was in use.")
    max_white_age_s: float = StoredLight().max_white_age_s
    white_drift: float = Field(0, description="The largest fractional change from one white to the next.")
    white_peak_share: float = Field(0, description="Of the detector's full scale.")
    panel_calibration: str | None = Field(None, description="Empty: the values are relative to the panel.")
    flat_field: bool | None = None
    stored_dark: bool | None = None
    pointing_check: PointingOutcome | None = None
    tie_crossings: int | None = Field(None, description="Pixels that the tie lines measured again.")
    repeatability: float | None = None
    sway_pixels: float = Field(0, description="What the tie lines added to the error, as a displacement.")
    levelled_by: float = Field(0, description="The largest fractional change of light that they corrected.")
    scene_repeats: bool = Field(True, description="It looked the same at the scan's start and end.")
    scene_is_white: bool = False
    same_scene_as: str | None = Field(None, description="The plot before, if this scan shows its scene.")
    notes: list[str] = Field(default=[])

    @field_validator("notes", mode="before")
    @classmethod
    def _from_json(cls, notes: object) -> object:
        return json.loads(notes) if isinstance(notes, str) else notes

    @property
    def is_preview(self) -> bool:
        return self.pixels_unreachable > 0

    def as_attrs(self) -> dict[str, Any]:
        """Return the fields as text and numbers: netCDF, which xarray reads by, has no booleans."""
        fields = self.model_dump(exclude_none=True) | {"notes": json.dumps(self.notes)}
        return {name: int(value) if isinstance(value, bool) else value for name, value in fields.items()}


class MethodScores(TypedDict):
    """The shortest exposure against the longest. A score is null where nothing could be compared."""

    psnr_db: float | None
    ssim: float | None
    nsad: float | None


MethodComparison = dict[str, MethodScores]  # by method: `raw`, `hs-dncnn` and `default`
