"""hsscan compare"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scanner.cli import result_options as shared

if TYPE_CHECKING:
    from hscube.regions import Region
    from scanner.processing.results import Source


@click.command()
@click.argument("measured", type=shared.PATH)
@click.argument("reference", type=shared.PATH)
@shared.source
@shared.region
@shared.range_nm
@click.option("--column", help="The heading or number of the reference's column, if it has several.")
@shared.as_json
def command(
    measured: Path,
    reference: Path,
    source: "Source",
    region: "Region | None",
    range_nm: tuple[float, float] | None,
    column: str | None,
    as_json: bool,
) -> None:
    """Compare a scan with a point spectrometer, by NSAD.

    MEASURED is a scan folder or a cube, averaged over --region or all of it, or a spectrum file.
    REFERENCE is a spectrum: CSV, Ocean's text or an ENVI library.
    """
    from hscube.bands import span
    from hscube.comparison import compare, spectrum_of
    from hscube.spectra import read_spectrum
    from scanner.processing.results import source_file

    file = source_file(measured, source)
    found = compare(spectrum_of(file, region), read_spectrum(reference, column), range_nm)
    if as_json:
        click.echo(json.dumps({"file": str(file), **found.facts()}, indent=1))
        return
    click.echo(f"NSAD {found.nsad:.2%}, mean difference {found.bias:+.4f}")
    click.echo(
        f"{file} against {reference}, over {found.wavelengths_nm.size} bands, {span(found.wavelengths_nm)}"
    )
    if found.reference_was_percent:
        click.echo("The reference was read as percent.")
