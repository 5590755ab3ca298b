"""What a calibration is told, and what it and the camera's check report."""

from typing import Literal

from pydantic import Field

from scanner.models.base import Strict, Tolerant
from scanner.models.stored import StoredPointing

PanelHalf = Literal["above", "below"]
CALIBRATION_STEPS = {  # each with its usual seconds
    "finding the panel": 11.0,
    "outlining the panel": 16.0,
    "timing the frames": 10.0,
    "measuring the beam": 15.0,
    "measuring the edges": 35.0,
    "checking the result": 5.0,
}


class CalibrationHints(Strict):
    """What the user knows and the config does not say."""

    panel_half: PanelHalf | None = None  # of the field, as the scanner's owner sees it
    keep_wedge: bool = False  # the config's wedge is exact


class PointingCheck(Tolerant):
    passed: bool | None = Field(description="Null if the camera could not tell.")
    message: str


class Calibration(Tolerant):
    """A stored pointing, and how it was arrived at. Each sigma is from the scatter of the measurements."""

    pointing: StoredPointing
    zero_sigma_deg: float
    wedge_sigma_deg: float
    wedge_witness: str  # empty: not measured
    latency_sigma_ms: float | None  # None: not measured
    beam_sigma_deg: float | None = None  # at the wavelength where it is largest; None: not measured
    pointing_sigma_deg: float  # where in the field it is worst
    mirror_witness: str  # empty: not measured
    checked_points: int
    worst_miss_deg: float
    panel_centre_deg: tuple[float, float]
    panel_size_deg: tuple[float, float]
    duration_s: float
    remarks: list[str]

    def lines(self) -> list[str]:
        pointing, (first, second) = self.pointing, self.pointing.zero_deg
        wedge = f"{pointing.wedge_deg:g} degrees (the config's, NOT measured)"
        if self.wedge_witness:
            wedge = (
                f"{pointing.wedge_deg:.3f} +/- {self.wedge_sigma_deg:.3f} degrees (from {self.wedge_witness})"
            )
        latency = "NOT measured, since this controller cannot sweep"
        if self.latency_sigma_ms is not None:
            latency = f"{pointing.frame_latency_ms:.2f} +/- {self.latency_sigma_ms:.2f} ms"
        mirror = "mirrored, which scans undo" if pointing.mirrored else "not mirrored"
        told = f"told by {self.mirror_witness}" if self.mirror_witness else "assumed, NOT measured"
        zeros = f"{first:z.3f} and {second:z.3f} +/- {self.zero_sigma_deg:.3f} degrees"
        (u, v), (width, height) = self.panel_centre_deg, self.panel_size_deg
        return [
            f"Prism zeros    {zeros} (the panel is taken as level)",
            f"Wedge angle    {wedge}",
            f"Frame latency  {latency}",
            *self._beam_lines(),
            f"Image          {mirror} ({told})",
            f"Panel          {width:.2f} x {height:.2f} degrees at ({u:z.2f}, {v:z.2f})",
            f"Pointing       +/- {self.pointing_sigma_deg:.3f} degrees, where in the field it is least sure",
            f"Second look    {self.checked_points} edge points, within {self.worst_miss_deg:.3f} degrees",
            *self.remarks,
        ]

    def _beam_lines(self) -> list[str]:
        if self.beam_sigma_deg is None:
            return ["Beam width     NOT measured, since the edges gave no clear profile"]
        wavelengths = " ".join(f"{nm:5.0f}" for nm, _ in self.pointing.beam_deg)
        widths = " ".join(f"{width_deg:5.3f}" for _, width_deg in self.pointing.beam_deg)
        return [
            f"Beam width at  {wavelengths} nm",
            f"               {widths} +/- {self.beam_sigma_deg:.3f} degrees",
        ]
