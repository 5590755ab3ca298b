"""What the routes are given, and how they describe their answers for OpenAPI."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, PlainValidator, WithJsonSchema

from hscube.errors import InputError
from hscube.regions import Region
from scanner.models import Conflict, ScanRecord
from scanner.service import ScanService, WorkerPools
from scanner.store import ScanFolder


async def _service(request: Request) -> ScanService:
    service: ScanService = request.app.state.service
    return service


Service = Annotated[ScanService, Depends(_service)]


async def _known_scan(scan_id: str, service: Service) -> ScanRecord:
    return service.record(scan_id)


KnownScan = Annotated[ScanRecord, Depends(_known_scan)]


class Refusal(BaseModel):
    detail: str


_REASONS = {
    400: "The body is not JSON.",
    404: "There is no such thing.",
    409: "The present state does not allow this.",
    422: "The request is not valid, or the rig cannot do it.",
    429: "The queue is full.",
}


def refusal(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"detail": reason}, status)


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's refusals for OpenAPI."""
    content = {"application/json": {"schema": Refusal.model_json_schema()}}  # whatever the route itself sends
    return {status: {"content": content, "description": _REASONS[status]} for status in statuses}


@asynccontextmanager
async def own_pools(app: FastAPI) -> AsyncIterator[None]:
    app.state.pools = WorkerPools()
    try:
        yield
    finally:
        app.state.pools.close()


async def _pools(request: Request) -> WorkerPools:
    pools: WorkerPools = request.app.state.pools
    return pools


def _results_folder(scan: KnownScan, service: Service) -> ScanFolder:
    shown = service.with_results(scan)
    if scan.processing or not shown.verdict:
        advice = f"{shown.message} Process it first.".strip() if scan.at_rest else "Wait until it is done."
        raise Conflict(f"Scan {scan.id} has no results yet. {advice}")
    return service.folder(scan.id)


def _region(text: str) -> Region:
    try:
        return Region.parse(text)
    except InputError as error:
        raise ValueError(str(error)) from error


def media(*types: str) -> dict[int | str, dict[str, Any]]:
    """Describe for OpenAPI an answer that is not JSON."""
    return {200: {"content": {each: {} for each in types}}}


Pools = Annotated[WorkerPools, Depends(_pools)]
ResultsFolder = Annotated[ScanFolder, Depends(_results_folder)]
_REGION_HELP = "Rows, then columns, from 0, both ends included: `5,7` or `north=0-9,0-39`."
RegionText = Annotated[
    Region, PlainValidator(_region), WithJsonSchema({"type": "string", "description": _REGION_HELP})
]
