"""The commands for any cube or spectrum file: convert, info, compare and restore."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError
from restore import METHODS
from scanner.cli import shared_options as shared

if TYPE_CHECKING:
    from hscube.regions import Region
    from scanner.models import Source

_ENVI_TYPES = ["uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
_MAX_SHOWN = 100  # characters of an attribute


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
def convert(
    cube: Path, out: Path, wavelengths: str | None, scale: float | None, overwrite: bool, **choices: Any
) -> None:
    """Write a cube or a scan in another format.

    CUBE is a scan folder or a file. OUT's extension chooses the format: .h5, .hdr (ENVI), .npz, .mat,
    .tif, .csv (a spectrum per pixel) or .png.
    """
    from hscube.bands import parse_wavelengths
    from scanner.models import validated
    from scanner.outputs import ExportOptions, export

    options = validated(ExportOptions, choices)
    wavelengths_nm = parse_wavelengths(wavelengths) if wavelengths else None
    written = export(cube, out, options, overwrite, wavelengths_nm, scale, warn=partial(click.echo, err=True))
    click.echo(f"Wrote {' and '.join(map(str, written))}")


@click.command()
@click.argument("path", type=shared.PATH)
@shared.as_json
def info(path: Path, as_json: bool) -> None:
    """Say what a cube, a scan folder or a file of spectra holds."""
    from scanner.outputs import describe_file

    facts = describe_file(path)
    if as_json:
        click.echo(json.dumps(facts, indent=1))
        return
    click.echo(facts["file"])
    for name, spectrum in facts.get("spectra", {}).items():
        click.echo(f"Spectrum {name!r}: {_bands(spectrum)}, {_values(spectrum)}")
    if "spectra" not in facts:
        click.echo("\n".join(_cube_lines(facts)))


def _cube_lines(facts: dict[str, Any]) -> Iterator[str]:
    from scanner.models import Verdict

    yield f"{facts['rows']} rows x {facts['cols']} columns x {_bands(facts)}"
    scale = f" ({facts['full_scale']} counts as 1)" if facts["full_scale"] != 1 else ""
    yield f"{facts['type']}, {_values(facts)}{scale}{', with noise' if facts['has_noise'] else ''}"
    for flag, share in facts["flagged_share"].items():
        yield f"Flagged {flag}: {100 * share:.3g}% of the values"
    for name, value in facts["attributes"].items():
        if name != "verdict":
            text = f"{name}: {value!r}"  # repr keeps a file's control codes off the terminal
            yield f"  {text[:_MAX_SHOWN]}{'...' if text[_MAX_SHOWN:] else ''}"
    if verdict := Verdict.from_attrs(facts["attributes"]):
        yield from verdict.lines()


def _bands(facts: dict[str, Any]) -> str:
    ends = facts["wavelengths_nm"]
    return f"{facts['bands']} bands, " + ("{:g} to {:g} nm".format(*ends) if ends else "no wavelengths")


def _values(facts: dict[str, Any]) -> str:
    return "values {:g} to {:g}".format(*facts["values"]) if facts["values"] else "no measured values"


@click.command("compare")
@click.argument("measured", type=shared.PATH)
@click.argument("reference", type=shared.PATH)
@shared.source
@shared.region
@shared.range_nm
@click.option("--column", help="The heading or number of the reference's column, if it has several.")
@shared.as_json
def compare_spectra(
    measured: Path,
    reference: Path,
    source: Source,
    region: Region | None,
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
    from scanner.store import locate_cube

    file = locate_cube(measured, source).file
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


@click.command("restore")
@click.argument("source", metavar="CUBE", type=shared.PATH)
@click.option("--out", required=True, type=shared.PATH, help="The cube to write.")
@click.option(
    "--method", default="default", metavar="NAME", help=f"{' or '.join(METHODS)}; the first is the default."
)
@click.option("--weights", type=shared.PATH, help="Your own weights, from `hsscan train rig`.")
@shared.overwrite
def restore_cube(source: Path, out: Path, method: str, weights: Path | None, overwrite: bool) -> None:
    """Remove the noise from a cube. A scan's folder is restored from its frames."""
    import restore
    from hscube.formats import files_written, write_cube
    from scanner.processing import measure, restore_scan
    from scanner.store import ScanFolder, load_cube

    method = restore.method_named(method)
    shared.check_outputs(files_written(out), [source, weights], overwrite)
    cube = load_cube(source, "measured" if source.is_dir() else "best").cube
    if cube.is_restored:
        raise InputError(
            f"{source} has been restored already, by {cube.restored_by}. Give the measured cube."
        )
    # The frames give the same cube again only under the scan's own white.
    if source.is_dir() and ScanFolder(source).has_raw and cube.attrs.get("white_mode") != "other":
        restored = restore_scan(measure(ScanFolder(source)), method, weights).with_attrs(cube.attrs)
        basis = "the scan's frames"
    else:
        restored = restore.restore_cube(cube, method, weights)
        basis = "noise estimated from the cube" if cube.noise is None else "the cube's own noise map"
    write_cube(out, restored, overwrite)
    click.echo(f"Wrote {out}: restored by {method}, with {basis}.")
