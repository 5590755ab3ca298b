"""One table across many scans: a row per scan or region."""

from collections.abc import Iterable, Mapping, Sequence

from hscube.csv_text import Cell, csv_text
from hscube.errors import InputError
from hscube.regions import Region
from scanner.processing.analysis import analyse
from scanner.processing.indices import BAND_WIDTH_NM, INDICES, find_index
from scanner.processing.results import Result


def table_csv(
    results: Iterable[Result],
    regions: Sequence[Region] = (),
    names: Sequence[str] = (),
    width_nm: float = BAND_WIDTH_NM,
    unreadable: Mapping[str, str] | None = None,
) -> str:
    """Return the table as CSV, for the indices in `names` or all. Only one cube is held at a time.

    `unreadable` gives the reason for each scan that has a row but no numbers. It is read last.
    """
    rows = []
    for result in results:
        try:
            rows += table_rows(result, regions, names, width_nm)
        except InputError as error:
            raise InputError(f"{result.name}: {error}") from error
    if not rows:
        raise InputError("There is no processed scan to put in the table.")
    return csv_text([*rows, *({"scan": name, "verdict": why} for name, why in (unreadable or {}).items())])


def table_rows(
    result: Result, regions: Sequence[Region] = (), names: Sequence[str] = (), width_nm: float = BAND_WIDTH_NM
) -> list[dict[str, Cell]]:
    """Return a row for each region, or one for the whole scan. A number that cannot be had is NaN."""
    names = [find_index(name).name for name in names] or list(INDICES)
    labels, position, verdict = result.labels, result.labels.position, result.verdict
    about: dict[str, Cell] = {
        "scan": result.name,
        **labels.model_dump(include={"name", "plot", "site", "crop", "operator", "notes"}),
        "latitude": position.latitude if position else None,
        "longitude": position.longitude if position else None,
        "time_utc": result.cube.attrs.get("started_utc"),
        "source": result.source,
        "model": result.model,
        "white": result.cube.attrs.get("white_mode"),
        "panel_calibration": result.cube.attrs.get("panel_calibration"),
        "verdict": verdict.label if verdict else None,
    }
    analysis = analyse(result.cube, names, width_nm, skip_unavailable=True)
    rows = []
    for region in regions or [Region.whole(result.cube)]:
        box = region.within(result.cube)
        row = about | {
            "region": region.name or str(region),
            **analysis.shares(box),
            "band_width_nm": width_nm,
        }
        for name in names:
            mean, plants_mean, plants_sd = analysis.statistics(name, box)
            row |= {name: mean, f"{name}_plants": plants_mean, f"{name}_plants_sd": plants_sd}
        rows.append(row)
    return rows
