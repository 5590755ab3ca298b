"""hsscan info"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from scanner.cli import result_options as shared

_MAX_SHOWN = 100  # characters of an attribute


@click.command()
@click.argument("path", type=shared.PATH)
@shared.as_json
def command(path: Path, as_json: bool) -> None:
    """Say what a cube, a scan folder or a file of spectra holds."""
    from hscube.describe import describe

    facts = describe(path)
    if as_json:
        click.echo(json.dumps(facts, indent=1))
        return
    click.echo(facts["file"])
    for name, spectrum in facts.get("spectra", {}).items():
        click.echo(f"Spectrum {name!r}: {_bands(spectrum)}, {_values(spectrum)}")
    if "spectra" not in facts:
        click.echo("\n".join(_cube_lines(facts)))


def _cube_lines(facts: dict[str, Any]) -> Iterator[str]:
    from scanner.processing.verdict import stored_verdict

    yield f"{facts['rows']} rows x {facts['cols']} columns x {_bands(facts)}"
    scale = f" ({facts['full_scale']} counts as 1)" if facts["full_scale"] != 1 else ""
    yield f"{facts['type']}, {_values(facts)}{scale}{', with noise' if facts['has_noise'] else ''}"
    for flag, share in facts["flagged_share"].items():
        yield f"Flagged {flag}: {100 * share:.3g}% of the values"
    for name, value in facts["attributes"].items():
        if name != "verdict":
            text = f"{name}: {value!r}"  # repr keeps a file's control codes off the terminal
            yield f"  {text[:_MAX_SHOWN]}{'...' if text[_MAX_SHOWN:] else ''}"
    if verdict := stored_verdict(facts["attributes"]):
        yield from verdict.lines()


def _bands(facts: dict[str, Any]) -> str:
    ends = facts["wavelengths_nm"]
    return f"{facts['bands']} bands, " + ("{:g} to {:g} nm".format(*ends) if ends else "no wavelengths")


def _values(facts: dict[str, Any]) -> str:
    return "values {:g} to {:g}".format(*facts["values"]) if facts["values"] else "no measured values"
