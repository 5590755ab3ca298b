"""The web application: its routes, who may use them, and every error as a status and one plain line."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from hscube.errors import HsscanError, InputError
from scanner.api import downloads, page, results, rig, scans
from scanner.api.access import AccessControl
from scanner.api.dependencies import refusal, refusals
from scanner.models import Conflict, NotFound, QueueFull, disk_advice, explain
from scanner.service import VERSION, ScanService

_STATUSES = {NotFound: 404, Conflict: 409, QueueFull: 429, InputError: 422, HsscanError: 500}


def _answer_errors_plainly(app: FastAPI) -> None:
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_as_it_is, status))
    app.exception_handler(OSError)(_disk_fault)
    app.exception_handler(RequestValidationError)(_invalid)


async def _as_it_is(status: int, request: Request, error: Exception) -> JSONResponse:
    return refusal(status, str(error))


async def _disk_fault(request: Request, error: OSError) -> JSONResponse:
    return refusal(507, disk_advice(error))


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    if isinstance(error.body, bytes):  # what `curl -d` sends unless it is told the type
        return refusal(422, "Send the body as JSON, with the header 'Content-Type: application/json'.")
    first = error.errors()[0]
    if first["type"] == "json_invalid" or (first["type"], tuple(first["loc"])) == ("missing", ("body",)):
        return refusal(422, 'The body must be a JSON object, such as {} or {"rows": 45, "cols": 90}.')
    reason = explain(cast(ValidationError, error)).replace("body.", "").replace("body: ", "")
    return JSONResponse({"detail": reason, "fault": _fault(first)}, 422)


def _fault(error: Mapping[str, Any]) -> dict[str, Any]:
    """Name the field, the rule and its limit, so that a form can say it in its own words and units."""
    limits = (error.get("ctx", {}).get(name) for name in ("ge", "gt", "le", "lt", "max_length"))
    return {
        "field": next(iter(error["loc"][1:]), None),
        "rule": error["type"],
        "limit": next((limit for limit in limits if limit is not None), None),
    }


def create_app(service: ScanService) -> FastAPI:
    app = FastAPI(
        title="hsscan",
        version=VERSION,
        summary="A Risley-prism hyperspectral scanner",
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        responses=refusals(400, 422),
    )
    app.state.service = service
    app.add_middleware(AccessControl, token=service.config.service.token)
    _answer_errors_plainly(app)
    for routes in (rig, scans, results, downloads, page):
        app.include_router(routes.router)
    return app
