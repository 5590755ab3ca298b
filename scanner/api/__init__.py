"""The REST interface."""

from scanner.api.server import run_server

__all__ = ["run_server"]
