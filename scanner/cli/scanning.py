"""The commands that scan with no daemon: demo, scan and white."""

import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import HsscanError, InputError
from scanner.cli.rig_options import rig_options
from scanner.cli.shared_options import stacked

if TYPE_CHECKING:
    from scanner.devices import RigOptions
    from scanner.models import Estimate, ScanSettings
    from scanner.store import ScanFolder

_DEMO_ROWS = {"raw": "10 ms, raw", "hs-dncnn": "10 ms, HS-DnCNN", "default": "10 ms, restored"}


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(
            f"{text!r} is not numbers with commas between them and '.' as decimal mark."
        ) from None


def _exposures(text: str) -> list[float] | str:
    return "auto" if text.lower() == "auto" else _numbers(text)


def _pair(text: str) -> tuple[float, float]:
    if len(numbers := _numbers(text)) != 2:
        raise ValueError(f"{text!r} is not two numbers with a comma between them.")
    return numbers[0], numbers[1]


def _position(text: str) -> dict[str, float]:
    return dict(zip(("latitude", "longitude"), _pair(text), strict=True))


grid_options = stacked(
    click.option("--rows", type=int, help="Pixels from top to bottom. Default: 30."),
    click.option("--cols", type=int, help="Pixels from left to right. Default: 40."),
    click.option(
        "--pitch", "pitch_deg", type=float, metavar="DEG", help="Default: 0.2, or what fits the reach."
    ),
)
scan_options = stacked(
    grid_options,
    click.option(
        "--exposures", "exposures_ms", type=_exposures, metavar="MS,...|auto", help="Default: 10,50,200."
    ),
    click.option(
        "--mode", type=click.Choice(["step", "sweep"]), help="Default: sweep one exposure of up to 50 ms."
    ),
    click.option(
        "--centre", "centre_deg", type=_pair, metavar="U,V", help="Zoom here: degrees right and up."
    ),
    click.option(
        "--point",
        "points_deg",
        type=_pair,
        metavar="U,V",
        multiple=True,
        help="Measure here; repeat for more.",
    ),
    click.option("--preview", is_flag=True, default=None, help="Take a coarse look at the whole field."),
    click.option("--white", type=click.Choice(["panel", "target", "hand"]), help="Default: panel."),
    click.option("--method", help="The restoration method. Default: the config's."),
    *(
        click.option(f"--{label}", help="A label to store with the scan.")
        for label in ("name", "plot", "site", "crop", "operator", "notes")
    ),
    click.option("--position", type=_position, metavar="LAT,LON", help="Where the scanner stands."),
)


@click.command()
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Left out: a new hsscan-demo.")
@click.option("--rows", type=click.IntRange(7, 100), default=32)
@click.option("--cols", type=click.IntRange(7, 100), default=64)
def demo(out: Path | None, rows: int, cols: int) -> None:
    """Scan a simulated crop at 10, 50 and 200 ms, restore the 10 ms cube and draw the result."""
    from scanner.cli.terminal import Terminal
    from scanner.devices import simulated_options
    from scanner.models import ScanRequest, Stopped
    from scanner.outputs import draw_exposures
    from scanner.service import require_free_folder, scan_into
    from scanner.store import ScanFolder

    fresh = (Path(f"hsscan-demo-{number}".removesuffix("-1")) for number in itertools.count(1))
    folder = out or next(path for path in fresh if not path.exists())
    require_free_folder(folder)
    request = ScanRequest(name="Demo", rows=rows, cols=cols, exposures_ms=[10, 50, 200])
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_dir,
        Terminal(rows * cols) as terminal,
    ):
        try:
            scan_into(ScanFolder(folder), request, simulated_options(Path(data_dir)), terminal)
        except Stopped:
            raise HsscanError("Interrupted.") from None
        if not (comparison := ScanFolder(folder).comparison()):
            raise HsscanError(f"The scan is in {folder}, but the methods were not compared.")
        terminal.announce("drawing")
        draw_exposures(ScanFolder(folder), folder / "demo.png")
    click.echo(f"{'Against 200 ms':18} PSNR      SSIM")
    for key, name in _DEMO_ROWS.items():
        scores = comparison[key]
        click.echo(f"{name:18} {scores['psnr_db']:4.1f} dB   {scores['ssim']:.3f}")
    click.echo(f"The scan is in {folder}, and its picture is {folder / 'demo.png'}.")


