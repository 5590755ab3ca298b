"""What a calibration and a check report. This loads no numerical library, so the daemon can import it."""

from typing import Literal

from pydantic import Field

from scanner.config import Pointing
from scanner.request import Strict

PanelHalf = Literal["above", "below"]
STEPS = {  # each with its usual seconds
    "finding the panel": 8.0,
    "outlining the panel": 16.0,
    "timing the frames": 9.0,
    "measuring the edges": 26.0,
    "checking the result": 8.0,
}


class PointingCheck(Strict):
    passed: bool | None = Field(description="Null if the camera could not tell.")
    message: str


class Calibration(Strict):
    """A stored pointing, and how it was arrived at. Each sigma is from the scatter of the measurements."""

    pointing: Pointing
    zero_sigma_deg: float
    wedge_sigma_deg: float
    latency_sigma_ms: float | None  # None: not measured
    pointing_sigma_deg: float  # where in the field it is worst
    mirror_witness: str  # empty: not measured
    checked_points: int
    worst_miss_deg: float
    duration_s: float
    remarks: list[str]

    def lines(self) -> list[str]:
        pointing, (first, second) = self.pointing, self.pointing.zero_deg
        latency = "not measured, since this controller cannot sweep"
        if self.latency_sigma_ms is not None:
            latency = f"{pointing.frame_latency_ms:.2f} +/- {self.latency_sigma_ms:.2f} ms"
        mirror = "mirrored, which scans now undo" if pointing.mirrored else "not mirrored"
        told = f"told by {self.mirror_witness}" if self.mirror_witness else "ASSUMED"
        return [
            f"Prism zeros    {first:.3f} and {second:.3f} +/- {self.zero_sigma_deg:.3f} degrees, taking the panel as level",
            f"Wedge angle    {pointing.wedge_deg:.3f} +/- {self.wedge_sigma_deg:.3f} degrees",
            f"Frame latency  {latency}",
            f"Image          {mirror} ({told})",
            f"Pointing       +/- {self.pointing_sigma_deg:.3f} degrees at worst in the field",
            f"Check          {self.checked_points} new edge points, the worst {self.worst_miss_deg:.3f} degrees off",
            *self.remarks,
        ]
