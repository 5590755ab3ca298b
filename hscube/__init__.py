"""The ground floor: the cube type, file formats, metrics, colour and synthetic scenes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hscube.errors import HsscanError, InputError

if TYPE_CHECKING:
    from hscube.cube import Cube, Flag

__all__ = ["Cube", "Flag", "HsscanError", "InputError"]


def __getattr__(name: str) -> Any:
    """Load the cube type on first use, so that `hsscan --help` need not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'hscube' has no attribute {name!r}")
    return getattr(import_module("hscube.cube"), name)
