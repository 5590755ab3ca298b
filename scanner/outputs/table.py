"""One table across many scans: a row per scan or region. The command and the daemon both make it here."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import nan
from pathlib import Path

from hscube.errors import InputError
from hscube.regions import Region
from hscube.spectra import read_reflectances
from hscube.text import Cell, csv_text
from scanner.analysis import (
    BAND_WIDTH_NM,
    INDICES,
    Reading,
    Statistics,
    analyse,
    analyse_spectra,
    find_index,
    holds_spectra,
    open_among_others,
    open_cube,
)
from scanner.models import Conflict, Labels, Source
from scanner.store import CubeLocation, LoadedCube, ScanFolder

_LABEL_COLUMNS = {"name", "plot", "site", "crop", "operator", "notes"}
_STATISTICS_SUFFIXES = ("", "_se", "_plants", "_plants_se", "_plants_sd")


@dataclass(frozen=True)
class TableOptions:
    source: Source = "best"
    regions: Sequence[Region] = ()  # none: the whole scan
    names: Sequence[str] = ()  # of indices; none: all
    width_nm: float = BAND_WIDTH_NM
    reading: Reading = field(default_factory=Reading)


def table_csv(
    paths: Iterable[Path],
    named: Collection[Path],
    options: TableOptions,
    warn: Callable[[str], object] = lambda _: None,
) -> str:
    """Return the table of these scans, cube files and point spectra as CSV. Only one cube is held at a time.

    A fault in one that the user has `named` is raised. The others were found by a search, and none holds up
    the table: previews and unprocessed scans are left out, and one with a problem has a row that names it.
    """
    names = [find_index(name).name for name in options.names] or list(INDICES)
    rows: list[dict[str, Cell]] = []
    opened = open_cube if len(named) == 1 else open_among_others
    for path in paths:
        if path in named and holds_spectra(path):
            rows += _rows_of_spectra(path, names, options, warn)
            continue
        try:
            if path not in named and (made := ScanFolder(path).results().provenance) and made.is_preview:
                continue
            reading = options.reading if path.is_file() else Reading()
            new = _rows_of(opened(path, options.source, reading), names, options, strict=path in named)
        except InputError as error:
            if path in named:
                raise
            if isinstance(error, Conflict):
                warn(f"Left out: {error}")
                continue
            labels = Labels.from_attrs(CubeLocation(path, ScanFolder(path)).label_attrs()[0])
            new = [_label_cells(path.name, labels) | {"verdict": "unreadable", "problem": str(error)}]
        for problem in dict.fromkeys(row["problem"] for row in new if row["problem"]):
            warn(f"{path}: {problem}")
        rows += new
    if not rows:
        raise InputError("There is no processed scan to put in the table.")
    return csv_text(rows)


def _label_cells(scan: str, labels: Labels) -> dict[str, Cell]:
    position = dict(labels.position or {"latitude": None, "longitude": None})
    return {"scan": scan, **labels.model_dump(include=_LABEL_COLUMNS), **position}


def _about(name: str, loaded: LoadedCube | None) -> dict[str, Cell]:
    attrs = loaded.cube.attrs if loaded else {}
    return _label_cells(name, Labels.from_attrs(attrs)) | {
        "time_utc": attrs.get("started_utc"),
        "source": loaded.source if loaded else "measured",
        "model": loaded.cube.restored_by if loaded else None,
        "white": attrs.get("white_mode"),
        "panel_calibration": attrs.get("panel_calibration"),
        "verdict": loaded.verdict.label if loaded and loaded.verdict else None,
    }


def _index_cells(name: str, statistics: Statistics) -> dict[str, Cell]:
    return {name + suffix: number for suffix, number in zip(_STATISTICS_SUFFIXES, statistics, strict=True)}


def _rows_of_spectra(
    path: Path, names: list[str], options: TableOptions, warn: Callable[[str], object]
) -> list[dict[str, Cell]]:
    """Return a row for each spectrum of a file or a folder, as for a cube of one pixel."""
    spectra = read_reflectances(path, lambda error: warn(f"Left out: {error}"))
    rows = []
    for spectrum, (indices, plant_share) in analyse_spectra(spectra, names, options.width_nm).items():
        # Several files' columns may have the same heading.
        row = _about(spectrum if path.is_dir() or len(spectra) == 1 else f"{path.name}: {spectrum}", None)
        row |= {"region": "all", "pixels": 1, "valid_share": 1.0, "plant_share": plant_share}
        row |= {"unusual_share": nan, "band_width_nm": options.width_nm}
        for name, value in indices.items():
            row |= _index_cells(name, Statistics(value, plants_mean=value if plant_share == 1 else nan))
        rows.append(row | {"problem": ""})
    return rows


def _rows_of(
    loaded: LoadedCube, names: list[str], options: TableOptions, strict: bool
) -> list[dict[str, Cell]]:
    """Return a row for each region. A number that cannot be had is NaN."""
    cube = loaded.cube
    about = _about(loaded.name, loaded)
    rows = []
    analysis = None
    for region in options.regions or [Region.whole(cube)]:
        row = about | {"region": region.name or str(region)}
        try:
            analysis = analysis or analyse(cube, names, options.width_nm, skip_unavailable=True)
            box = region.within(cube)
        except InputError as error:
            if strict:
                raise InputError(f"{loaded.name}: {error}") from error
            rows.append(row | {"problem": str(error)})
            continue
        row |= {**analysis.shares(box), "band_width_nm": options.width_nm}
        for name in names:
            row |= _index_cells(name, analysis.statistics(name, box))
        rows.append(row | {"problem": loaded.problem})
    return rows
