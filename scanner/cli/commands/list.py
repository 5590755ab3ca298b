"""`hsscan list`"""

from typing import TYPE_CHECKING, Any

import click

from scanner.cli.daemon_options import with_client

if TYPE_CHECKING:
    from scanner.client import Client
    from scanner.service.records import Scan

HEADINGS = ("SCAN", "STATE", "PIXELS", "PLOT", "NAME", "REMARK")


@click.command("list")
@click.argument("words", nargs=-1)
@click.option("--state", help="Only scans in this state, such as paused or done.")
@click.option("--limit", type=int, default=20, help="The most scans to show.")
@click.option("--offset", type=int, default=0, help="How many of the newest to skip.")
@click.option("--json", "as_json", is_flag=True, help="Print each whole record, one a line.")
@with_client
def command(client: "Client", words: tuple[str, ...], as_json: bool, **selection: Any) -> None:
    """List the daemon's scans, newest first. WORDS are looked for in their ids and labels."""
    scans = client.scans(" ".join(words), **selection)
    if as_json:
        for scan in scans:
            click.echo(scan.model_dump_json())
        return
    rows = [HEADINGS, *map(_row, scans)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _row(scan: "Scan") -> tuple[str, ...]:
    remark = scan.message or (scan.verdict or {}).get("summary", "")
    cells = (scan.id, scan.state, f"{scan.pixels_done}/{scan.pixels_total}", scan.plot, scan.name, remark)
    # A label must not be able to steer the terminal.
    return tuple("".join(letter if letter.isprintable() else " " for letter in cell) for cell in cells)
