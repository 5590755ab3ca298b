"""The routes that hand out files: cubes in other formats, spectra, reports and tables."""

import asyncio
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
from scanner.analysis import BAND_WIDTH_NM, spectrum_csv
from scanner.api.dependencies import KnownScan, Pools, RegionText, ResultsFolder, Service, media, refusals
from scanner.api.results import BinnedPixels
from scanner.models import Source, Strict
from scanner.outputs import (
    DownloadFormat,
    ExportOptions,
    TableOptions,
    export_download,
    report_download,
    table_csv,
)
from scanner.store import require_room

MAX_TABLE_SCANS, MAX_TABLE_REGIONS = 5_000, 100
SCRATCH = "downloads"
_EXPORT_BYTES_PER_PIXEL = 3648 * 8 * 2  # the largest export: every band as float64, and its zip
CSV, HTML, BYTES = "text/csv", "text/html", "application/octet-stream"


@asynccontextmanager
async def _clear_scratch(app: FastAPI) -> AsyncIterator[None]:
    """Remove what a crash in the middle of a download has left."""
    shutil.rmtree(app.state.service.data_dir / SCRATCH, ignore_errors=True)
    yield


router = APIRouter(tags=["downloads"], responses=refusals(404, 409, 429), lifespan=_clear_scratch)


class ExportOrder(ExportOptions):
    format: DownloadFormat = Field("envi", description="`envi` is a zip of the header and the data.")
    region: RegionText | None = None


class TableOrder(Strict):
    source: Source = "best"
    region: list[RegionText] = Field([], max_length=MAX_TABLE_REGIONS, description="A row for each.")
    width_nm: float = Field(BAND_WIDTH_NM, ge=0.1, le=200)

    def as_options(self) -> TableOptions:
        return TableOptions(self.source, self.region, width_nm=self.width_nm)


class SearchedTableOrder(TableOrder):
    q: str = Field("", max_length=200, description="Words that a scan's id or labels must hold.")


def _scratch(scan: KnownScan, service: Service) -> Iterator[Path]:
    """A folder that lasts until the answer is sent. On the data's disk, as /tmp may be in memory."""
    root = service.data_dir / SCRATCH
    root.mkdir(exist_ok=True)
    needed_bytes = scan.plan.rows * scan.plan.cols * _EXPORT_BYTES_PER_PIXEL
    require_room(root, "An export", needed_bytes, service.config.service.keep_free_mb)
    with TemporaryDirectory(dir=root) as folder:
        yield Path(folder)


@router.get("/scans/{scan_id}/export", response_class=FileResponse, responses=media(BYTES))
async def export_cube(
    folder: ResultsFolder,
    pools: Pools,
    scratch: Annotated[Path, Depends(_scratch)],
    order: Annotated[ExportOrder, Query()],
) -> FileResponse:
    """The cube in another format, as `hsscan convert` writes it."""
    options = ExportOptions(**{name: getattr(order, name) for name in ExportOptions.model_fields})
    file = await pools.files.run(export_download, folder, scratch, order.format, options)
    return FileResponse(file, media_type=BYTES, filename=file.name)


@router.get("/scans/{scan_id}/spectrum.csv", response_class=Response, responses=media(CSV))
async def export_spectrum(
    folder: ResultsFolder, pools: Pools, pixels: Annotated[BinnedPixels, Query()]
) -> Response:
    box = pixels.region
    name = f"{folder.name}-rows-{box.top}-{box.bottom}-cols-{box.left}-{box.right}.csv"
    return _attachment(
        name, await pools.views.run(spectrum_csv, folder, pixels.source, box, pixels.bin_nm), CSV
    )


@router.get("/scans/{scan_id}/report.html", response_class=Response, responses=media(HTML))
async def export_report(folder: ResultsFolder, pools: Pools, source: Source = "best") -> Response:
    """The verdict, pictures and indices, in one file that needs no network."""
    return _attachment(*await pools.files.run(report_download, folder, source), HTML)


@router.get("/scans/{scan_id}/table.csv", response_class=Response, responses=media(CSV))
async def export_indices(
    folder: ResultsFolder, pools: Pools, order: Annotated[TableOrder, Query()]
) -> Response:
    """Every index of one scan, in a row for each region."""
    table = await pools.files.run(table_csv, [folder.path], [folder.path], order.as_options())
    return _attachment(f"{folder.name}-indices.csv", table, CSV)


@router.get("/table.csv", response_class=Response, responses=media(CSV))
async def export_table(
    service: Service, pools: Pools, order: Annotated[SearchedTableOrder, Query()]
) -> Response:
    """Every index of the matching scans that have results, oldest first. Previews are left out."""
    scans = await asyncio.to_thread(service.search, order.q)
    if len(scans) > MAX_TABLE_SCANS:
        raise InputError(f"{len(scans)} scans match, and a table holds {MAX_TABLE_SCANS}. Search for fewer.")
    paths = [service.folder(scan.id).path for scan in reversed(scans)]
    return _attachment("indices.csv", await pools.files.run(table_csv, paths, [], order.as_options()), CSV)


def _attachment(name: str, text: str, media_type: str) -> Response:
    disposition = f"attachment; filename*=utf-8''{quote(name)}"  # a folder can be renamed to anything
    return Response(text, headers={"Content-Disposition": disposition}, media_type=media_type)