@click.command()
@rig_options(one_off=True)
@scan_options
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The scan's folder. Required.")
@click.option("--resume", is_flag=True, help="Finish the interrupted scan in --out.")
@click.option("--confirm", is_flag=True, help="With --resume: what the scan asked for has been done.")
@click.option(
    "--estimate", "only_estimate", is_flag=True, help="Tell the duration and size, and scan nothing."
)
def scan(
    options: RigOptions, out: Path | None, resume: bool, confirm: bool, only_estimate: bool, **given: Any
) -> None:
    """Scan into a folder, restore the cube and give the verdict. Ctrl-C stops, and loses nothing."""
    from scanner.models import ScanRequest, validated
    from scanner.service import estimate, request_to_finish, require_free_folder
    from scanner.store import ScanFolder

    request: ScanSettings = validated(ScanRequest, given)
    if only_estimate:
        click.echo(_describe(estimate(request, options)))
        return
    if out is None:
        raise InputError("Give the scan's folder with --out DIR.")
    if confirm and not resume:
        raise InputError("--confirm answers a stopped scan, so it goes with --resume.")
    if resume:
        request = _unchanged(request_to_finish(ScanFolder(out)), request)
    else:
        require_free_folder(out)
    plan = estimate(request, options)
    if not resume:
        click.echo(_describe(plan))
    _scan(ScanFolder(out), request, options, plan, confirm)
    click.echo("\n".join([f"Wrote {out}", *ScanFolder(out).results().verdict_lines()]))


def _describe(plan: Estimate) -> str:
    return (
        f"{plan.rows} x {plan.cols} pixels in {plan.mode} mode: about {plan.expected_s:.0f} s, "
        f"and up to {plan.disk_bytes / 1e6:.0f} MB of disk."
    )


def _unchanged(begun: ScanSettings, asked: ScanSettings) -> ScanSettings:
    for name in sorted(asked.model_fields_set):
        if asked.model_dump()[name] != begun.model_dump()[name]:
            raise InputError(
                f"This scan was begun with {name} = {getattr(begun, name)!r}, which a resume cannot change."
            )
    return begun


def _scan(
    folder: ScanFolder, request: ScanSettings, options: RigOptions, plan: Estimate, confirmed: bool
) -> None:
    from scanner.cli.terminal import Terminal
    from scanner.models import NeedsUser, RestorationFailed, Stopped, disk_advice
    from scanner.service import scan_into

    with Terminal(plan.pixels_total) as terminal:
        try:
            scan_into(folder, request, options, terminal, confirmed)
        except InputError:
            raise
        except RestorationFailed as error:
            click.echo("\n".join(folder.results().verdict_lines()))
            raise HsscanError(f"{error}\nThe measured cube is ready. `hsscan process` retries.") from error
        except (Stopped, HsscanError, OSError) as error:
            cause = disk_advice(error) if isinstance(error, OSError) else str(error)
            lines = ["Interrupted." if terminal.stop_requested() else cause]
            if folder.has_raw:
                flags = "--resume --confirm" if isinstance(error, NeedsUser) else "--resume"
                lines.append(
                    f"What was measured is safe in {folder.path}. To go on, repeat the command with {flags}."
                )
            elif isinstance(error, NeedsUser):
                lines.append("Nothing was measured yet. To try again, repeat the command.")
                if options.simulate:
                    lines[-1] += " A simulated rig keeps its whites only in a --data-dir."
            raise HsscanError("\n".join(lines)) from error


@click.command()
@rig_options()
@click.option(
    "--kind",
    type=click.Choice(["panel", "target", "hand", "dark"]),
    help="target: a white that fills the field, which also gives the flat. hand: a white held in front. "
    "dark: the lens is capped. Default: target if a grid is given, else panel.",
)
@grid_options
def white(options: RigOptions, **given: Any) -> None:
    """Capture and store a white or a dark. While a daemon has the rig, use its page or POST /white."""
    from scanner.cli.terminal import Terminal
    from scanner.models import Stopped, WhiteOrder, validated
    from scanner.service import capture_now, estimate
    from scanner.store import References

    order = validated(WhiteOrder, given)
    plan = estimate(request := order.as_request(), options)
    with Terminal(plan.pixels_total if order.chosen_kind == "target" else 0) as terminal:
        try:
            capture_now(order.chosen_kind, request, options, terminal)
        except Stopped:
            raise click.Abort from None
    references = References(options.data_dir)
    click.echo(f"Stored the {order.chosen_kind} reference in {references.folder}")
    if order.chosen_kind != "dark" and (white := references.last_white()):
        click.echo(f"It peaks at {white.peak_share:.0%} of full scale in {white.exposure_ms:g} ms.")
