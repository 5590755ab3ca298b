"""The routes that hand out files: cubes in other formats, spectra, reports and tables."""

import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, FastAPI, Query, Response
from fastapi.responses import FileResponse
from pydantic import Field

from hscube.errors import InputError
from scanner.api.dependencies import KnownScan, Service, refusals
from scanner.api.result_access import RegionText, ResultsFolder, Workers, has_results, media
from scanner.api.results import BinnedPixels
from scanner.processing.export import ExportOptions
from scanner.processing.indices import BAND_WIDTH_NM
from scanner.processing.results import Source
from scanner.request import Strict
from scanner.service.admission import MB
from scanner.web.packing import Format, pack_cube, pack_report, pack_table
from scanner.web.spectra import spectrum_csv

MAX_TABLE_SCANS, MAX_TABLE_REGIONS = 5_000, 100
SCRATCH = "downloads"
CSV, HTML, BYTES = "text/csv", "text/html", "application/octet-stream"


@asynccontextmanager
async def _clear_scratch(app: FastAPI) -> AsyncIterator[None]:
    """Remove what a crash in the middle of a download has left."""
    shutil.rmtree(app.state.service.data_dir / SCRATCH, ignore_errors=True)
    yield


router = APIRouter(tags=["downloads"], responses=refusals(404, 409, 429), lifespan=_clear_scratch)


class ExportOrder(ExportOptions):
    format: Format = Field("envi", description="`envi` is a zip of the header and the data.")
    region: RegionText | None = None


class TableOrder(Strict):
    source: Source = "best"
    region: list[RegionText] = Field([], max_length=MAX_TABLE_REGIONS, description="A row for each.")
    width_nm: float = Field(BAND_WIDTH_NM, ge=0.1, le=200)


class SearchedTableOrder(TableOrder):
    q: str = Field("", max_length=200, description="Words that a scan's id or labels must hold.")


def _scratch(scan: KnownScan, service: Service) -> Iterator[Path]:
    """A folder that lasts until the answer is sent. On the data's disk, as /tmp may be in memory."""
    root = service.data_dir / SCRATCH
    root.mkdir(exist_ok=True)
    needed_mb = scan.plan.disk_bytes / MB + service.config.service.keep_free_mb
    if (free_mb := shutil.disk_usage(root).free / MB) < needed_mb:  # never at the cost of a running scan
        raise InputError(
            f"An export needs {needed_mb:,.0f} MB free on the disk, which has {free_mb:,.0f} MB."
        )
    with TemporaryDirectory(dir=root) as folder:
        yield Path(folder)


@router.get("/scans/{scan_id}/export", response_class=FileResponse, responses=media(BYTES))
async def export_cube(
    folder: ResultsFolder,
    lanes: Workers,
    scratch: Annotated[Path, Depends(_scratch)],
    order: Annotated[ExportOrder, Query()],
) -> FileResponse:
    """The cube in another format, as `hsscan convert` writes it."""
    options = ExportOptions(**{name: getattr(order, name) for name in ExportOptions.model_fields})
    file = await lanes.files.run(pack_cube, folder, scratch, order.format, options)
    return FileResponse(file, media_type=BYTES, filename=file.name)


@router.get("/scans/{scan_id}/spectrum.csv", response_class=Response, responses=media(CSV))
async def export_spectrum(
    folder: ResultsFolder, lanes: Workers, pixels: Annotated[BinnedPixels, Query()]
) -> Response:
    box = pixels.region
    name = f"{folder.name}-rows-{box.top}-{box.bottom}-cols-{box.left}-{box.right}.csv"
    return _attachment(
        name, await lanes.views.run(spectrum_csv, folder, pixels.source, box, pixels.bin_nm), CSV
    )


@router.get("/scans/{scan_id}/report.html", response_class=Response, responses=media(HTML))
async def export_report(folder: ResultsFolder, lanes: Workers, source: Source = "best") -> Response:
    """The verdict, pictures and indices, in one file that needs no network."""
    return _attachment(*await lanes.files.run(pack_report, folder, source), HTML)


@router.get("/scans/{scan_id}/table.csv", response_class=Response, responses=media(CSV))
async def export_indices(
    folder: ResultsFolder, lanes: Workers, order: Annotated[TableOrder, Query()]
) -> Response:
    """Every index of one scan, in a row for each region."""
    table = await lanes.files.run(pack_table, [folder], order.source, order.region, order.width_nm)
    return _attachment(f"{folder.name}-indices.csv", table, CSV)


@router.get("/table.csv", response_class=Response, responses=media(CSV))
async def export_table(
    service: Service, lanes: Workers, order: Annotated[SearchedTableOrder, Query()]
) -> Response:
    """Every index of the matching scans that have results, oldest first. Previews are left out."""
    scans, total = service.scans(order.q, limit=MAX_TABLE_SCANS)
    if total > MAX_TABLE_SCANS:
        raise InputError(f"{total} scans match, and a table holds {MAX_TABLE_SCANS}. Search for fewer.")
    folders = [service.folder(scan.id) for scan in reversed(scans) if has_results(scan) and not scan.preview]
    table = await lanes.files.run(pack_table, folders, order.source, order.region, order.width_nm)
    return _attachment("indices.csv", table, CSV)


def _attachment(name: str, text: str, media_type: str) -> Response:
    disposition = f"attachment; filename*=utf-8''{quote(name)}"  # a folder can be renamed to anything
    return Response(text, headers={"Content-Disposition": disposition}, media_type=media_type)
