"""`hsscan compare`: any two of a scan, a cube, a file of spectra and a folder of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hscube.comparison import RangeNm, compare, compare_cubes
from hscube.cube import Cube
from hscube.errors import InputError
from hscube.regions import Region, mean_spectrum
from hscube.scale import require_scale
from hscube.spectra import Spectrum
from hscube.spectra.curve import MAX_FRACTION, Curve, Quantity
from hscube.spectra.files import chosen_curve, read_curves, read_each
from scanner.analysis.indices import require_reflectance
from scanner.analysis.inputs import Reading, holds_spectra, open_among_others, open_cube
from scanner.models import Source
from scanner.store import locate_cube

Facts = dict[str, Any]


@dataclass(frozen=True)
class CompareOptions:
    source: Source = "best"  # of the measured scan
    region: Region | None = None
    range_nm: RangeNm = None
    column: str | None = None  # of the reference
    measured_column: str | None = None
    reading: Reading = field(default_factory=Reading)


def compare_paths(
    measured: Path, reference: Path, options: CompareOptions, warn: Callable[[str], object]
) -> list[Facts]:
    """Return the facts of each comparison. A folder of spectra makes several, and two pair up by name."""
    for path, column in ((measured, options.measured_column), (reference, options.column)):
        if column is not None and not holds_spectra(path):
            raise InputError(f"{path} is no file of spectra, so it has no column to choose.")
    if not holds_spectra(measured) and not holds_spectra(reference):
        return [_of_cubes(measured, reference, options)]
    if options.region and holds_spectra(measured) and holds_spectra(reference):
        raise InputError(f"{measured} is a single spectrum, so it has no region to choose.")
    firsts = _curves(measured, options.source, options.measured_column, options, warn)
    seconds = _curves(reference, "best", options.column, options, warn)
    pairs = [(first, second) for first in firsts for second in seconds]
    if len(firsts) > 1 and len(seconds) > 1:
        pairs = [(first, second) for first, second in pairs if first.stem == second.stem]
        exact = {first.name for first in firsts} & {second.name for second in seconds}
        pairs = [
            (first, second) for first, second in pairs if first.name == second.name or first.name not in exact
        ]
    if not pairs:
        raise InputError(f"{measured} and {reference} have no file of the same name.")
    results = []
    for first, second in pairs:
        try:
            facts = _of_curves(firsts[first], seconds[second], options.range_nm)
            results.append({"file": str(first), "reference": str(second), **facts})
        except InputError as error:
            if len(pairs) == 1:
                raise
            warn(f"Left out: {first} against {second}. {error}")
    if not results:
        raise InputError("No two spectra could be compared.")
    return results


def _of_curves(measured: Curve, reference: Curve, range_nm: RangeNm) -> Facts:
    if {measured.quantity, reference.quantity} == {"reflectance", "light"}:
        light = measured if measured.quantity == "light" else reference
        raise InputError(f"`{light.name}` measures light. Both spectra must be reflectance, not counts.")
    return compare(measured.with_gaps, reference.with_gaps, range_nm).facts()


def _curves(
    path: Path, source: Source, column: str | None, options: CompareOptions, warn: Callable[[str], object]
) -> dict[Path, Curve]:
    """Return each file's spectrum, or a cube's mean over the region."""
    if holds_spectra(path):
        return read_each(
            path,
            lambda file: chosen_curve(read_curves(file), column, file),
            lambda error: warn(f"Left out: {error}"),
        )
    loaded = open_cube(path, source, options.reading)
    cube = loaded.cube
    require_scale(cube)
    mean = mean_spectrum(cube, options.region or Region.whole(cube))
    spectrum = Spectrum(cube.bands_nm, mean.values)
    quantity: Quantity = "reflectance" if np.mean(mean.values > MAX_FRACTION) < 0.5 else "unstated"
    if "units" in cube.attrs:
        quantity = "light"
    return {locate_cube(path, source).file: Curve(loaded.name, 1, spectrum, quantity)}


def _of_cubes(measured: Path, reference: Path, options: CompareOptions) -> Facts:
    def opened(path: Path, source: Source) -> Cube:
        cube = open_among_others(path, source, options.reading).cube
        try:
            require_reflectance(cube)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return cube.select(*options.region.within(cube)) if options.region else cube

    facts = compare_cubes(opened(measured, options.source), opened(reference, "best"), options.range_nm)
    files = locate_cube(measured, options.source).file, locate_cube(reference).file
    return {"file": str(files[0]), "reference": str(files[1]), **facts}
