"""hsscan table"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scanner.cli import result_options as shared

if TYPE_CHECKING:
    from hscube.regions import Region
    from scanner.processing.results import Result, Source


@click.command()
@click.argument("scans", type=shared.PATH, nargs=-1, required=True)
@click.option(
    "--region",
    "regions",
    type=shared.parse_region,
    multiple=True,
    metavar="[NAME=]ROWS,COLS",
    help="A row for this box, as in north=0-14,0-39; may be given several times.",
)
@shared.indices
@shared.width_nm
@shared.source
@click.option("--out", type=shared.PATH, help="The CSV file. Left out: print it.")
@shared.overwrite
def command(
    scans: tuple[Path, ...],
    regions: "tuple[Region, ...]",
    names: tuple[str, ...],
    width_nm: float,
    source: "Source",
    out: Path | None,
    overwrite: bool,
) -> None:
    """Make one CSV table of indices across many scans.

    SCANS are scan folders, cube files, folders of scans or a daemon's data folder.
    """
    from scanner.processing.table import table_csv

    if out:
        shared.check_text_target(out, ".csv", overwrite)
    table = table_csv(_results(scans, source), regions, names, width_nm)
    if out:
        shared.save_text(out, table)
    else:
        click.echo(table, nl=False)


def _results(paths: tuple[Path, ...], source: "Source") -> "Iterator[Result]":
    from hscube.errors import InputError
    from scanner.processing.results import load_result, scans_under

    for scan in dict.fromkeys(scan for path in paths for scan in scans_under(path)):
        try:
            yield load_result(scan, source)
        except InputError as error:
            if scan in paths:
                raise
            click.echo(f"Left out: {error}", err=True)  # one unfinished scan must not hold up a day's table
