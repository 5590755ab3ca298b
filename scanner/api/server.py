"""The daemon's life: take the port, serve, and stop cleanly when told to."""

import asyncio
import gc
import os
import re
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from hscube.errors import InputError
from scanner.api.access import is_loopback
from scanner.api.app import create_app
from scanner.devices import RigOptions
from scanner.models import ServiceConfig
from scanner.service import ScanService, log_daemon

MIN_TOKEN_LENGTH = 12
MAX_CONNECTIONS = 256
LAST_ANSWERS_S = 2
IDLE_S = 5  # as long as uvicorn keeps a connection open between requests


class _Connection(H11Protocol):
    """Closes a connection that sends no request. uvicorn's own timeout only starts after an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._begin_waiting()
        if len(self.connections) >= MAX_CONNECTIONS:  # make room, or silent strangers could lock everyone out
            idle = [each for each in self.connections if isinstance(each, _Connection) and each._is_idle]
            min(idle, key=lambda each: each._waiting_since_s)._drop()

    def on_response_complete(self) -> None:
        self._begin_waiting()
        super().on_response_complete()

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _begin_waiting(self) -> None:
        self._waiting_since_s = self.loop.time()
        self.loop.call_later(IDLE_S, self._drop_if_idle_since, self._waiting_since_s)

    def _drop_if_idle_since(self, since_s: float) -> None:
        if self._is_idle and self._waiting_since_s == since_s:
            self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.close()


class _Server(uvicorn.Server):
    def __init__(self, service: ScanService) -> None:
        settings = uvicorn.Config(
            create_app(service),
            log_config=None,
            log_level="warning",  # the log of accesses would hold the token
            http=_Connection,
            ws="none",
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=LAST_ANSWERS_S,
        )
        super().__init__(settings)
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop the rig and end the event streams. uvicorn's own handler would end by dying of the signal."""
        self._service.closing.set()
        self.should_exit = True


def run_server(options: RigOptions, announce: Callable[[str], None]) -> None:
    """Run until SIGTERM or Ctrl-C. `announce` is given the address once requests are accepted."""
    settings = options.config.service
    _check_token(settings)
    log_daemon(options.data_dir)
    with _listen(settings) as listener, ScanService(options) as service:
        server = _Server(service)
        for stop in (signal.SIGINT, signal.SIGTERM):  # also before and after uvicorn's own watch
            signal.signal(stop, server.handle_exit)
        gc.freeze()  # a full collection of all that was loaded would hold up an answer
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        announce(f"http://{host}:{listener.getsockname()[1]}")
        server.run([listener])


def _check_token(settings: ServiceConfig) -> None:
    if settings.token is None and not is_loopback(settings.host):
        raise InputError(
            f"Other computers could reach {settings.host!r}, so it needs a token. "
            "Set `token` under [service] in the config, or HSSCAN_TOKEN."
        )
    if settings.token is not None and not re.fullmatch(
        rf"[\w.~-]{{{MIN_TOKEN_LENGTH},}}", settings.token, re.ASCII
    ):
        raise InputError(f"The token must be at least {MIN_TOKEN_LENGTH} of A-Z, a-z, 0-9 and - _ . ~")


def _listen(settings: ServiceConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {reason}. "
            "Is a daemon running already? --host and --port choose another address."
        ) from error
    # Without this, the second part of an answer waits 40 ms for the client to acknowledge the first.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
