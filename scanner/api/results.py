"""The routes that show a scan: its live picture, its views, and its spectra."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import Field

from hscube.errors import InputError
from scanner.analysis import (
    VIEWS,
    Agreement,
    MapValues,
    RegionSpectrum,
    View,
    ViewOptions,
    Views,
    agreement,
    map_json,
    spectrum_json,
    views_of,
)
from scanner.api.dependencies import KnownScan, Pools, RegionText, ResultsFolder, Service, media, refusals
from scanner.models import NotFound, Source, Strict
from scanner.outputs import PictureOptions, describe_file, live_png, picture_png

PNG = "image/png"
_FRESH = {"Cache-Control": "no-store"}  # a scan can be resumed, or processed again
_UPLOAD = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

router = APIRouter(prefix="/scans/{scan_id}", tags=["results"], responses=refusals(404, 409, 429))


class MapOptions(ViewOptions):
    region: RegionText | None = None


class Pixels(Strict):
    region: RegionText
    source: Source = "best"


class BinnedPixels(Pixels):
    bin_nm: float | None = Field(None, ge=0.1, le=1000, description="Left out: every band of the detector.")


class ComparedPixels(Pixels):
    column: str | None = Field(None, max_length=200, description="The file's column, by heading or number.")


async def _known_view(view: Annotated[str, Path(examples=["NDVI"], description=", ".join(VIEWS))]) -> View:
    for name, known in VIEWS.items():
        if name.lower() == view.lower():
            return known
    raise NotFound(f"There is no such view. Choose from {', '.join(VIEWS)}.")


KnownView = Annotated[View, Depends(_known_view)]


@router.get("/live.png", response_class=Response, responses=media(PNG))
async def live_picture(scan: KnownScan, service: Service, pools: Pools) -> Response:
    """Rough colours of what is on disk so far, in any state. Pixels still to come are transparent."""
    png = await pools.live.run(live_png, service.folder(scan.id), scan.plan.rows, scan.plan.cols)
    return Response(png, headers=_FRESH, media_type=PNG)


@router.get("/views")
async def list_views(folder: ResultsFolder, pools: Pools) -> Views:
    """The views that this scan's wavelengths allow, with each index's formula."""
    return await pools.views.run(views_of, folder)


@router.get("/pictures/{view}", response_class=Response, responses=media(PNG))
async def picture(
    folder: ResultsFolder, pools: Pools, view: KnownView, look: Annotated[PictureOptions, Query()]
) -> Response:
    """A view as a picture. The header X-Scale gives the values at the ends of `/colour-bar.png`."""
    png, limits = await pools.views.run(picture_png, folder, view, look)
    scale = {"X-Scale": f"{limits[0]:.7g},{limits[1]:.7g}"} if limits else {}
    return Response(png, headers=_FRESH | scale, media_type=PNG)


@router.get("/maps/{view}", response_model=MapValues)
async def map_values(
    folder: ResultsFolder, pools: Pools, view: KnownView, look: Annotated[MapOptions, Query()]
) -> Response:
    """A band, an index, the vegetation mask or the score of unusual pixels, as numbers."""
    if view.kind == "colour":
        raise InputError(f"{view.title} is a picture, and has no single value for a pixel.")
    plain = ViewOptions(**look.model_dump(exclude={"region"}))
    return _json(await pools.views.run(map_json, folder, view, plain, look.region))


@router.get("/spectrum", response_model=RegionSpectrum)
async def spectrum(folder: ResultsFolder, pools: Pools, pixels: Annotated[BinnedPixels, Query()]) -> Response:
    """The mean spectrum of a pixel or a box, with its uncertainty."""
    return _json(await pools.views.run(spectrum_json, folder, pixels.source, pixels.region, pixels.bin_nm))


@router.post("/compare", openapi_extra={"requestBody": _UPLOAD})
async def compare_with_file(
    folder: ResultsFolder, pools: Pools, pixels: Annotated[ComparedPixels, Query()], request: Request
) -> Agreement:
    """Compare a pixel or a box with a point spectrometer's reflectance. The body is its CSV or text file."""
    file = await request.body()
    return await pools.views.run(agreement, folder, pixels.source, pixels.region, file, pixels.column)


@router.get("/info")
async def cube_info(folder: ResultsFolder, pools: Pools, source: Source = "best") -> dict[str, Any]:
    """What `hsscan info` tells: the cube's size, range and flags, and how it was made."""
    return await pools.files.run(describe_file, folder.path, source)


def _json(text: str) -> Response:
    """Pass on what a child has already written, so that a large map costs the daemon nothing."""
    return Response(text, headers=_FRESH, media_type="application/json")
