"""`hsscan serve`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from scanner.cli.request_options import validated
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices.connect import RigOptions


@click.command("serve")
@rig_options()
@click.option("--host", help="The address to listen on. Default: the config's, or 127.0.0.1.")
@click.option("--port", type=int, help="Default: the config's, or 8000. With 0, any free port.")
@click.option("--token", envvar="HSSCAN_TOKEN", show_envvar=True, help="Needed on any address but loopback.")
def command(options: "RigOptions", **given: Any) -> None:
    """Run the daemon: the queue of scans, the REST interface and the page."""
    from scanner.api.server import serve
    from scanner.config import Service

    given = {name: value for name, value in given.items() if value is not None}
    config = options.config.model_copy(
        update={"service": validated(Service, dict(options.config.service) | given)}
    )
    serve(
        replace(options, config=config),
        lambda url: click.echo(f"hsscan is serving {url} from {options.data_dir}"),
    )
