"""The entry point: gathers the commands, and turns errors into plain lines and exit statuses.

Each command imports what it needs when it runs, so that `--help` and the light commands start at once.
"""

import sys

import click

from hscube.errors import HsscanError, InputError
from scanner.cli import cassi, daemon, files, results, rig, scanning, train

FAILED, REFUSED = 1, 2


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="hsscan")
def hsscan() -> None:
    """Run a Risley-prism hyperspectral scanner, restore its cubes and design coded apertures."""


for _command in (
    *(scanning.demo, scanning.scan, scanning.white),
    *(rig.doctor, rig.jog, rig.calibrate),
    *(daemon.serve, daemon.list_scans, daemon.watch, daemon.pause, daemon.resume, daemon.cancel),
    *(results.process, results.indices, results.table, results.report),
    *(files.convert, files.info, files.compare_spectra, files.restore_cube),
    train.train,
    cassi.cassi,
):
    hsscan.add_command(_command)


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
    except MemoryError:
        message, status = (
            "There is not enough memory. Close other programs, or work on a smaller part.",
            FAILED,
        )
    click.echo(message, err=True)
    return status


def main() -> None:
    sys.exit(run())
