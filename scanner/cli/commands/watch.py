"""`hsscan watch`"""

from typing import TYPE_CHECKING

import click

from scanner.cli.daemon_options import only_scan, scan_argument, with_client

if TYPE_CHECKING:
    from scanner.client import Client


@click.command("watch")
@scan_argument
@with_client
def command(client: "Client", scan_id: str | None) -> None:
    """Follow a scan of the daemon to its verdict. Default: the one under way."""
    from scanner.processing.verdict import Verdict

    scan = client.wait(scan_id or only_scan(client, "running", "restoring", "queued", "paused"))
    click.echo("\n".join([scan.headline, *Verdict.model_validate(scan.verdict).lines()]))
