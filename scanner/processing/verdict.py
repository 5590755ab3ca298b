"""Is this scan good, and if not, what should be done before driving off?"""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from hscube.bands import all_flags, bin_bands
from hscube.cube import Array, Cube, Flag
from scanner.processing.canopy import panel_pixels
from scanner.processing.indices import BAND_WIDTH_NM

MAX_SPOILT_SHARE = 0.01  # of pixels; a few glints on wet leaves are no reason to scan again
MAX_NOISE = 0.015  # in a 10 nm band: a third of a leaf's red reflectance
MIN_SIGNAL_TO_NOISE = 3.0
MAX_BLIND_SHARE = 0.05  # of the core bands
MAX_UNWATCHED_DRIFT = 0.10  # between successive whites, as HYPSTAR allows
MAX_WHITE_AGE_S = 900.0  # the longest that ASD advises outdoors
MAX_PLAUSIBLE_REFLECTANCE = 1.2
CORE_NM = (450.0, 850.0)  # beyond these a silicon detector is always dim

Kind = Literal[
    "missing_pixels", "pointing", "saturation", "unsteady_light", "stale_white", "bad_white", "weak_signal"
]


class Finding(BaseModel):
    kind: Kind
    problem: str
    advice: str


class Verdict(BaseModel):
    """A scan is good if nothing was found. `remarks` are worth knowing, but no reason to scan again."""

    good: bool
    summary: str
    findings: list[Finding] = []
    remarks: list[str] = []

    @property
    def label(self) -> str:
        """The verdict in a table's cell: `good`, or the kinds of fault."""
        return " ".join(finding.kind for finding in self.findings) or "good"

    def lines(self) -> list[str]:
        """Return the verdict as text for a terminal."""
        findings = [f"  {finding.problem} {finding.advice}" for finding in self.findings]
        return [self.summary, *findings, *(f"  Note: {remark}" for remark in self.remarks)]


def judge(cube: Cube) -> Verdict:
    """Judge a scan by its measured cube, since restoring hides a weak signal."""
    scene = ~panel_pixels(cube)
    core = _core(cube)
    findings = [
        *_spoilt_pixels(np.bitwise_or.reduce(all_flags(cube), axis=2)[scene], cube),
        *_white_faults(core),
        *_signal_faults(bin_bands(core, BAND_WIDTH_NM), scene),
    ]
    first_of_kind = list({finding.kind: finding for finding in reversed(findings)}.values())[::-1]
    names = ", ".join(finding.kind.replace("_", " ") for finding in first_of_kind)
    summary = f"Check this scan: {names}." if findings else "The scan is good."
    return Verdict(good=not findings, summary=summary, findings=first_of_kind, remarks=list(_remarks(cube)))


def stored_verdict(attrs: Mapping[str, Any]) -> Verdict | None:
    """Return the verdict that processing left in a cube's attributes. Another instrument's cube has none."""
    try:
        return Verdict.model_validate_json(attrs.get("verdict", ""))
    except ValidationError:
        return None


def _core(cube: Cube) -> Cube:
    low, high = np.searchsorted(cube.bands_nm, CORE_NM)
    return cube.select(bands=slice(low, high)) if high > low else cube


