"""hsscan convert"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from scanner.cli import result_options as shared

_ENVI_TYPES = ["uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


@click.command()
@click.argument("cube", type=shared.PATH)
@click.argument("out", type=shared.PATH)
@shared.source
@shared.region
@shared.range_nm
@click.option("--bin", "bin_nm", type=float, metavar="NM", help="Average the bands in steps of this width.")
@click.option("--exposure", "exposure_ms", type=float, metavar="MS", help="Only this exposure of a scan.")
@click.option(
    "--quantity",
    type=click.Choice(["reflectance", "scene", "white"]),
    default="reflectance",
    help="scene and white are a scan's dark-corrected counts per millisecond.",
)
@click.option(
    "--blank-flagged", is_flag=True, help="Write NaN for flagged values: ENVI and TIFF hold no flags."
)
@click.option(
    "--scale",
    type=click.FloatRange(1e-9, 1e20),
    metavar="N",
    help="The stored number that means 1: 100 for percent.",
)
@click.option("--wavelengths", metavar="NM", help="Set them: 400:700:10, 450,550,650 or a file of numbers.")
@click.option(
    "--interleave", type=click.Choice(["bsq", "bil", "bip"], case_sensitive=False), help="For ENVI."
)
@click.option("--data-type", type=click.Choice(_ENVI_TYPES), help="For ENVI.")
@click.option("--byte-order", type=click.Choice(["little", "big"]), help="For ENVI.")
@shared.overwrite
def command(
    cube: Path, out: Path, wavelengths: str | None, scale: float | None, overwrite: bool, **choices: Any
) -> None:
    """Write a cube or a scan in another format.

    CUBE is a scan folder or a file. OUT's extension chooses the format: .h5, .hdr (ENVI), .npz, .mat,
    .tif, .csv (a spectrum per pixel) or .png.
    """
    from pydantic import ValidationError

    from hscube.bands import parse_wavelengths
    from hscube.errors import InputError
    from scanner.processing.export import ExportOptions, export
    from scanner.request import explain

    try:
        options = ExportOptions(**choices)
    except ValidationError as error:
        raise InputError(explain(error)) from error
    wavelengths_nm = parse_wavelengths(wavelengths) if wavelengths else None
    written = export(cube, out, options, overwrite, wavelengths_nm, scale, warn=partial(click.echo, err=True))
    click.echo(f"Wrote {' and '.join(map(str, written))}")
