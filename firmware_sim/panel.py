"""The white panel, which stands beside the scene."""

from typing import NamedTuple

import numpy as np

from firmware_sim.settings import Pair
from hscube.cube import Array

RIM_DEG, RIM_REFLECTANCE = 0.3, 0.02
_BLUE_REACHES = 1.03  # at 400 nm the beam lands 2.4% further from the axis than at 550 nm; rounded up


class Panel(NamedTuple):
    centre_deg: Pair
    size_deg: Pair

    def overlaps(self, extent_deg: Pair) -> bool:
        return all(
            abs(centre) - size / 2 - RIM_DEG < _BLUE_REACHES * extent / 2
            for centre, size, extent in zip(self.centre_deg, self.size_deg, extent_deg, strict=True)
        )

    def drawn_over(self, scene: Array, u_deg: Array, v_deg: Array, white: Array | float) -> Array:
        """Return `scene`, with the panel and its black rim wherever (u, v) falls on them."""
        outside_deg = np.maximum(
            np.abs(u_deg - self.centre_deg[0]) - self.size_deg[0] / 2,
            np.abs(v_deg - self.centre_deg[1]) - self.size_deg[1] / 2,
        )
        if outside_deg.min() > RIM_DEG:
            return scene
        return np.where(outside_deg <= 0, white, np.where(outside_deg <= RIM_DEG, RIM_REFLECTANCE, scene))


BELOW, BESIDE = Panel((2.0, -8.3), (2.4, 1.6)), Panel((8.3, 2.0), (1.6, 2.4))
_FAR_BELOW, _FAR_BESIDE = Panel((1.0, -8.8), (2.4, 1.6)), Panel((8.8, 1.0), (1.6, 2.4))


def panel_for(extent_deg: Pair) -> Panel:
    """Return the first of the panel's places that the scene does not cover. The last is always free."""
    furthest = _FAR_BELOW if extent_deg[0] >= extent_deg[1] else _FAR_BESIDE
    return next((place for place in (BELOW, BESIDE) if not place.overlaps(extent_deg)), furthest)
