"""`hsscan resume`"""

from typing import TYPE_CHECKING

import click

from scanner.cli.daemon_options import only_scan, scan_argument, with_client

if TYPE_CHECKING:
    from scanner.client import Client


@click.command("resume")
@scan_argument
@with_client
def command(client: "Client", scan_id: str | None) -> None:
    """Go on with a paused scan of the daemon, and with those that wait behind it."""
    click.echo(client.resume(scan_id or only_scan(client, "paused")).headline)
