"""Say how a scan's cube was made."""

import secrets
from datetime import datetime
from typing import Literal

import numpy as np

from scanner.models import FORMAT_VERSION, PointingOutcome, Provenance, WhiteMode
from scanner.processing.radiometry import Radiometry
from scanner.processing.self_check import SelfCheck
from scanner.store import EventName, RawScan

_WHITE_NOTES = {
    "hand": "The white was held by hand.",
    "target": "The white was stored before the scan.",
    "other": "Another white was used in place of the scan's own.",
}


def provenance_of(
    radiometry: Radiometry, check: SelfCheck, exposure_ms: float | None, panel_name: str | None
) -> Provenance:
    raw, other = radiometry.raw, radiometry.other_white
    header, grid, info = raw.header, raw.header.grid, raw.spectrometer_info
    white_mode: WhiteMode | Literal["other"] = "other" if other else header.request.white
    same_scenes = [event.text for event in raw.events if event.name == EventName.SAME_SCENE]
    notes = [event.text for event in raw.events if event.name != EventName.SAME_SCENE]
    notes.append(_WHITE_NOTES.get(white_mode, ""))
    started_s = datetime.fromisoformat(header.started_utc).timestamp()
    return Provenance(
        format_version=FORMAT_VERSION,
        results_id=secrets.token_hex(8),
        software=header.software,
        spectrometer=f"{info.model} {info.serial_number}",
        started_utc=header.started_utc,
        duration_s=raw.duration_s,
        raw_frames=raw.frame_count,
        complete=raw.is_complete,
        damaged_frames=raw.damaged_frames,
        mode=header.mode,
        exposures_ms=header.exposures_ms if exposure_ms is None else [exposure_ms],
        pitch_deg=grid.pitch_deg,
        centre_u_deg=grid.centre_deg[0],
        centre_v_deg=grid.centre_deg[1],
        pixels_unreachable=int((~grid.reachable).sum()),
        bands_registered=header.registers_bands,
        white_mode=white_mode,
        light_watched=white_mode == "panel" or (white_mode == "hand" and raw.is_tied_to_closing_white),
        lamp=header.light.lamp,
        closing_white=_has_closing_white(raw) if white_mode == "hand" else None,
        white_age_s=other.summary.age_s(started_s) if other else _white_age_s(raw),
        max_white_age_s=header.light.max_white_age_s,
        white_drift=_white_drift(radiometry),
        white_peak_share=radiometry.signals.detector.peak_share(
            other.counts if other else raw.counts(raw.whites)
        ),
        panel_calibration=panel_name,
        flat_field=raw.corrections.flat_gains.size > 0,
        stored_dark=raw.corrections.dark.size > 0,
        pointing_check=_pointing_check(raw, check),
        tie_crossings=check.crossings,
        repeatability=check.repeatability,
        sway_pixels=float(np.sqrt(np.mean(check.sway**2))),
        levelled_by=float(np.abs(np.expm1(check.light.level)).max()) if check.light and not other else 0,
        scene_repeats=check.scene_repeats,
        scene_is_white=check.scene_is_white,
        same_scene_as=same_scenes[-1].replace("\0", " ") if same_scenes else None,
        notes=list(dict.fromkeys(filter(None, notes))),
    )


def _white_drift(radiometry: Radiometry) -> float:
    """Return the largest change between successive whites, or between the scan's own and another white."""
    signals = radiometry.signals
    levels = np.nansum(signals.broad(radiometry.raw.whites), axis=1)
    changes = np.diff(levels) / levels[:-1]
    if other := radiometry.other_white:
        broad = signals.detector.broad_means(signals.of_stored(other, signals.detector.broad))
        changes = np.nansum(broad.mean(axis=0)) / levels - 1
    return float(np.abs(changes).max(initial=0))


def _white_age_s(raw: RawScan) -> float:
    """Return the greatest age of a stored white. Where none follows it, it ages until the last pixel."""
    ages_s = [0.0]
    for event in raw.events:
        if event.name == EventName.STORED_WHITE_USED:
            times_s = raw.records["time_s"][raw.records["segment"] == event.segment]
            in_use_s = np.ptp(times_s) if raw.header.request.white == "target" and times_s.size else 0
            ages_s.append(event.values[0] + float(in_use_s))
    return max(ages_s)


def _has_closing_white(raw: RawScan) -> bool:
    asked = raw.segments_with(EventName.ASKED_FOR_HAND_WHITE)
    return bool(asked) and bool(raw.whites["segment"].max(initial=0) > asked[0])


def _pointing_check(raw: RawScan, check: SelfCheck) -> PointingOutcome:
    passed = raw.segments_with(EventName.POINTING_PASSED)
    if check.crossings and raw.segments_with(EventName.TIE_LINES_DONE)[-1] in passed:
        return "passed"  # well-aimed lines have crossed the rows of earlier runs too
    if raw.segments_with(EventName.POINTING_FAILED):
        return "failed"
    checked = np.isin(raw.scene["segment"], passed)  # a crash leaves no check
    return "not checked" if not checked.any() else "passed" if checked.all() else "partly checked"
