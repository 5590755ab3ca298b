"""The field page and /docs. Every file comes from an installed package, so neither needs the internet."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, BackgroundTasks, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

from scanner.api.dependencies import Pools, media, own_pools, refusals
from scanner.api.results import PNG
from scanner.models import NotFound
from scanner.outputs import colour_bar_png

_ASSETS = {
    file.name: file
    for package, folder in (("fastapi_offline", "static"), ("scanner", "web/static"))
    for file in Path(str(files(package)), folder).iterdir()
}
# Stated here because Windows' registry may call a script text/plain, which browsers refuse to run.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": PNG,
}
_HEADERS = {
    "Cache-Control": "no-cache",  # or an upgrade could mix old and new modules
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
}

SIGN_IN_ASSETS = {f"/static/{name}" for name in ("sign-in.js", "controls.css", "icon.svg")}

router = APIRouter(lifespan=own_pools)


def sign_in_page() -> Response:
    """What a browser without the token gets in place of a page."""
    return HTMLResponse(_ASSETS["sign-in.html"].read_bytes(), 401, _HEADERS)


@router.get("/", include_in_schema=False)
async def page(pools: Pools, afterwards: BackgroundTasks) -> FileResponse:
    afterwards.add_task(pools.live.warm_up)  # ready before the first scan's first pixel
    return await asset("index.html")


@router.get("/static/{name}", include_in_schema=False)
async def asset(name: str) -> FileResponse:
    if name not in _ASSETS:
        raise NotFound("The page has no such file.")
    return FileResponse(_ASSETS[name], headers=_HEADERS, media_type=_TYPES[_ASSETS[name].suffix])


@router.get("/docs", include_in_schema=False)
async def docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="hsscan API",
        swagger_js_url="static/swagger-ui-bundle.js",
        swagger_css_url="static/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},  # its default is a site on the internet
    )


@router.get(
    "/colour-bar.png", tags=["results"], response_class=Response, responses=media(PNG) | refusals(429)
)
async def colour_bar(pools: Pools) -> Response:
    """The colours of every map, from the highest value at the top to the lowest."""
    return Response(await pools.views.run(colour_bar_png), media_type=PNG)
