"""`hsscan calibrate`"""

from typing import TYPE_CHECKING

import click

from hscube.errors import HsscanError, InputError
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.acquire.calibration.records import Knowledge, PanelHalf
    from scanner.devices.connect import RigOptions


@click.command("calibrate")
@rig_options()
@click.option(
    "--panel",
    type=click.Choice(["above", "below"], case_sensitive=False),
    help="Where the panel stands from the middle of the view. It tells a mirrored image.",
)
@click.option("--keep-wedge", is_flag=True, help="Trust the config's wedge angle, and measure the rest.")
@click.option("--check", is_flag=True, help="Only check the stored pointing, with the camera, in seconds.")
def command(options: "RigOptions", panel: "PanelHalf | None", keep_wedge: bool, check: bool) -> None:
    """Measure and store the pointing, on the edges of the level white panel. It takes about a minute."""
    from scanner.acquire.calibration.records import Knowledge
    from scanner.service.locks import own_data, own_rig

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
            _calibrate(options, Knowledge(panel_half=panel, keep_wedge=keep_wedge))


def _check(options: "RigOptions") -> None:
    from scanner.acquire.calibration.check import check_pointing
    from scanner.devices.connect import open_rig

    with open_rig(options) as rig:
        found = check_pointing(rig, options)
    if not found.passed:
        raise HsscanError(found.message)
    click.echo(found.message)


def _calibrate(options: "RigOptions", knowledge: "Knowledge") -> None:
    from contextlib import closing

    from scanner.acquire.calibration.records import STEPS, Calibration, report_path
    from scanner.acquire.control import Stopped
    from scanner.cli.terminal import Terminal
    from scanner.service.supervisor import DeviceSupervisor
    from scanner.store.references import References

    with Terminal(len(STEPS), "steps") as terminal, closing(DeviceSupervisor(options)) as devices:
        try:
            devices.calibrate(knowledge, terminal.report, terminal.stop_requested)
        except InputError:
            raise
        except (Stopped, HsscanError) as error:
            cause = "Interrupted." if terminal.stop_requested() else str(error)
            raise HsscanError(f"{cause}\nThe pointing is unchanged.") from error
    folder = References(options.data_dir).folder
    result = Calibration.model_validate_json(report_path(folder).read_bytes())
    click.echo("\n".join([*result.lines(), f"Stored in {folder}"]))
