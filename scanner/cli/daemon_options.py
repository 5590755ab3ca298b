"""How the commands that talk to a running daemon find it, and the scan that they mean."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError

if TYPE_CHECKING:
    from scanner.client import Client
    from scanner.service.records import State


def _not_empty(context: click.Context, argument: click.Parameter, scan_id: str | None) -> str | None:
    if scan_id is not None and not scan_id.strip():  # an unset shell variable must not mean the running scan
        raise click.BadParameter("the scan's id is empty.")
    return scan_id


scan_argument = click.argument("scan_id", metavar="[SCAN]", required=False, callback=_not_empty)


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


def only_scan(client: "Client", *states: "State") -> str:
    """Return the one scan in the first of `states` that has any. Nothing is guessed among several."""
    for state in states:
        found = [scan.id for scan in client.scans(state=state, limit=500) if not scan.held_by]
        if len(found) > 1:
            raise InputError(f"{len(found)} scans are {state}. Name one; `hsscan list` shows them.")
        if found:
            return found[0]
    raise InputError(f"No scan is {' or '.join(states)}. Name one; `hsscan list` shows them.")
