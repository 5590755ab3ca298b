"""Coded-aperture (CASSI) cameras: simulation, design and reconstruction.

`load` returns a `Design`, which joins a `Camera`, a mask and a reconstruction. `best` and `paper` make
new designs from a `Recipe`. Names are imported on first use, because most modules need torch or scipy.

A threshold or factor in this package that has no stated source is a heuristic, not a measured value.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cassi.camera import Camera
    from cassi.design import Design
    from cassi.design_files import load
    from cassi.recipe import Recipe

__all__ = ["Camera", "Design", "Recipe", "load"]
_MODULES = {"Camera": "camera", "Design": "design", "Recipe": "recipe", "load": "design_files"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cassi' has no attribute {name!r}")
    return getattr(import_module(f"cassi.{_MODULES[name]}"), name)
