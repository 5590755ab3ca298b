"""The entry point: finds the commands and turns errors into plain lines and exit statuses."""

import importlib
import pkgutil
import sys

import click

from hscube.errors import HsscanError, InputError
from scanner.cli import commands

FAILED, REFUSED = 1, 2


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="hsscan")
def hsscan() -> None:
    """Run a Risley-prism hyperspectral scanner, restore its cubes and design coded apertures."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 1 failed, 2 refused before any work."""
    try:
        return hsscan.main(arguments, prog_name="hsscan", standalone_mode=False) or 0
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except click.Abort:
        message, status = "Interrupted.", FAILED
    except InputError as error:
        message, status = str(error), REFUSED
    except (HsscanError, OSError) as error:
        message, status = str(error), FAILED
    click.echo(message, err=True)
    return status


def main() -> None:
    sys.exit(run())
