"""hsscan indices"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scanner.cli import result_options as shared

if TYPE_CHECKING:
    from scanner.processing.results import Source


@click.command()
@click.argument("scan", type=shared.PATH)
@shared.indices
@shared.width_nm
@shared.source
@click.option("--out", type=shared.PATH, help="Save the maps as .h5, .csv or .png.")
@shared.overwrite
def command(
    scan: Path, names: tuple[str, ...], width_nm: float, source: "Source", out: Path | None, overwrite: bool
) -> None:
    """Compute plant indices, the plant mask and the map of unusual pixels.

    SCAN is a scan folder or a cube file.
    """
    from hscube.bands import span
    from hscube.errors import InputError
    from scanner.processing.analysis import analyse
    from scanner.processing.indices import INDICES
    from scanner.processing.results import load_result

    result = load_result(scan, source)
    if out and out.exists() and out.samefile(scan):
        raise InputError(f"{out} is the cube itself. Choose another name for its maps.")
    analysis = analyse(result.cube, names, width_nm)
    if not analysis.indices:
        raise InputError(f"No index can be computed from bands at {span(result.cube.bands_nm)}.")
    if out:
        from scanner.processing.map_files import write_maps

        write_maps(out, result, analysis, overwrite)
    shares = analysis.shares()
    pixels = shares.pop("pixels")
    click.echo(f"{result.name}: {result.source} cube, {pixels:,} pixels, bands of {width_nm:g} nm")
    click.echo(
        ", ".join(f"{name} {share:.1%}".replace("_", " ") for name, share in shares.items() if share >= 0)
    )
    click.echo(f"{'index':<12}{'all valid':>11}{'plants':>11}{'plants sd':>11}  formula")
    for name, each in analysis.indices.items():
        numbers = "".join(f"{value:11.4f}".replace("nan", "  -") for value in analysis.statistics(name))
        click.echo(f"{name:<12}{numbers}  {each.index.formula}")
    if not names and (absent := [name for name in INDICES if name not in analysis.indices]):
        click.echo(f"Unavailable at {span(result.cube.bands_nm)}: {', '.join(absent)}")
    faults = result.verdict.lines() if result.verdict and not result.verdict.good else []
    for line in filter(None, [analysis.why_not, *faults, out and f"Wrote {out}"]):
        click.echo(line)
