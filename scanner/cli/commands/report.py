"""hsscan report"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scanner.cli import result_options as shared

if TYPE_CHECKING:
    from scanner.processing.results import Source


@click.command()
@click.argument("scan", type=shared.PATH)
@shared.source
@click.option(
    "--out", type=shared.PATH, help="Left out: report.html in the scan's folder, or beside the cube."
)
@shared.overwrite
def command(scan: Path, source: "Source", out: Path | None, overwrite: bool) -> None:
    """Write a scan's report as one HTML file.

    SCAN is a scan folder or a cube file.
    """
    from scanner.processing.report import report_html
    from scanner.processing.results import load_result

    out = out or (scan / "report.html" if scan.is_dir() else scan.with_suffix(".html"))
    shared.check_text_target(out, ".html", overwrite)
    shared.save_text(out, report_html(load_result(scan, source)))
