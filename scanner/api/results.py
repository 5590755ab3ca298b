"""The routes that show a scan: its live picture, its views, and its spectra."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import Field

from hscube.describe import describe
from hscube.errors import InputError
from scanner.api.dependencies import KnownScan, Service, refusals
from scanner.api.result_access import RegionText, ResultsFolder, Workers, media
from scanner.processing.results import Source, source_file
from scanner.request import Strict
from scanner.service.errors import NotFound
from scanner.web.painting import PictureLook, live_png, picture_png
from scanner.web.spectra import Agreement, RegionSpectrum, agreement, spectrum_json
from scanner.web.views import VIEWS, Look, Map, View, Views, map_json, views_of

PNG = "image/png"
_FRESH = {"Cache-Control": "no-store"}  # a scan can be resumed, or processed again
_UPLOAD = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

router = APIRouter(prefix="/scans/{scan_id}", tags=["results"], responses=refusals(404, 409, 429))


class MapLook(Look):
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
async def live_picture(scan: KnownScan, service: Service, lanes: Workers) -> Response:
    """Rough colours of what is on disk so far, in any state. Pixels still to come are transparent."""
    png = await lanes.live.run(live_png, service.folder(scan.id), scan.plan.rows, scan.plan.cols)
    return Response(png, headers=_FRESH, media_type=PNG)


@router.get("/views")
async def list_views(folder: ResultsFolder, lanes: Workers) -> Views:
    """The views that this scan's wavelengths allow, with each index's formula."""
    return await lanes.views.run(views_of, folder)


@router.get("/pictures/{view}", response_class=Response, responses=media(PNG))
async def picture(
    folder: ResultsFolder, lanes: Workers, view: KnownView, look: Annotated[PictureLook, Query()]
) -> Response:
    """A view as a picture. The header X-Scale gives the values at the ends of `/colour-bar.png`."""
    png, limits = await lanes.views.run(picture_png, folder, view, look)
    scale = {"X-Scale": f"{limits[0]:.7g},{limits[1]:.7g}"} if limits else {}
    return Response(png, headers=_FRESH | scale, media_type=PNG)


@router.get("/maps/{view}", response_model=Map)
async def map_values(
    folder: ResultsFolder, lanes: Workers, view: KnownView, look: Annotated[MapLook, Query()]
) -> Response:
    """A band, an index, the vegetation mask or the score of unusual pixels, as numbers."""
    if view.kind == "colour":
        raise InputError(f"{view.title} is a picture, and has no single value for a pixel.")
    plain = Look(**look.model_dump(exclude={"region"}))
    return _json(await lanes.views.run(map_json, folder, view, plain, look.region))


@router.get("/spectrum", response_model=RegionSpectrum)
async def spectrum(
    folder: ResultsFolder, lanes: Workers, pixels: Annotated[BinnedPixels, Query()]
) -> Response:
    """The mean spectrum of a pixel or a box, with its uncertainty."""
    return _json(await lanes.views.run(spectrum_json, folder, pixels.source, pixels.region, pixels.bin_nm))


@router.post("/compare", openapi_extra={"requestBody": _UPLOAD})
async def compare_with_file(
    folder: ResultsFolder, lanes: Workers, pixels: Annotated[ComparedPixels, Query()], request: Request
) -> Agreement:
    """Compare a pixel or a box with a point spectrometer's reflectance. The body is its CSV or text file."""
    file = await request.body()
    return await lanes.views.run(agreement, folder, pixels.source, pixels.region, file, pixels.column)


@router.get("/info")
async def cube_info(folder: ResultsFolder, lanes: Workers, source: Source = "best") -> dict[str, Any]:
    """What `hsscan info` tells: the cube's size, range and flags, and how it was made."""
    return await lanes.files.run(describe, source_file(folder, source))


def _json(text: str) -> Response:
    """Pass on what a child has already written, so that a large map costs the daemon nothing."""
    return Response(text, headers=_FRESH, media_type="application/json")
