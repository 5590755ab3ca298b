"""Files to take away: a cube in another format, a report, a table."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from hscube.errors import InputError
from hscube.regions import Region
from scanner.processing.export import ExportOptions, export
from scanner.processing.results import Result, Source, file_stem, load_result
from scanner.store.folder import read_labels
from scanner.web.mapped import mapped_cube

Format = Literal["envi", "h5", "npz", "mat", "tif", "csv", "png"]


def pack_cube(folder: Path, scratch: Path, form: Format, options: ExportOptions) -> Path:
    """Write one file into `scratch`: a zip for ENVI, which is two. Its name says what the values are."""
    target = scratch / f"{_cube_name(folder, options)}.{'hdr' if form == 'envi' else form}"
    files = export(folder, target, options)
    if len(files) == 1:
        return target
    with zipfile.ZipFile(target.with_suffix(".zip"), "w") as archive:  # noisy floats do not compress
        for file in files:
            archive.write(file, file.name)
    return target.with_suffix(".zip")


def _cube_name(folder: Path, options: ExportOptions) -> str:
    result = Result(folder.name, mapped_cube(folder, options.source), read_labels(folder), None)
    if options.quantity != "reflectance":
        values: str = options.quantity
    else:
        values = result.source if options.exposure_ms is None else "measured"
    exposure = "" if options.exposure_ms is None else f"-{options.exposure_ms:g}ms".replace(".", "_")
    return f"{file_stem(result)}-{values}{exposure}"


def pack_report(folder: Path, source: Source) -> tuple[str, str]:
    """Return the report's file name and its text."""
    from scanner.processing.report import report_html

    result = load_result(folder, source)
    return f"{file_stem(result)}-report.html", report_html(result)


def pack_table(folders: list[Path], source: Source, regions: list[Region], width_nm: float) -> str:
    from scanner.processing.table import table_csv

    unreadable: dict[str, str] = {}

    def results() -> Iterator[Result]:
        for folder in folders:
            try:
                yield load_result(folder, source)
            except InputError as error:
                if len(folders) == 1:
                    raise
                unreadable[folder.name] = f"unreadable: {error}"  # one scan must not hold up a day's table

    return table_csv(results(), regions, width_nm=width_nm, unreadable=unreadable)