def _spoilt_pixels(flags: Array, cube: Cube) -> Iterator[Finding]:
    """Judge the flags of the scene's pixels, each having those of all its bands."""
    if not flags.size:
        problem = "Every pixel lies on the white panel."
        yield Finding(kind="pointing", problem=problem, advice="Aim at the crop and scan again.")
    if cube.attrs.get("pointing_check") == "failed" or (flags & Flag.POINTING).any():
        yield Finding(
            kind="pointing",
            problem="The motors lost steps, so pixels may not lie where they should.",
            advice="Check the belts, run `hsscan doctor` and scan again.",
        )
    unreachable = cube.attrs.get("pixels_unreachable", 0)  # a preview's corners, which no scan could fill
    if (missing := np.count_nonzero(flags & Flag.MISSING) - unreachable) > 0:
        problem = f"{missing:,} of {flags.size - unreachable:,} pixels were not measured."
        yield Finding(kind="missing_pixels", problem=problem, advice="Resume the scan, or scan again.")
    faults: list[tuple[Kind, Flag, str, str]] = [
        ("saturation", Flag.SATURATED, "are saturated", "Scan again with a shorter exposure."),
        (
            "unsteady_light",
            Flag.UNSTEADY_LIGHT,
            "were measured while the light changed too fast to correct",
            "Wait for steady sun or even cloud, and scan again.",
        ),
        (
            "stale_white",
            Flag.DOUBTFUL_WHITE,
            "rest on a stale or shaded white",
            "See that the panel is lit as the crop is, take a new white and scan again.",
        ),
    ]
    for kind, flag, what, advice in faults:
        count = np.count_nonzero(flags & flag)
        if count > MAX_SPOILT_SHARE * flags.size:
            yield Finding(kind=kind, problem=f"{count:,} of {flags.size:,} pixels {what}.", advice=advice)


def _white_faults(core: Cube) -> Iterator[Finding]:
    attrs = core.attrs
    blind = np.mean(all_flags(core) & Flag.NO_WHITE != 0)
    if blind > MAX_BLIND_SHARE:
        lost = f"{blind:.0%} of the values from {core.bands_nm[0]:.0f} to {core.bands_nm[-1]:.0f} nm are lost"
        if attrs.get("white_peak_share", 0) > 0.9:
            advice = "Take the white again with a shorter exposure."
            yield Finding(kind="saturation", problem=f"The white is saturated, so {lost}.", advice=advice)
        else:
            advice = "Check the lens cap, the fibre and the panel's place, and scan again."
            yield Finding(kind="bad_white", problem=f"The white is too dark, so {lost}.", advice=advice)
    if attrs.get("light_watched"):
        return  # each pixel was then divided by the light of its own moment, or flagged
    if attrs.get("white_drift", 0) > MAX_UNWATCHED_DRIFT:
        yield Finding(
            kind="unsteady_light",
            problem=f"The light changed by {attrs['white_drift']:.0%} between two whites.",
            advice="Wait for steady sun or even cloud, and scan again.",
        )
    if attrs.get("white_age_s", 0) > MAX_WHITE_AGE_S:
        yield Finding(
            kind="stale_white",
            problem=f"The white was {attrs['white_age_s'] / 60:.0f} minutes old.",
            advice=f"Take a new white, at least every {MAX_WHITE_AGE_S / 60:.0f} minutes, and scan again.",
        )


def _signal_faults(binned: Cube, scene: Array) -> Iterator[Finding]:
    known = np.isfinite(binned.values) & scene[..., None]
    if not known.any():
        return
    values = binned.values[known]
    if (bright := np.mean(values > MAX_PLAUSIBLE_REFLECTANCE)) > 0.1:
        yield Finding(
            kind="bad_white",
            problem=f"{bright:.0%} of the values are far brighter than the white.",
            advice="See that the scanner finds the panel and that nothing shades it, and scan again.",
        )
    if binned.noise is None:
        return
    level, noise = float(np.median(values)), float(np.median(binned.noise[known]))
    if noise > MAX_NOISE or level < MIN_SIGNAL_TO_NOISE * noise:
        yield Finding(
            kind="weak_signal",
            problem=f"A typical {BAND_WIDTH_NM:g} nm band reads only {level:.3f} +/- {noise:.3f}.",
            advice="Check the lens cap and the fibre. Scan again with a longer exposure or in more light.",
        )


def _remarks(cube: Cube) -> Iterator[str]:
    yield from json.loads(cube.attrs.get("notes", "[]"))
    if cube.attrs.get("panel_calibration") == "":
        yield "No panel calibration was given, so reflectance is relative to the panel."
    if cube.attrs.get("light_watched") == 0:
        yield "The light was not watched between whites, so a cloud that came and went would be unseen."
