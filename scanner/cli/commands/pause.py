"""`hsscan pause`"""

from typing import TYPE_CHECKING

import click

from scanner.cli.daemon_options import only_scan, scan_argument, with_client

if TYPE_CHECKING:
    from scanner.client import Client


@click.command("pause")
@scan_argument
@with_client
def command(client: "Client", scan_id: str | None) -> None:
    """Pause a scan of the daemon. Default: the running one."""
    click.echo(client.pause(scan_id or only_scan(client, "running")).headline)
