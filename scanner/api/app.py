"""The web application: its routes, its guard, and errors as plain lines."""

from fastapi import FastAPI

from scanner.api import downloads, page, results, rig, scans
from scanner.api.dependencies import refusals
from scanner.api.errors import answer_errors_plainly
from scanner.api.guard import Guard
from scanner.service.scans import VERSION, ScanService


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
    app.add_middleware(Guard, token=service.config.service.token)
    answer_errors_plainly(app)
    for routes in (rig, scans, results, downloads, page):
        app.include_router(routes.router)
    return app
