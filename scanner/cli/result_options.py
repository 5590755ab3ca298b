"""Options shared by the commands that read cubes and scans."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hscube.atomic import refuse_existing, replacing
from hscube.errors import InputError

if TYPE_CHECKING:
    from hscube.regions import Region

PATH = click.Path(path_type=Path)


def parse_region(text: str) -> "Region":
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


def check_text_target(path: Path, suffix: str, overwrite: bool) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"Cannot write {path}: the extension must be {suffix}.")
    refuse_existing(path, overwrite)


def save_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", newline="")
    click.echo(f"Wrote {path}")
