"""From a scan's frames to its published results: both cubes, the verdict and the comparison of methods."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import restore
from hscube.errors import InputError
from scanner.models import MethodComparison, RestorationFailed, Source, Verdict
from scanner.processing.judging import judge
from scanner.processing.measured_cube import Measurement, measure
from scanner.processing.restored_cube import solve_scan
from scanner.store import Header, ScanFolder, StoredWhite, compact

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProcessingChoices:
    """What the user asks for in place of the scan's own settings."""

    method: str | None = None
    weights: Path | None = None
    panel_file: Path | None = None
    other_white: StoredWhite | None = None


def process_scan(
    folder: ScanFolder, choices: ProcessingChoices, overwrite: bool = True, compact_raw: bool = False
) -> Verdict:
    """Publish both cubes, and return the verdict. A failure leaves earlier results as they were.

    Where there are none, the measured cube is published first, and stays if `RestorationFailed` is raised.
    """
    with folder.locked(), ThreadPoolExecutor(1) as disk:  # the solver uses one core, and this the other
        has_results = folder.results().is_whole
        if has_results and not overwrite:
            raise InputError(f"{folder.path} has results already. Add --overwrite to replace them.")
        method, weights = _method_and_weights(folder.raw(verify=False).header, choices)
        measurement, verdict = _judged(folder, choices)
        together: list[Source] = ["measured", "restored"] if has_results else ["restored"]
        with folder.publishing(together, choices.panel_file if has_results else None) as write:
            write_measured = write if has_results else partial(folder.publish, panel_file=choices.panel_file)
            jobs = [disk.submit(write_measured, measurement.cube)]
            if compact_raw:
                jobs.append(disk.submit(_compact_if_possible, folder))
            try:
                with _restoring():
                    solved = solve_scan(measurement)
            finally:  # denoising overwrites the measured cube, and needs the memory that these jobs take
                for job in jobs:
                    job.result()
            del measurement
            with _restoring():
                # The weights in a scan's config may be for another method than the one that was asked for.
                own_weights = weights if weights and restore.check_weights(weights) == method else None
                restored = solved.restored(method, own_weights)
            write(restored)
    return verdict


def publish_measured(folder: ScanFolder) -> None:
    """Give a scan its measured cube and its verdict without loading the denoiser, unless it has them."""
    with folder.locked():
        if "measured" not in folder.results().cubes:
            folder.publish(_judged(folder, ProcessingChoices())[0].cube)


def compare_methods(folder: ScanFolder, choices: ProcessingChoices) -> None:
    """Score each method on the shortest of several exposures, against the longest.

    This takes longer than the cubes do, so the folder is locked only to add the scores to its results.
    """
    header, made = folder.raw().header, folder.results().provenance
    if len(header.exposures_ms) == 1 or not made or folder.comparison():
        return
    shortest, longest = (
        measure(folder, exposure_ms, other_white=choices.other_white).cube
        for exposure_ms in (header.exposures_ms[0], header.exposures_ms[-1])
    )
    scores = restore.compare_exposures(shortest, longest, _method_and_weights(header, choices)[1])
    with folder.locked():
        if folder.results().provenance == made:  # it may have been processed again meanwhile
            folder.publish_comparison(cast(MethodComparison, scores))


def _judged(folder: ScanFolder, choices: ProcessingChoices) -> tuple[Measurement, Verdict]:
    measurement = measure(folder, panel_file=choices.panel_file, other_white=choices.other_white)
    verdict = judge(measurement.cube)
    cube = measurement.cube.with_attrs({"verdict": verdict.model_dump_json()})
    return measurement._replace(cube=cube), verdict


@contextmanager
def _restoring() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a broken torch raises ImportError, OSError, RuntimeError and more
        raise RestorationFailed(f"Restoration failed: {(str(error) or repr(error)).rstrip('.')}.") from error


def _compact_if_possible(folder: ScanFolder) -> None:
    try:
        compact(folder.raw_file)
    except (OSError, InputError) as error:
        log.warning("%s stays at its full size: %s", folder.raw_file, error)


def _method_and_weights(header: Header, choices: ProcessingChoices) -> tuple[str, Path | None]:
    """Return the method, and the user's weights if there are any."""
    if choices.weights:
        trained_for = restore.check_weights(choices.weights)
        if choices.method and restore.method_named(choices.method) != trained_for:
            raise InputError(f"{choices.weights} holds weights for {trained_for}, not for {choices.method}.")
        return trained_for, choices.weights
    stored = header.processing.weights
    if stored and not stored.exists():
        if not choices.method:
            raise InputError(
                f"The scan's weights {stored} are gone. Give --weights, or --method for shipped ones."
            )
        stored = None
    return restore.method_named(choices.method or header.request.method or header.processing.method), stored
