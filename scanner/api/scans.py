"""The routes of the queue and of single scans.

A route that looks into a scan's folder is not `async`, so a slow disk never holds up the event loop.
"""

import asyncio
from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse
from pydantic import Field

from scanner.api.dependencies import KnownScan, Service, refusals
from scanner.models import Conflict, Estimate, NewLabels, NotFound, Scan, ScanOrder, State, Strict

MAX_PAGE = 500
EVENT_INTERVAL_S = 0.1

router = APIRouter(prefix="/scans", tags=["scans"])


class ProcessOrder(Strict):
    method: str | None = Field(None, max_length=40, description="Left out: the scan's own.")
    overwrite: bool = Field(False, description="Needed to replace the results of a scan that is done.")


HoldQueue = Annotated[bool, Query(description="Let the next scan wait for a resume of its own.")]


@router.post("", status_code=202, responses=refusals(429))
def start_scan(
    service: Service,
    order: ScanOrder,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Scan:
    """Queue a scan. A retry with the same Idempotency-Key returns the first scan and starts no other."""
    scan = service.submit(order, idempotency_key)
    response.headers["Location"] = f"/scans/{scan.id}"
    return scan


@router.post("/estimate")
def estimate_scan(service: Service, order: ScanOrder) -> Estimate:
    """Tell the grid, duration and size of a scan, without starting it."""
    return service.estimate(order)


@router.get("")
def list_scans(
    service: Service,
    response: Response,
    q: Annotated[str, Query(max_length=200, description="Words that the id or labels must hold.")] = "",
    state: State | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> list[Scan]:
    """List scans, newest first. The header X-Total-Count tells how many match."""
    found = service.search(q, state)
    response.headers["X-Total-Count"] = str(len(found))
    return [service.with_results(scan) for scan in found[offset : offset + limit]]


@router.get("/{scan_id}", responses=refusals(404))
def get_scan(service: Service, scan: KnownScan) -> Scan:
    return service.with_results(scan)


@router.get("/{scan_id}/events", response_class=EventSourceResponse, responses=refusals(404))
async def follow_scan(service: Service, scan: KnownScan) -> AsyncIterable[Scan]:
    """Send the scan now and at each change, until it is paused, done, failed or cancelled."""
    yield await asyncio.to_thread(service.with_results, scan)
    while not scan.at_rest and not service.closing.is_set():
        await asyncio.sleep(EVENT_INTERVAL_S)
        try:
            latest = service.record(scan.id)
        except NotFound:  # cancelled and deleted since the last look
            return
        if latest is not scan:
            scan = latest
            yield await asyncio.to_thread(service.with_results, scan)


@router.patch("/{scan_id}", responses=refusals(404))
def relabel_scan(service: Service, scan_id: str, labels: NewLabels) -> Scan:
    """Change the labels that are given, and keep the others."""
    return service.with_results(service.queue.relabel(scan_id, labels))


@router.delete("/{scan_id}", status_code=204, responses=refusals(404, 409))
def delete_scan(service: Service, scan_id: str) -> None:
    """Move a scan's folder to the data folder's `trash`."""
    service.queue.delete(scan_id)


@router.post("/{scan_id}/pause", responses=refusals(404, 409))
def pause_scan(service: Service, scan_id: str, hold_queue: HoldQueue = False) -> Scan:
    return service.with_results(service.queue.stop(scan_id, "paused", hold_queue))


@router.post("/{scan_id}/resume", responses=refusals(404, 409))
def resume_scan(service: Service, scan_id: str, hold_queue: HoldQueue = False) -> Scan:
    """Go on with a paused scan, and with those that it held back."""
    return service.with_results(service.queue.resume(scan_id, hold_queue))


@router.post("/{scan_id}/cancel", responses=refusals(404, 409))
def cancel_scan(service: Service, scan_id: str, hold_queue: HoldQueue = False) -> Scan:
    """End a scan for good, keeping what was measured."""
    return service.with_results(service.queue.stop(scan_id, "cancelled", hold_queue))


@router.post("/{scan_id}/process", status_code=202, responses=refusals(404, 409))
def process_scan(service: Service, scan_id: str, order: ProcessOrder | None = None) -> Scan:
    """Turn whatever was measured into reflectance. `processing` is true until that is over."""
    return service.process(scan_id, **(order or ProcessOrder()).model_dump())


@router.get(
    "/{scan_id}/files/{name}",
    response_class=FileResponse,
    responses={200: {"content": {"application/octet-stream": {}}}, **refusals(404, 409)},
)
def download_file(service: Service, scan: KnownScan, name: str) -> FileResponse:
    folder = service.folder(scan.id)
    path = folder.file(name)
    if path == folder.raw_file and scan.state == "running":  # a copy would be out of date before it arrived
        raise Conflict(f"{name} is being written. Pause the scan, or wait for its end.")
    return FileResponse(path, media_type="application/octet-stream", filename=f"{scan.id}-{name}")
