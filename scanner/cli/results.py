"""The commands that compute a scan's results and sum them up: process, indices, table and report."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hscube.errors import HsscanError, InputError
from scanner.cli import file_options
from scanner.cli import shared_options as shared

if TYPE_CHECKING:
    from hscube.regions import Region
    from scanner.analysis import Reading
    from scanner.models import Source
    from scanner.store import ScanFolder


@click.command()
@click.argument(
    "scans", type=click.Path(exists=True, file_okay=False, path_type=Path), nargs=-1, required=True
)
@click.option(
    "--white", type=shared.EXISTING, help="Use a stored white's file, or the first white of this scan."
)
@click.option("--panel", type=shared.EXISTING, metavar="FILE", help="Use this panel calibration.")
@click.option("--method", metavar="NAME", help="Use this restoration method.")
@click.option(
    "--weights", type=shared.EXISTING, metavar="FILE", help="Use these weights, from `hsscan train`."
)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Only scans begun on this day, in local time.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results that are up to date.")
def process(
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
    from scanner.processing import ProcessingChoices, compare_methods, panel_table, process_scan
    from scanner.store import read_white

    choices = ProcessingChoices(method, weights, panel, read_white(white) if white else None)
    panel_table(panel)  # a bad file is refused once, and not for every scan
    folders = [folder for path in scans for folder in _scans_in(path) if not day or _began_on(folder, day)]
    if not folders:
        raise InputError(f"No scan there began on {day:%Y-%m-%d}.")
    failures = []
    for folder in dict.fromkeys(folders):
        try:
            verdict = process_scan(folder, choices, overwrite)
            click.echo("\n".join([f"{folder.path}:", *verdict.lines()]))
            compare_methods(folder, choices)
        except (HsscanError, OSError) as error:
            if len(folders) == 1:
                raise
            failures.append(error)  # one bad scan must not hold up the rest of the day
            click.echo(f"{folder.path}: {error}", err=True)
    if failures:
        refused = len(failures) == len(folders) and all(isinstance(each, InputError) for each in failures)
        raise (InputError if refused else HsscanError)(
            f"{len(failures)} of {len(folders)} scans were not processed."
        )


def _scans_in(path: Path) -> list[ScanFolder]:
    from scanner.store import find_scans

    if scans := find_scans(path):
        return scans
    raise InputError(f"There is no scan in {path}.")


def _began_on(folder: ScanFolder, day: datetime) -> bool:
    try:
        return datetime.fromisoformat(folder.raw().header.started_utc).astimezone().date() == day.date()
    except InputError:
        return True  # it may have; processing says what is wrong with it, and goes on


@click.command()
@click.argument("scan", type=shared.PATH)
@shared.indices
@shared.width_nm
@shared.source
@file_options.reading
@click.option("--out", type=shared.PATH, help="Save the maps as .h5, .csv or .png.")
@shared.overwrite
def indices(
    scan: Path,
    names: tuple[str, ...],
    width_nm: float,
    source: Source,
    reading: Reading,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Compute plant indices, the plant mask and the map of unusual pixels.

    SCAN is a scan folder or a cube file.
    """
    from hscube.bands import span
    from scanner.analysis import INDICES, analyse, open_cube

    shared.check_outputs(filter(None, [out]), [scan], overwrite)
    result = open_cube(scan, source, reading)
    analysis = analyse(result.cube, names, width_nm)
    if not analysis.indices:
        raise InputError(f"No index can be computed from bands at {span(result.cube.bands_nm)}.")
    if out:
        from scanner.outputs import write_maps

        write_maps(out, result, analysis)
    shares = analysis.shares()
    pixels = shares.pop("pixels")
    click.echo(f"{result.name}: {result.source} cube, {pixels:,} pixels, bands of {width_nm:g} nm")
    click.echo(
        ", ".join(f"{name} {share:.1%}".replace("_", " ") for name, share in shares.items() if share >= 0)
    )
    headings = "".join(f"{each:>11}" for each in ("all valid", "+/-", "plants", "+/-", "plants sd"))
    click.echo(f"{'index':<12}{headings}  formula")
    for name, each in analysis.indices.items():
        numbers = "".join(f"{value:11.5f}".replace("nan", "  -") for value in analysis.statistics(name))
        click.echo(f"{name:<12}{numbers}  {each.index.formula}")
    if not names and (absent := [name for name in INDICES if name not in analysis.indices]):
        click.echo(f"Unavailable at {span(result.cube.bands_nm)}: {', '.join(absent)}")
    faults = result.verdict.lines() if result.verdict and not result.verdict.good else []
    for line in filter(None, [result.problem, analysis.why_not, *faults, out and f"Wrote {out}"]):
        click.echo(line)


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
@file_options.reading
@click.option("--out", type=shared.PATH, help="The CSV file. Left out: print it.")
@shared.overwrite
def table(
    scans: tuple[Path, ...],
    regions: tuple[Region, ...],
    names: tuple[str, ...],
    width_nm: float,
    source: Source,
    reading: Reading,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Make one CSV table of indices across many scans.

    SCANS are scan folders, cube files, folders of scans, a daemon's data folder, or files and folders of
    point spectra.
    """
    from hscube.spectra.files import is_spectrum_file
    from scanner.analysis import camera_capture, holds_spectra
    from scanner.outputs import TableOptions, table_csv

    def stands_for(path: Path) -> list[Path]:
        is_one = not path.is_dir() or holds_spectra(path) or camera_capture(path)
        return [path] if is_one else [each.path for each in _scans_in(path)]

    paths = list(dict.fromkeys(each for path in scans for each in stands_for(path)))
    # A folder's spectra are inputs too, but an earlier table that lies among them is not.
    is_among_spectra = (
        out and out.is_file() and any(path.is_dir() and path.samefile(out.parent) for path in paths)
    )
    inputs = [*paths, out] if out and is_among_spectra and is_spectrum_file(out) else paths
    shared.check_outputs(filter(None, [out]), inputs, overwrite, ".csv")
    options = TableOptions(source, regions, names, width_nm, reading)
    text = table_csv(paths, scans, options, warn=partial(click.echo, err=True))
    if out:
        shared.save_text(out, text)
    else:
        click.echo(text, nl=False)


@click.command()
@click.argument("scan", type=shared.PATH)
@shared.source
@file_options.reading
@click.option(
    "--out", type=shared.PATH, help="Left out: report.html in the scan's folder, or beside the cube."
)
@shared.overwrite
def report(scan: Path, source: Source, reading: Reading, out: Path | None, overwrite: bool) -> None:
    """Write a scan's report as one HTML file.

    SCAN is a scan folder or a cube file.
    """
    from scanner.analysis import open_cube
    from scanner.outputs import report_html

    out = out or (scan / "report.html" if scan.is_dir() else scan.with_suffix(".html"))
    shared.check_outputs([out], [scan], overwrite, ".html")
    shared.save_text(out, report_html(open_cube(scan, source, reading)))
