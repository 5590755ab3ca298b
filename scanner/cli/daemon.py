"""The commands of the daemon: serve, and those that talk to a running one."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.client import Client
    from scanner.devices import RigOptions
    from scanner.models import Scan, State

HEADINGS = ("SCAN", "STATE", "PIXELS", "PLOT", "NAME", "REMARK")


def _not_empty(context: click.Context, argument: click.Parameter, scan_id: str | None) -> str | None:
    if scan_id is not None and not scan_id.strip():  # an unset shell variable must not mean the running scan
        raise click.BadParameter("the scan's id is empty.")
    return scan_id


scan_argument = click.argument("scan_id", metavar="[SCAN]", required=False, callback=_not_empty)
hold_option = click.option(
    "--hold-queue", is_flag=True, help="Let the next scan wait for a resume of its own."
)


def with_client(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --url and --token, and hand the command a client as its first argument."""

    @click.option("--url", help="The daemon's address. Default: HSSCAN_URL, or this computer's port 8000.")
    @click.option("--token", help="Its token, if it has one. Default: HSSCAN_TOKEN.")
    @wraps(command)
    def connected(url: str | None, token: str | None, **options: Any) -> Any:
        from scanner.client import Client

        with Client(url, token) as client:
            return command(client, **options)

    return connected


def only_scan(client: Client, *states: State) -> str:
    """Return the one scan in the first of `states` that has any. Nothing is guessed among several."""
    for state in states:
        found = [scan.id for scan in client.scans(state=state, limit=500) if not scan.held_by]
        if len(found) > 1:
            raise InputError(f"{len(found)} scans are {state}. Name one; `hsscan list` shows them.")
        if found:
            return found[0]
    raise InputError(f"No scan is {' or '.join(states)}. Name one; `hsscan list` shows them.")


@click.command()
@rig_options()
@click.option("--host", help="The address to listen on. Default: the config's, or 127.0.0.1.")
@click.option("--port", type=int, help="Default: the config's, or 8000. With 0, any free port.")
@click.option("--token", envvar="HSSCAN_TOKEN", show_envvar=True, help="Needed on any address but loopback.")
def serve(options: RigOptions, **given: Any) -> None:
    """Run the daemon: the queue of scans, the REST interface and the page."""
    from scanner.api import run_server
    from scanner.models import ServiceConfig, validated

    given = {name: value for name, value in given.items() if value is not None}
    config = options.config.model_copy(
        update={"service": validated(ServiceConfig, dict(options.config.service) | given)}
    )
    run_server(
        replace(options, config=config),
        lambda url: click.echo(f"hsscan is serving {url} from {options.data_dir}"),
    )


@click.command("list")
@click.argument("words", nargs=-1)
@click.option("--state", help="Only scans in this state, such as paused or done.")
@click.option("--limit", type=int, default=20, help="The most scans to show.")
@click.option("--offset", type=int, default=0, help="How many of the newest to skip.")
@click.option("--json", "as_json", is_flag=True, help="Print each whole record, one a line.")
@with_client
def list_scans(client: Client, words: tuple[str, ...], as_json: bool, **selection: Any) -> None:
    """List the daemon's scans, newest first. WORDS are looked for in their ids and labels."""
    scans = client.scans(" ".join(words), **selection)
    if as_json:
        for scan in scans:
            click.echo(scan.model_dump_json())
        return
    rows = [HEADINGS, *map(_row, scans)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _row(scan: Scan) -> tuple[str, ...]:
    remark = scan.message or " ".join(
        [*(scan.verdict.lines()[:1] if scan.verdict else []), *scan.interruptions[-1:]]
    )
    cells = (scan.id, scan.state, f"{scan.pixels_done}/{scan.pixels_total}", scan.plot, scan.name, remark)
    return tuple(map(_printable, cells))


def _printable(label: str) -> str:
    """A label must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in label)


def _report(client: Client, scan: Scan) -> None:
    """Print a scan's new state, and which other scan the rig turns to."""
    click.echo(scan.headline)
    others = [other for other in client.queue().scans if other.id != scan.id]
    in_line = (other for other in others if other.state != "paused" or other.waits_for_user)
    if following := next(in_line, None):
        plot = f" of plot {_printable(following.plot)}" if following.plot else ""
        fate = {"paused": "waits for a resume", "running": "is running"}.get(
            following.state, "starts by itself"
        )
        click.echo(f"Next: scan {following.id}{plot} {fate}.")


@click.command()
@scan_argument
@with_client
def watch(client: Client, scan_id: str | None) -> None:
    """Follow a scan of the daemon to its verdict. Default: the one under way."""
    scan = client.wait(scan_id or only_scan(client, "running", "restoring", "queued", "paused"))
    click.echo(
        "\n".join([scan.headline, *scan.interruptions, *(scan.verdict.lines() if scan.verdict else [])])
    )


@click.command()
@scan_argument
@hold_option
@with_client
def pause(client: Client, scan_id: str | None, hold_queue: bool) -> None:
    """Pause a scan of the daemon. Default: the running one."""
    _report(client, client.pause(scan_id or only_scan(client, "running"), hold_queue))


@click.command()
@scan_argument
@hold_option
@with_client
def resume(client: Client, scan_id: str | None, hold_queue: bool) -> None:
    """Go on with a paused scan of the daemon, and with those that wait behind it."""
    _report(client, client.resume(scan_id or only_scan(client, "paused"), hold_queue))


@click.command()
@scan_argument
@hold_option
@with_client
def cancel(client: Client, scan_id: str | None, hold_queue: bool) -> None:
    """End a scan of the daemon for good, keeping what was measured. Default: the running one."""
    _report(client, client.cancel(scan_id or only_scan(client, "running"), hold_queue))
