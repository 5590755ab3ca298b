"""Denoisers for hyperspectral cubes. The functions load torch when first used; listing the methods does not.

A threshold or factor in this package that has no stated source is a heuristic, not a measured value.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from restore.methods import DEFAULT_METHOD, METHODS, method_named

if TYPE_CHECKING:
    from restore.api import (
        Frames,
        check_weights,
        compare_exposures,
        denoise,
        estimate,
        restore_cube,
        solve,
        warm_up,
    )

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "Frames",
    "check_weights",
    "compare_exposures",
    "denoise",
    "estimate",
    "method_named",
    "restore_cube",
    "solve",
    "warm_up",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'restore' has no attribute {name!r}")
    return getattr(import_module("restore.api"), name)
