"""The commands that set up a rig: doctor, jog and calibrate."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from hscube.errors import HsscanError, InputError
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices import RigOptions
    from scanner.models import CalibrationHints, PanelHalf

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}
MAX_TURN_DEG = 720
Turn = tuple[float, float]


@click.command()
@rig_options()
def doctor(options: RigOptions) -> None:
    """Check the rig and this computer, and say how to fix what is wrong.

    The prisms turn. No setting is changed.
    """
    from scanner.service import own_rig, run_checks

    failures = 0
    with own_rig(options):
        for level, subject, found, fix in run_checks(options):
            click.echo(f"{click.style(f'{level:<5}', fg=_COLOURS[level])}{subject:<14}{found}")
            if fix:
                click.echo(f"{'':<19}{fix}")
            failures += level == "FAIL"
    if failures:
        raise HsscanError(f"The rig is not ready: {failures} of the checks failed.")
    click.echo("The rig is ready to scan.")


@click.command()
@rig_options()
@click.option(
    "--by", type=(float, float), metavar="DEG DEG", help="Turn prisms 1 and 2 by this much, without asking."
)
@click.option(
    "--zero", is_flag=True, help="Take the place where the prisms end as their zero, without asking."
)
def jog(options: RigOptions, by: Turn | None, zero: bool) -> None:
    """Turn the prisms by hand, and set the zero of a rig without home switches.

    At the zero, both prisms have their thick side to the right, looking at the scene.
    """
    from scanner.devices import DeviceOpener, set_parked
    from scanner.service import own_rig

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
    with own_rig(options), closing(DeviceOpener(replace(options, config=from_here)).motors()) as motors:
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


def _set_zero(options: RigOptions) -> None:
    from scanner.devices import set_parked
    from scanner.store import References

    references = References(options.data_dir)
    pointing = references.apply(options.config).pointing
    if pointing.calibrated:  # the calibration was measured from the old zero
        references.remember(pointing=pointing.model_copy(update={"calibrated": False}))
    set_parked(options.data_dir, True)
    click.echo("The zero is set. Run `hsscan calibrate` to measure how far off it is.")


@click.command()
@rig_options()
@click.option(
    "--panel",
    type=click.Choice(["above", "below"], case_sensitive=False),
    help="Where the panel stands from the middle of the view. It tells a mirrored image.",
)
@click.option("--keep-wedge", is_flag=True, help="Trust the config's wedge angle, and measure the rest.")
@click.option("--check", is_flag=True, help="Only check the stored pointing, with the camera, in seconds.")
def calibrate(options: RigOptions, panel: PanelHalf | None, keep_wedge: bool, check: bool) -> None:
    """Measure and store the pointing and the beam, on the level white panel's edges, in two minutes."""
    from scanner.models import CalibrationHints
    from scanner.service import own_data, own_rig

    if check and (panel or keep_wedge):
        raise InputError("--check measures nothing new, so it takes neither --panel nor --keep-wedge.")
    if check and options.config.camera.index is None and not options.simulate:
        raise InputError("--check needs the review camera. Set camera.index in the config.")
    stated_deg = options.config.panel.centre_deg
    if panel and stated_deg and (stated_deg[1] < 0 if panel == "above" else stated_deg[1] > 0):
        raise InputError(f"--panel says {panel}, but panel.centre_deg is {list(stated_deg)}. Correct one.")
    with own_rig(options), own_data(options.data_dir):
        if check:
            _check(options)
        else:
            _calibrate(options, CalibrationHints(panel_half=panel, keep_wedge=keep_wedge))


def _check(options: RigOptions) -> None:
    from scanner.acquire.calibration import check_pointing
    from scanner.devices import open_rig

    with open_rig(options) as rig:
        found = check_pointing(rig, options)
    if not found.passed:
        raise HsscanError(found.message)
    click.echo(found.message)


def _calibrate(options: RigOptions, hints: CalibrationHints) -> None:
    from contextlib import closing

    from scanner.cli.terminal import Terminal
    from scanner.models import CALIBRATION_STEPS, Stopped
    from scanner.service import DeviceSupervisor
    from scanner.store import References

    with Terminal(len(CALIBRATION_STEPS), "steps") as terminal, closing(DeviceSupervisor(options)) as devices:
        try:
            devices.calibrate(hints, terminal.report, terminal.stop_requested)
        except InputError:
            raise
        except (Stopped, HsscanError) as error:
            cause = "Interrupted." if terminal.stop_requested() else str(error)
            raise HsscanError(f"{cause}\nThe pointing is unchanged.") from error
    references = References(options.data_dir)
    click.echo("\n".join([*references.calibration().lines(), f"Stored in {references.folder}"]))
