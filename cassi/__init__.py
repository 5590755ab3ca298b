"""Coded-aperture simulation, design and reconstruction."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cassi.design import Design


def load(path_or_name: Path | str) -> "Design":
    """Read a design file, or a shipped design: "best-1" or "best-3"."""
    from cassi.files import read_design  # here, so that the light modules load without torch

    return read_design(path_or_name)
