"""Every refusal and failure as a status and one plain line."""

from functools import partial
from typing import cast

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from hscube.errors import HsscanError, InputError
from scanner.request import explain
from scanner.service.errors import Conflict, NotFound, QueueFull, disk_advice

_STATUSES = {NotFound: 404, Conflict: 409, QueueFull: 429, InputError: 422, HsscanError: 500}


def answer_errors_plainly(app: FastAPI) -> None:
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_as_it_is, status))
    app.exception_handler(OSError)(_disk_fault)
    app.exception_handler(RequestValidationError)(_invalid)


def refusal(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"detail": reason}, status)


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
    return refusal(422, explain(cast(ValidationError, error)).replace("body.", "").replace("body: ", ""))
