"""Options that several cassi subcommands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hscube.cube import Array


class Number(click.FloatRange):
    """A range that also refuses nan, which passes every comparison."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


def as_wavelengths(_context: click.Context, _option: click.Parameter, text: str | None) -> Array | None:
    from hscube.wavelengths import parse_wavelengths

    return None if text is None else parse_wavelengths(text)


FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
out_folder = click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder to write."
)
seed = click.option("--seed", default=0, type=click.IntRange(0, 2**32 - 1))
cube_wavelengths = click.option(
    "--wavelengths",
    metavar="NM",
    callback=as_wavelengths,
    help="Set the cubes' own, as in 400:720:10, for files that have none.",
)
