"""Keeps out other sites, rebound host names, strangers without the token, and oversized bodies."""

import hashlib
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scanner.api.dependencies import refusal
from scanner.api.page import SIGN_IN_ASSETS, sign_in_page

MAX_BODY_BYTES = 1_000_000
COOKIE = "hsscan"
COOKIE_LIFE_S = 365 * 86_400
TOO_LARGE = f"The request is larger than the limit of {MAX_BODY_BYTES:,} bytes."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessControl:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, _bounded(receive), send)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if _is_from_another_site(request, host):
            return refusal(403, "Pages from other sites may not use the scanner.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, TOO_LARGE)
        if self._token:  # a rebound name has neither the token nor its cookie, so any name will do
            return self._ask_for_token(request, self._token)
        if not is_loopback(_host_name(host)):
            return refusal(403, "Without a token the scanner answers only to localhost.")
        return None

    def _ask_for_token(self, request: Request, token: str) -> Response | None:
        cookie = hashlib.sha256(token.encode()).hexdigest()
        path = request.url.path
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _same(bearer, token)
        is_known = has_token or _same(request.cookies.get(COOKIE, ""), cookie)
        linked = request.query_params.get("token") if path == "/" else None
        if linked is not None and (is_known or _same(linked, token)):
            return _signed_in(RedirectResponse("./", 303), cookie)  # takes the token out of the address bar
        if has_token and (request.method, path) == ("POST", "/sign-in"):
            return _signed_in(Response(status_code=204), cookie)
        if is_known or path in SIGN_IN_ASSETS:
            return None
        unknown = (
            sign_in_page()
            if path in ("/", "/docs")
            else refusal(401, "The token is missing or wrong. Send 'Authorization: Bearer TOKEN'.")
        )
        unknown.headers["WWW-Authenticate"] = "Bearer"
        return unknown


def _signed_in(answer: Response, cookie: str) -> Response:
    answer.set_cookie(COOKIE, cookie, max_age=COOKIE_LIFE_S, httponly=True, samesite="lax")
    return answer


def _is_from_another_site(request: Request, host: str) -> bool:
    if request.headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
        return True
    # An <img> or a <script> sends no Origin. A link to the page is harmless, but a frame is not.
    follows_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _bounded(receive: Receive) -> Receive:
    """Count a body as it comes, since one sent in chunks states no length."""
    received_bytes = 0

    async def bounded() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > MAX_BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
        return message

    return bounded
