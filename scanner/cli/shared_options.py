"""Options and checks that commands of several subjects share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.atomic import replacing
from hscube.errors import InputError

if TYPE_CHECKING:
    from hscube.regions import Region

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)


def parse_region(text: str) -> Region:
    from hscube.regions import Region

    return Region.parse(text)


def parse_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.replace("-", ":").split(":"))
    except ValueError:
        raise ValueError(f"Cannot read `{text}`. Give LOW:HIGH in nm, as in 400:700.") from None
    return low, high


source = click.option(
    "--source",
    type=click.Choice(["best", "measured", "restored"]),
    default="best",
    help="Which of a scan's cubes to use; best is the restored one, if there is one.",
)
region = click.option(
    "--region",
    type=parse_region,
    metavar="ROWS,COLS",
    help="A pixel or a box, counted from 0: 5,7 or 0-9,10-19.",
)
range_nm = click.option(
    "--range", "range_nm", type=parse_range, metavar="LOW:HIGH", help="Use only these wavelengths, in nm."
)
indices = click.option(
    "--index", "names", multiple=True, metavar="NAME", help="Only this index; may be given several times."
)
width_nm = click.option(
    "--width",
    "width_nm",
    type=click.FloatRange(0.1, 100),
    default=10.0,
    metavar="NM",
    help="The width of each band in a formula.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path | str | None], overwrite: bool, suffix: str = ""
) -> None:
    """Refuse, before any work, to write where that would destroy something, or with another `suffix`."""
    from scanner.store import refuse_harmful_outputs

    outputs = list(outputs)
    if wrong := next((path for path in outputs if suffix and path.suffix.lower() != suffix), None):
        raise InputError(f"Cannot write {wrong}: the extension must be {suffix}.")
    refuse_harmful_outputs(outputs, [Path(path) for path in inputs if path], overwrite)


def save_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", newline="")
    click.echo(f"Wrote {path}")


def stacked(*options: Decorator) -> Decorator:
    """Return one decorator that adds these options, in this order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate
