"""`hsscan demo`"""

import itertools
import tempfile
from pathlib import Path

import click

_NAMES = {"raw": "10 ms, raw", "hs-dncnn": "10 ms, HS-DnCNN", "default": "10 ms, restored"}


@click.command("demo")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Left out: a new hsscan-demo.")
@click.option("--rows", type=click.IntRange(7, 100), default=32)
@click.option("--cols", type=click.IntRange(7, 100), default=64)
def command(out: Path | None, rows: int, cols: int) -> None:
    """Scan a simulated crop at 10, 50 and 200 ms, restore the 10 ms cube and draw the result."""
    from hscube.errors import HsscanError
    from scanner.acquire.control import Stopped
    from scanner.cli.terminal import Terminal
    from scanner.devices.connect import simulated_options
    from scanner.request import ScanRequest
    from scanner.service.foreground import check_free, scan_into

    fresh = (Path(f"hsscan-demo-{number}".removesuffix("-1")) for number in itertools.count(1))
    folder = out or next(path for path in fresh if not path.exists())
    check_free(folder)
    request = ScanRequest(name="Demo", rows=rows, cols=cols, exposures_ms=[10, 50, 200])
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_dir,
        Terminal(rows * cols) as terminal,
    ):
        try:
            summary = scan_into(folder, request, simulated_options(Path(data_dir)), terminal)
        except Stopped:
            raise HsscanError("Interrupted.") from None
        terminal.announce("drawing")
        from scanner.processing.exposures_picture import draw_exposures

        draw_exposures(folder, folder / "demo.png")
    click.echo(f"{'Against 200 ms':18} PSNR      SSIM")
    for key, name in _NAMES.items():
        scores = (summary.comparison or {})[key]
        click.echo(f"{name:18} {scores['psnr_db']:4.1f} dB   {scores['ssim']:.3f}")
    click.echo(f"The scan is in {folder}, and its picture is {folder / 'demo.png'}.")
