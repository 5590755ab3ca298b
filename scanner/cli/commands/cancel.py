"""`hsscan cancel`"""

from typing import TYPE_CHECKING

import click

from scanner.cli.daemon_options import only_scan, scan_argument, with_client

if TYPE_CHECKING:
    from scanner.client import Client


@click.command("cancel")
@scan_argument
@with_client
def command(client: "Client", scan_id: str | None) -> None:
    """End a scan of the daemon for good, keeping what was measured. Default: the running one."""
    click.echo(client.cancel(scan_id or only_scan(client, "running")).headline)
