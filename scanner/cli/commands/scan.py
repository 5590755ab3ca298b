"""`hsscan scan`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import HsscanError, InputError
from scanner.cli.request_options import scan_options, validated
from scanner.cli.rig_options import rig_options

if TYPE_CHECKING:
    from scanner.devices.connect import RigOptions
    from scanner.request import ScanRequest
    from scanner.service.records import Estimate, Summary


@click.command("scan")
@rig_options(one_off=True)
@scan_options
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The scan's folder. Required.")
@click.option("--resume", is_flag=True, help="Finish the interrupted scan in --out.")
@click.option("--confirm", is_flag=True, help="With --resume: what the scan asked for has been done.")
@click.option(
    "--estimate", "only_estimate", is_flag=True, help="Tell the duration and size, and scan nothing."
)
def command(
    options: "RigOptions", out: Path | None, resume: bool, confirm: bool, only_estimate: bool, **given: Any
) -> None:
    """Scan into a folder, restore the cube and give the verdict. Ctrl-C stops, and loses nothing."""
    from scanner.processing.verdict import Verdict
    from scanner.request import ScanRequest
    from scanner.service.admission import estimate
    from scanner.service.foreground import check_free, request_to_finish

    request = validated(ScanRequest, given)
    if only_estimate:
        click.echo(_describe(estimate(request, options, can_stream=True)))
        return
    if out is None:
        raise InputError("Give the scan's folder with --out DIR.")
    if confirm and not resume:
        raise InputError("--confirm answers a stopped scan, so it goes with --resume.")
    if resume:
        request = _unchanged(request_to_finish(out), request)
    else:
        check_free(out)
    plan = estimate(request, options, can_stream=True)
    if not resume:
        click.echo(_describe(plan))
    summary = _scan(out, request, options, plan, confirm)
    click.echo("\n".join([f"Wrote {out}", *Verdict.model_validate(summary.verdict).lines()]))


def _describe(plan: "Estimate") -> str:
    return (
        f"{plan.rows} x {plan.cols} pixels in {plan.mode} mode: about {plan.expected_s:.0f} s, "
        f"and up to {plan.disk_bytes / 1e6:.0f} MB of disk."
    )


def _unchanged(begun: "ScanRequest", asked: "ScanRequest") -> "ScanRequest":
    for name in sorted(asked.model_fields_set):
        if getattr(asked, name) != getattr(begun, name):
            raise InputError(
                f"This scan was begun with {name} = {getattr(begun, name)!r}, which a resume cannot change."
            )
    return begun


def _scan(
    out: Path, request: "ScanRequest", options: "RigOptions", plan: "Estimate", confirmed: bool
) -> "Summary":
    from scanner.acquire.control import NeedsUser, Stopped
    from scanner.cli.terminal import Terminal
    from scanner.service.errors import disk_advice
    from scanner.service.foreground import scan_into
    from scanner.store.folder import RAW

    with Terminal(plan.pixels_total) as terminal:
        try:
            return scan_into(out, request, options, terminal, confirmed)
        except InputError:
            raise
        except (Stopped, HsscanError, OSError) as error:
            cause = disk_advice(error) if isinstance(error, OSError) else str(error)
            lines = ["Interrupted." if terminal.stop_requested() else cause]
            if (out / RAW).exists():
                flags = "--resume --confirm" if isinstance(error, NeedsUser) else "--resume"
                lines.append(
                    f"What was measured is safe in {out}. To go on, repeat the command with {flags}."
                )
            elif isinstance(error, NeedsUser):
                lines.append("Nothing was measured yet, so to resume is to repeat the command.")
                lines[-1] += " A simulated rig keeps its whites only in a --data-dir." * options.simulate
            raise HsscanError("\n".join(lines)) from error
