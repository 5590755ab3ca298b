"""`hsscan white`"""

from typing import TYPE_CHECKING, Any

import click

from scanner.cli.request_options import grid_options, validated
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices.connect import RigOptions


@click.command("white")
@rig_options()
@click.option(
    "--kind",
    type=click.Choice(["panel", "target", "hand", "dark"]),
    help="target: a white that fills the field, which also gives the flat. hand: a white held in front. "
    "dark: the lens is capped. Default: target if a grid is given, else panel.",
)
@grid_options
def command(options: "RigOptions", **given: Any) -> None:
    """Capture and store a white or a dark. While a daemon has the rig, use its page or POST /white."""
    from scanner.acquire.control import Stopped
    from scanner.cli.terminal import Terminal
    from scanner.service.admission import estimate
    from scanner.service.foreground import capture
    from scanner.service.records import WhiteOrder
    from scanner.store.references import References

    order = validated(WhiteOrder, given)
    plan = estimate(order.request, options, can_stream=True)
    with Terminal(plan.pixels_total if order.chosen_kind == "target" else 0) as terminal:
        try:
            capture(order.chosen_kind, order.request, options, terminal)
        except Stopped:
            raise click.Abort from None
    references = References(options.data_dir)
    click.echo(f"Stored the {order.chosen_kind} reference in {references.folder}")
    if order.chosen_kind != "dark" and (white := references.last_white()):
        click.echo(f"It peaks at {white.peak_share:.0%} of full scale in {white.exposure_ms:g} ms.")
