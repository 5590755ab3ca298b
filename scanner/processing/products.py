"""Write a scan's derived files from its raw.h5, which is only ever read."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import restore
from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import write_cube
from scanner.processing.reflectance import reflectance_of
from scanner.processing.verdict import Verdict, judge
from scanner.store.folder import REFLECTANCE, RESTORED
from scanner.store.raw import RawScan
from scanner.store.references import StoredWhite

warm_up = restore.warm_up


class Summary(BaseModel):
    verdict: Verdict
    comparison: (
        dict[str, Any] | None
    )  # of an interleaved scan: its shortest exposure, restored, against its longest


def process_scan(
    folder: Path,
    method: str | None = None,
    weights: Path | None = None,
    overwrite: bool = True,
    panel_file: Path | None = None,
    other_white: StoredWhite | None = None,
) -> Summary:
    """Write reflectance.h5 and restored.h5 from what was measured. Arguments outrank the scan's settings."""
    raw = RawScan(folder)
    header = raw.header
    method, weights = (
        method or header.request.method or header.processing.method,
        weights or header.processing.weights,
    )
    if not overwrite and any((folder / name).exists() for name in (REFLECTANCE, RESTORED)):
        raise InputError(f"{folder} has results already. Add --overwrite to replace them.")

    def reflectance(exposure_ms: float | None = None) -> Cube:
        return reflectance_of(raw, exposure_ms, panel_file, other_white)

    measured = reflectance()
    verdict = judge(measured)
    measured.attrs["verdict"] = verdict.model_dump_json()
    # Until it is replaced, an older restored cube would pass for that of the new reflectance.
    (folder / RESTORED).unlink(missing_ok=True)
    write_cube(folder / REFLECTANCE, measured, overwrite=True)
    restored = restore.restore_cube(measured, method, weights)
    comparison = None
    if len(header.exposures_ms) > 1:
        shortest, longest = reflectance(header.exposures_ms[0]), reflectance(header.exposures_ms[-1])
        comparison = restore.compare_exposures(shortest, longest, weights)
        restored = replace(restored, attrs=restored.attrs | {"comparison": json.dumps(comparison)})
    write_cube(folder / RESTORED, restored, overwrite=True)
    return Summary(verdict=verdict, comparison=comparison)
