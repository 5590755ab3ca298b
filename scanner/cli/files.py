"""The commands for any cube or spectrum file: convert, info, compare and restore."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError
from restore import METHODS
from scanner.cli import file_options
from scanner.cli import shared_options as shared

if TYPE_CHECKING:
    from scanner.analysis import Reading

_ENVI_TYPES = ["uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
_MAX_SHOWN = 100  # characters of an attribute
_CUBE_SCORES = {"rmse": "RMSE {:.4f}", "psnr_db": "PSNR {:.2f} dB", "ssim": "SSIM {:.4f}"}
_CUBE_SCORES |= {"spectral_angle_deg": "spectral angle {:.2f} degrees"}

_warn = partial(click.echo, err=True)


def _file_or_number(text: str) -> Path | float:
    return float(text) if re.fullmatch(r"\d+\.?\d*|\.\d+", text) else Path(text)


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
@file_options.reading
@click.option(
    "--white", type=shared.PATH, metavar="CUBE", help="Make reflectance of raw counts with this white."
)
@click.option("--dark", type=_file_or_number, metavar="CUBE|COUNTS", help="The dark that goes with --white.")
@click.option(
    "--panel", type=_file_or_number, metavar="FILE|R", help="The white's calibration, or its one reflectance."
)
@click.option(
    "--interleave", type=click.Choice(["bsq", "bil", "bip"], case_sensitive=False), help="For ENVI."
)
@click.option("--data-type", type=click.Choice(_ENVI_TYPES), help="For ENVI.")
@click.option("--byte-order", type=click.Choice(["little", "big"]), help="For ENVI.")
@shared.overwrite
def convert(
    cube: Path,
    out: Path,
    reading: Reading,
    white: Path | None,
    dark: Path | float | None,
    panel: Path | float | None,
    overwrite: bool,
    **choices: Any,
) -> None:
    """Write a cube or a scan in another format, or a camera's raw counts as reflectance.

    CUBE is a scan folder, a file or the folder of a Specim recording. OUT's extension chooses the format:
    .h5, .hdr (ENVI), .npz, .mat, .tif, .csv (a spectrum per pixel) or .png.
    """
    from hscube.raw_counts import References
    from scanner.models import validated
    from scanner.outputs import ExportOptions, export

    options = validated(ExportOptions, choices)
    references = None if (white, dark, panel) == (None, None, None) else References(white, dark, panel)
    written = export(cube, out, options, overwrite, reading, references, _warn)
    click.echo(f"Wrote {' and '.join(map(str, written))}")


@click.command()
@click.argument("path", type=shared.PATH)
@file_options.reading
@shared.as_json
def info(path: Path, reading: Reading, as_json: bool) -> None:
    """Say what a cube, a scan folder, or a file or folder of spectra holds."""
    from scanner.outputs import describe_file

    facts = describe_file(path, reading=reading, warn=_warn)
    if as_json:
        click.echo(json.dumps(facts, indent=1))
        return
    click.echo(facts["file"])
    for name, spectrum in facts.get("spectra", {}).items():
        click.echo(f"Spectrum {spectrum['number']}, {name!r}: {_bands(spectrum)}, {_values(spectrum)}")
    if "spectra" not in facts:
        click.echo("\n".join(_cube_lines(facts)))


def _cube_lines(facts: dict[str, Any]) -> Iterator[str]:
    from scanner.models import Verdict

    yield f"{facts['rows']} rows x {facts['cols']} columns x {_bands(facts)}"
    scale = ", with no scale" if "int" in facts["type"] else ""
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
@click.option(
    "--column", help="Which of the reference's spectra: a name or a number, as `hsscan info` shows."
)
@click.option("--measured-column", help="The same for MEASURED.")
@file_options.reading
@shared.as_json
def compare_spectra(measured: Path, reference: Path, as_json: bool, **choices: Any) -> None:
    """Compare a scan with a point spectrometer, or one cube with another.

    Each of the two is a scan folder, a cube, a file of spectra or a folder of such files. Two cubes are
    scored pixel by pixel. Against a spectrum, a cube is averaged over --region or all of it.
    """
    from scanner.analysis import CompareOptions, compare_paths, holds_spectra

    results = compare_paths(measured, reference, CompareOptions(**choices), _warn)
    if as_json:
        by_folder = any(path.is_dir() and holds_spectra(path) for path in (measured, reference))
        click.echo(json.dumps(results if by_folder else results[0], indent=1))
        return
    for facts in results:
        click.echo("\n".join(_comparison_lines(facts)))


def _comparison_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"NSAD {facts['nsad']:.2%}, mean difference {facts['bias']:+.4f}"
    if scores := [
        text.format(facts[name]) for name, text in _CUBE_SCORES.items() if facts.get(name) is not None
    ]:
        yield ", ".join(scores)
    ends = "{:.5g}-{:.5g} nm".format(*facts["wavelengths_nm"])
    yield f"{facts['file']} against {facts['reference']}, over {facts['bands']} bands, {ends}"
    for side, name in (("measured", "measured spectrum"), ("reference", "reference")):
        if facts.get(f"{side}_was_percent"):
            yield f"The {name} was read as percent."


@click.command("restore")
@click.argument("source", metavar="CUBE", type=shared.PATH)
@click.option("--out", required=True, type=shared.PATH, help="The cube to write.")
@click.option(
    "--method", default="default", metavar="NAME", help=f"{' or '.join(METHODS)}; the first is the default."
)
@click.option("--weights", type=shared.PATH, help="Your own weights, from `hsscan train rig`.")
@click.option("--keep-defects", is_flag=True, help="Leave a camera's column stripes and stuck values in.")
@file_options.reading
@shared.overwrite
def restore_cube(
    source: Path,
    out: Path,
    method: str,
    weights: Path | None,
    keep_defects: bool,
    reading: Reading,
    overwrite: bool,
) -> None:
    """Remove the noise from a cube. A scan's folder is restored from its frames."""
    import restore
    from hscube.formats import files_written, write_cube
    from scanner.analysis import open_cube
    from scanner.processing import measure, restore_scan
    from scanner.store import ScanFolder

    method = restore.method_named(method)
    shared.check_outputs(files_written(out), [source, weights], overwrite)
    cube = open_cube(source, "measured" if source.is_dir() else "best", reading).cube
    if cube.is_restored:
        raise InputError(
            f"{source} has been restored already, by {cube.restored_by}. Give the measured cube."
        )
    # The frames give the same cube again only under the scan's own white.
    if source.is_dir() and ScanFolder(source).has_raw and cube.attrs.get("white_mode") != "other":
        restored = restore_scan(measure(ScanFolder(source)), method, weights).with_attrs(cube.attrs)
        basis = "the scan's frames"
    else:
        restored = restore.restore_cube(cube, method, weights, keep_defects=keep_defects)
        basis = "noise estimated from the cube" if cube.noise is None else "the cube's own noise map"
    write_cube(out, restored, overwrite)
    click.echo(f"Wrote {out}: restored by {method}, with {basis}.")
