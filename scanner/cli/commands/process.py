"""`hsscan process`"""

from datetime import datetime
from pathlib import Path

import click

from hscube.errors import HsscanError, InputError

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command("process")
@click.argument(
    "scans", type=click.Path(exists=True, file_okay=False, path_type=Path), nargs=-1, required=True
)
@click.option("--white", type=_EXISTING, help="Use a stored white's file, or the first white of this scan.")
@click.option("--panel", type=_EXISTING, metavar="FILE", help="Use this panel calibration.")
@click.option("--method", metavar="NAME", help="Use this restoration method.")
@click.option("--weights", type=_EXISTING, metavar="FILE", help="Use these weights, from `hsscan train`.")
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Only scans begun on this day, in local time.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results.")
def command(
    scans: tuple[Path, ...],
    white: Path | None,
    panel: Path | None,
    method: str | None,
    weights: Path | None,
    day: datetime | None,
    overwrite: bool,
) -> None:
    """Compute reflectance.h5 and restored.h5 again from raw.h5, which is never changed.

    SCANS are scan folders, folders of scans or a daemon's data folder.
    """
    from scanner.processing.panel_file import panel_table
    from scanner.processing.products import process_scan
    from scanner.processing.results import scans_under
    from scanner.service.locks import own_scan
    from scanner.store.references import read_white

    other_white = read_white(white) if white else None
    panel_table(panel)  # a bad file is refused once, and not for every scan
    folders = [folder for path in scans for folder in scans_under(path) if not day or _began_on(folder, day)]
    if not folders:
        raise InputError(f"No scan there began on {day:%Y-%m-%d}.")
    failures = []
    for folder in dict.fromkeys(folders):
        try:
            with own_scan(folder):
                summary = process_scan(folder, method, weights, overwrite, panel, other_white)
            click.echo("\n".join([f"{folder}:", *summary.verdict.lines()]))
        except HsscanError as error:
            if len(folders) == 1:
                raise
            failures.append(error)  # one bad scan must not hold up the rest of the day
            click.echo(f"{folder}: {error}", err=True)
    if failures:
        refused = len(failures) == len(folders) and all(isinstance(each, InputError) for each in failures)
        raise (InputError if refused else HsscanError)(
            f"{len(failures)} of {len(folders)} scans were not processed."
        )


def _began_on(folder: Path, day: datetime) -> bool:
    from scanner.store.raw import RawScan

    try:
        return datetime.fromisoformat(RawScan(folder).header.started_utc).astimezone().date() == day.date()
    except InputError:
        return True  # it may have; processing says what is wrong with it, and goes on
