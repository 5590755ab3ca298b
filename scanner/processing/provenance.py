"""The attributes that say how a cube was made."""

import json
from datetime import datetime
from typing import Any

import numpy as np

from scanner.processing.radiometry import Radiometry
from scanner.store.layout import FORMAT_VERSION
from scanner.store.raw import RawScan

_WHITE_NOTES = {
    "hand": "The white was held by hand before and after the scan.",
    "target": "The white was stored before the scan.",
    "other": "Another white was used in place of the scan's own.",
}


def describe(raw: RawScan, radiometry: Radiometry, exposure_ms: float | None) -> dict[str, Any]:
    header, grid, other = raw.header, raw.header.grid, radiometry.other_white
    white_mode = "other" if other else header.request.white
    levels = np.nansum(radiometry.signals.broad(raw.whites), axis=1)
    changes = np.diff(levels) / levels[:-1]
    if other:  # the scan's own whites still say how its light differed from that one's
        detector = radiometry.signals.detector
        broad = detector.broad_means(radiometry.signals.of_stored(other, detector.broad))
        changes = np.nansum(broad.mean(axis=0)) / levels - 1
    notes = [*(event.text for event in raw.events), _WHITE_NOTES.get(white_mode)]
    age_s = (
        other.age_s(datetime.fromisoformat(header.started_utc).timestamp()) if other else _white_age_s(raw)
    )
    white_counts = other.counts if other else raw.counts(raw.whites)
    return {
        "format_version": FORMAT_VERSION,
        "software": header.software,
        "spectrometer": f"{header.spectrometer.model} {header.spectrometer.serial_number}",
        "started_utc": header.started_utc,
        "duration_s": raw.duration_s,
        "mode": header.mode,
        "exposures_ms": header.exposures_ms if exposure_ms is None else [exposure_ms],
        "pitch_deg": grid.pitch_deg,
        "centre_u_deg": grid.centre_deg[0],
        "centre_v_deg": grid.centre_deg[1],
        "pixels_unreachable": int((~grid.reachable).sum()),
        "bands_registered": int(header.processing.register_bands and not grid.points_deg),
        "white_mode": white_mode,
        "light_watched": int(white_mode == "panel"),
        "white_age_s": age_s,
        "white_drift": float(np.abs(changes).max(initial=0)),
        "white_peak_share": radiometry.signals.detector.peak_share(white_counts),
        "flat_field": int(raw.corrections.flat_gains.size > 0),
        "stored_dark": int(raw.corrections.dark.size > 0),
        "pointing_check": _pointing_check(raw),
        "notes": json.dumps(list(dict.fromkeys(filter(None, notes)))),
    }


def _white_age_s(raw: RawScan) -> float:
    """Return the greatest age of a stored white. Where none follows it, it ages until the last pixel."""
    ages_s = [0.0]
    for event in raw.events:
        if event.name == "stored white":
            times_s = raw.records["time_s"][raw.records["segment"] == event.segment]
            in_use_s = np.ptp(times_s) if raw.header.request.white == "target" and times_s.size else 0
            ages_s.append(event.values[0] + float(in_use_s))
    return max(ages_s)


def _pointing_check(raw: RawScan) -> str:
    if raw.segments_with("pointing failed"):
        return "failed"
    checked = np.isin(raw.scene["segment"], raw.segments_with("pointing passed"))  # a crash leaves no check
    return "not checked" if not checked.any() else "passed" if checked.all() else "partly checked"
