"""`hsscan jog`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from hscube.errors import InputError
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices.connect import RigOptions

MAX_TURN_DEG = 720
Turn = tuple[float, float]


@click.command()
@rig_options()
@click.option(
    "--by", type=(float, float), metavar="DEG DEG", help="Turn prisms 1 and 2 by this much, without asking."
)
@click.option(
    "--zero", is_flag=True, help="Take the place where the prisms end as their zero, without asking."
)
def command(options: "RigOptions", by: Turn | None, zero: bool) -> None:
    """Turn the prisms by hand, and set the zero of a rig without home switches.

    At the zero, both prisms have their thick side to the right, looking at the scene.
    """
    from scanner.devices.connect import Wires
    from scanner.devices.parking import set_parked
    from scanner.service.locks import own_rig

    settings = options.config.motors
    if zero and settings.home_switches:
        raise InputError(
            "The home switches set this rig's zero. If it has none, set motors.home_switches = false."
        )
    if by and not _allowed(by):
        raise InputError(f"A prism turns by at most {MAX_TURN_DEG} degrees at a time.")
    asks = not (by or zero)
    from_here = options.config.model_copy(
        update={"motors": settings.model_copy(update={"home_switches": False})}
    )
    with own_rig(options), closing(Wires(replace(options, config=from_here)).motors()) as motors:
        motors.home()
        for turn in _typed_turns() if asks else filter(None, [by]):
            set_parked(options.data_dir, False)
            first, second = motors.position()
            motors.move_to((first + turn[0], second + turn[1]))
            click.echo("Turned by {:+.3f} and {:+.3f} degrees in all.".format(*motors.position()))
        if zero or (asks and not settings.home_switches and click.confirm("Is this the zero?")):
            _set_zero(options)


def _allowed(turn: Turn) -> bool:
    return all(abs(degrees) <= MAX_TURN_DEG for degrees in turn)


def _typed_turns() -> Iterator[Turn]:
    click.echo("Type the degrees to turn prism 1 and prism 2, such as: 5 -0.5. An empty line ends.")
    while words := click.prompt("Turn", default="", show_default=False).replace(",", ".").split():
        try:
            first, second = map(float, words)
        except ValueError:
            click.echo("Type two numbers with a space between them.")
            continue
        if _allowed((first, second)):
            yield first, second
        else:
            click.echo(f"The limit is {MAX_TURN_DEG} degrees.")


def _set_zero(options: "RigOptions") -> None:
    from scanner.devices.parking import set_parked
    from scanner.store.references import References

    references = References(options.data_dir)
    pointing = references.apply(options.config).pointing
    if pointing.calibrated:  # that was from the old zero
        references.remember(pointing=pointing.model_copy(update={"calibrated": False}))
    set_parked(options.data_dir, True)
    click.echo("The zero is set. Run `hsscan calibrate` to measure how far off it is.")
