"""What the routes of results are given: a processed scan's folder, a region, and the processes to work in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from pydantic import PlainValidator, WithJsonSchema

from hscube.errors import InputError
from hscube.regions import Region
from scanner.api.dependencies import KnownScan, Service
from scanner.service.errors import Conflict
from scanner.service.records import Scan
from scanner.web.lanes import Lanes


@asynccontextmanager
async def own_lanes(app: FastAPI) -> AsyncIterator[None]:
    app.state.lanes = Lanes(app.state.service.closing)
    try:
        yield
    finally:
        app.state.lanes.close()


async def _lanes(request: Request) -> Lanes:
    lanes: Lanes = request.app.state.lanes
    return lanes


def has_results(scan: Scan) -> bool:
    """A resumed scan loses its verdict, since the cubes in its folder are then out of date."""
    return scan.verdict is not None and not scan.processing


async def _results_folder(scan: KnownScan, service: Service) -> Path:
    if not has_results(scan):
        advice = "Process it first." if scan.at_rest else "Wait until it is done."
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


Workers = Annotated[Lanes, Depends(_lanes)]
ResultsFolder = Annotated[Path, Depends(_results_folder)]
_REGION_HELP = "Rows, then columns, from 0, both ends included: `5,7` or `north=0-9,0-39`."
RegionText = Annotated[
    Region, PlainValidator(_region), WithJsonSchema({"type": "string", "description": _REGION_HELP})
]
