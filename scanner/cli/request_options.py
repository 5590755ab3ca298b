"""The options that describe a scan. Each is None unless given, so the defaults are the request's own."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hscube.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(
            f"{text!r} is not numbers with commas between them and '.' as decimal mark."
        ) from None


def _exposures(text: str) -> list[float] | str:
    return "auto" if text.lower() == "auto" else _numbers(text)


def _pair(text: str) -> tuple[float, float]:
    if len(numbers := _numbers(text)) != 2:
        raise ValueError(f"{text!r} is not two numbers with a comma between them.")
    return numbers[0], numbers[1]


def _position(text: str) -> dict[str, float]:
    return dict(zip(("latitude", "longitude"), _pair(text), strict=True))


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


grid_options = _all_of(
    click.option("--rows", type=int, help="Pixels from top to bottom. Default: 30."),
    click.option("--cols", type=int, help="Pixels from left to right. Default: 40."),
    click.option(
        "--pitch", "pitch_deg", type=float, metavar="DEG", help="Default: 0.2, or what fits the reach."
    ),
)
scan_options = _all_of(
    grid_options,
    click.option(
        "--exposures", "exposures_ms", type=_exposures, metavar="MS,...|auto", help="Default: 10,50,200."
    ),
    click.option(
        "--mode", type=click.Choice(["step", "sweep"]), help="Default: sweep one exposure of up to 50 ms."
    ),
    click.option(
        "--centre", "centre_deg", type=_pair, metavar="U,V", help="Zoom here: degrees right and up."
    ),
    click.option(
        "--point",
        "points_deg",
        type=_pair,
        metavar="U,V",
        multiple=True,
        help="Measure here; repeat for more.",
    ),
    click.option("--preview", is_flag=True, default=None, help="Take a coarse look at the whole field."),
    click.option("--white", type=click.Choice(["panel", "target", "hand"]), help="Default: panel."),
    click.option("--method", help="The restoration method. Default: the config's."),
    *(
        click.option(f"--{label}", help="A label to store with the scan.")
        for label in ("name", "plot", "site", "crop", "operator", "notes")
    ),
    click.option("--position", type=_position, metavar="LAT,LON", help="Where the scanner stands."),
)


def validated(model: type[Model], options: dict[str, Any]) -> Model:
    """Make `model` of the options that were given, or refuse them in one line."""
    from pydantic import ValidationError

    from scanner.request import explain

    try:
        return model(**{name: value for name, value in options.items() if value not in (None, ())})
    except ValidationError as error:
        raise InputError(explain(error)) from None
