"""What the solver is given, and what it returns.

Places are (down, across) from the prisms' axis. Places and widths share one unit, which is free.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from hscube.cube import Array


@dataclass(frozen=True)
class Frames:
    """Frames of reflectance in some dozens of bands, and where each of them looked."""

    values: Array  # (frame, band)
    variance: Array  # (frame, band); infinite where the value is unusable
    paths: Array  # (frame, 3, 2): where the aimed wavelength looked at the exposure's start, middle and end
    magnification: Array  # (band,): how much further from the axis a band looks than the aimed wavelength
    beams: Array  # (band,): the diameter of the disc that a band sees
    aimed_beam: float  # a pixel is, in every band, the disc of this diameter
    pitch: float  # from pixel to pixel, and so about from frame to frame

    def take(self, index: Array) -> Frames:
        return replace(
            self, values=self.values[index], variance=self.variance[index], paths=self.paths[index]
        )

    def in_units_of(self, length: float) -> Frames:
        return replace(
            self, **{name: getattr(self, name) / length for name in ("paths", "beams", "aimed_beam", "pitch")}
        )


class Solution(NamedTuple):
    scene: Array  # (row, col, band)
    variance: Array  # (row, col, band), of the scene's error; infinite where no frame came near
    seen: Array  # (frame, band): what each frame would have given of that scene
    weights_sha256: str
