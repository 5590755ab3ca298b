"""Write a scan's derived files from its raw.h5, which is only ever read."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import restore
from hscube.atomic import replacing
from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import write_cube
from scanner.processing.reflectance import reflectance_of
from scanner.processing.verdict import Verdict, judge
from scanner.store.folder import COMPARISON, REFLECTANCE, RESTORED, keep_panel_file
from scanner.store.layout import Header
from scanner.store.raw import RawScan
from scanner.store.references import StoredWhite

warm_up = restore.warm_up


class Summary(BaseModel):
    verdict: Verdict
    comparison: dict[str, Any] | None  # the shortest of several exposures, restored, against the longest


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
    method, weights = _model(header, method, weights)
    own_weights = weights if weights and restore.check_weights(weights) == method else None
    if not overwrite and any((folder / name).exists() for name in (REFLECTANCE, RESTORED)):
        raise InputError(f"{folder} has results already. Add --overwrite to replace them.")

    def reflectance(exposure_ms: float | None = None) -> Cube:
        return reflectance_of(raw, exposure_ms, panel_file, other_white)

    measured = reflectance()
    verdict = judge(measured)
    measured.attrs["verdict"] = verdict.model_dump_json()
    if panel_file:
        keep_panel_file(folder, panel_file)
    # Until it is replaced, an older restored cube would pass for that of the new reflectance.
    for name in (RESTORED, COMPARISON):
        (folder / name).unlink(missing_ok=True)
    with ThreadPoolExecutor(1) as disk:  # restoration uses one core, and need not wait for the disk
        written = disk.submit(write_cube, folder / REFLECTANCE, measured, overwrite=True)
        restored = restore.restore_cube(measured, method, own_weights)
        written.result()
    write_cube(folder / RESTORED, restored, overwrite=True)
    if len(header.exposures_ms) == 1:
        return Summary(verdict=verdict, comparison=None)
    del measured, restored
    shortest, longest = reflectance(header.exposures_ms[0]), reflectance(header.exposures_ms[-1])
    comparison = restore.compare_exposures(shortest, longest, weights)
    with replacing(folder / COMPARISON) as path:
        path.write_text(json.dumps(comparison, indent=1), "utf-8")
    return Summary(verdict=verdict, comparison=comparison)


def _model(header: Header, method: str | None, weights: Path | None) -> tuple[str, Path | None]:
    """Return the method, and the user's weights. Those of the scan's config may be for another method."""
    if not weights:
        name = method or header.request.method or header.processing.method
        stored = header.processing.weights
        if stored and not stored.exists():
            if not method:
                raise InputError(
                    f"The scan's weights {stored} are gone. Give --weights, or --method for shipped ones."
                )
            stored = None
        return restore.method_named(name), stored
    trained_for = restore.check_weights(weights)
    if method and restore.method_named(method) != trained_for:
        raise InputError(f"{weights} holds weights for {trained_for}, not for {method}.")
    return trained_for, weights
