"""`hsscan doctor`."""

from typing import TYPE_CHECKING

import click

from hscube.errors import HsscanError
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices.connect import RigOptions

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


@click.command()
@rig_options()
def command(options: "RigOptions") -> None:
    """Check the rig and this computer, and say how to fix what is wrong.

    The prisms turn. No setting is changed.
    """
    from scanner.cli.checkup import checkup
    from scanner.service.locks import own_rig

    failures = 0
    with own_rig(options):
        for level, subject, found, fix in checkup(options):
            click.echo(f"{click.style(f'{level:<5}', fg=_COLOURS[level])}{subject:<14}{found}")
            if fix:
                click.echo(f"{'':<19}{fix}")
            failures += level == "FAIL"
    if failures:
        raise HsscanError(f"The rig is not ready: {failures} of the checks failed.")
    click.echo("The rig is ready to scan.")
