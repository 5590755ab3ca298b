"""The options that say what another program's cube does not."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from scanner.cli.shared_options import stacked

_OPTIONS = stacked(
    click.option(
        "--scale",
        type=click.FloatRange(1e-9, 1e20),
        metavar="N",
        help="The stored number that means 1: 100 for percent.",
    ),
    click.option("--wavelengths", metavar="NM", help="Set them: 400:700:10, 450,550,650 or a file of them."),
    click.option("--variable", metavar="NAME", help="The cube's name, in a file that holds several."),
)


def reading(command: Callable[..., None]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as one `reading`."""

    @wraps(command)
    def with_reading(
        scale: float | None, wavelengths: str | None, variable: str | None, **others: Any
    ) -> None:
        from hscube.wavelengths import parse_wavelengths
        from scanner.analysis import Reading

        command(
            reading=Reading(parse_wavelengths(wavelengths) if wavelengths else None, scale, variable),
            **others,
        )

    return _OPTIONS(with_reading)
