"""What every route is given."""

from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel

from scanner.service.records import Scan
from scanner.service.scans import ScanService


async def _service(request: Request) -> ScanService:
    service: ScanService = request.app.state.service
    return service


Service = Annotated[ScanService, Depends(_service)]


async def _known_scan(scan_id: str, service: Service) -> Scan:
    return service.scan(scan_id)


KnownScan = Annotated[Scan, Depends(_known_scan)]


class Refusal(BaseModel):
    detail: str


_REASONS = {
    400: "The body is not JSON.",
    404: "There is no such thing.",
    409: "The present state does not allow this.",
    422: "The request is not valid, or the rig cannot do it.",
    429: "The queue is full.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's refusals for OpenAPI."""
    content = {"application/json": {"schema": Refusal.model_json_schema()}}  # whatever the route itself sends
    return {status: {"content": content, "description": _REASONS[status]} for status in statuses}
