"""The routes of the rig itself: its health, its queue and its references."""

from fastapi import APIRouter

from scanner.api.dependencies import Service, refusals
from scanner.models import Health, Queue, White, WhiteOrder

router = APIRouter(tags=["rig"])


@router.get("/health")
async def health(service: Service) -> Health:
    return service.health()


@router.get("/queue")
async def queue(service: Service) -> Queue:
    """List the scans and references that the rig has still to finish."""
    return service.work_ahead()


@router.post("/white", status_code=202, responses=refusals(429))
def capture_white(service: Service, order: WhiteOrder | None = None) -> White:
    """Capture a reference as soon as the rig is free, ahead of all queued scans."""
    return service.capture(order or WhiteOrder())


@router.get("/white")
async def list_whites(service: Service) -> list[White]:
    """List the latest captures, newest first, the scheduled ones too."""
    return service.whites.latest()


@router.get("/white/{white_id}", responses=refusals(404))
async def get_white(service: Service, white_id: str) -> White:
    return service.whites[white_id]


@router.post("/white/{white_id}/cancel", responses=refusals(404, 409))
def cancel_white(service: Service, white_id: str) -> White:
    return service.whites.cancel(white_id)
