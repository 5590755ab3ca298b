"""One table across many scans: a row per scan or region. The command and the daemon both make it here."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hscube.errors import InputError
from hscube.regions import Region
from hscube.text import Cell, csv_text
from scanner.analysis import BAND_WIDTH_NM, INDICES, analyse, find_index
from scanner.models import Conflict, Labels, Source
from scanner.store import CubeLocation, LoadedCube, ScanFolder, load_cube

_LABEL_COLUMNS = {"name", "plot", "site", "crop", "operator", "notes"}
_STATISTICS_SUFFIXES = ("", "_se", "_plants", "_plants_se", "_plants_sd")


@dataclass(frozen=True)
class TableOptions:
    source: Source = "best"
    regions: Sequence[Region] = ()  # none: the whole scan
    names: Sequence[str] = ()  # of indices; none: all
    width_nm: float = BAND_WIDTH_NM


def table_csv(
    paths: Iterable[Path],
    named: Collection[Path],
    options: TableOptions,
    warn: Callable[[str], object] = lambda _: None,
) -> str:
    """Return the table of these scans and cube files as CSV. Only one cube is held at a time.

    A fault in one that the user has `named` is raised. The others were found by a search, and none holds up
    the table: previews and unprocessed scans are left out, and one with a problem has a row that names it.
    """
    names = [find_index(name).name for name in options.names] or list(INDICES)
    rows: list[dict[str, Cell]] = []
    for path in paths:
        try:
            if path not in named and (made := ScanFolder(path).results().provenance) and made.is_preview:
                continue
            new = _rows_of(load_cube(path, options.source), names, options, strict=path in named)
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


def _rows_of(
    loaded: LoadedCube, names: list[str], options: TableOptions, strict: bool
) -> list[dict[str, Cell]]:
    """Return a row for each region. A number that cannot be had is NaN."""
    cube = loaded.cube
    about = _label_cells(loaded.name, loaded.labels) | {
        "time_utc": cube.attrs.get("started_utc"),
        "source": loaded.source,
        "model": cube.restored_by,
        "white": cube.attrs.get("white_mode"),
        "panel_calibration": cube.attrs.get("panel_calibration"),
        "verdict": loaded.verdict.label if loaded.verdict else None,
    }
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
            numbers = zip(_STATISTICS_SUFFIXES, analysis.statistics(name, box), strict=True)
            row |= {name + suffix: number for suffix, number in numbers}
        rows.append(row | {"problem": loaded.problem})
    return rows
