"""The white panel, which stands beside the scene."""

from typing import NamedTuple

import numpy as np

from firmware_sim.beam import share_on_rectangle
from firmware_sim.settings import Pair
from hscube.cube import Array

RIM_DEG, RIM_REFLECTANCE = 0.3, 0.02
_RAY_DEG = 1e-9  # the radius of a beam with no width
_BLUE_REACHES = 1.03  # at 400 nm the beam lands 2.4% further from the axis than at 550 nm; rounded up


class Panel(NamedTuple):
    centre_deg: Pair
    size_deg: Pair

    def overlaps(self, extent_deg: Pair) -> bool:
        return all(
            abs(centre) - size / 2 - RIM_DEG < _BLUE_REACHES * extent / 2
            for centre, size, extent in zip(self.centre_deg, self.size_deg, extent_deg, strict=True)
        )

    def drawn_over(
        self, scene: Array, u_deg: Array, v_deg: Array, widths_deg: Array, white: Array | float
    ) -> Array:
        """Return `scene`, with as much of the panel and its black rim as discs at (u, v) take in."""
        across_deg, up_deg = u_deg - self.centre_deg[0], v_deg - self.centre_deg[1]
        half_width_deg, half_height_deg = self.size_deg[0] / 2, self.size_deg[1] / 2
        outside_deg = np.maximum(np.abs(across_deg) - half_width_deg, np.abs(up_deg) - half_height_deg)
        if outside_deg.min() > RIM_DEG + widths_deg.max() / 2:
            return scene
        radii_deg = np.maximum(widths_deg / 2, _RAY_DEG)

        def share_within(margin_deg: float) -> Array:
            if (np.abs(outside_deg - margin_deg) >= radii_deg).all():  # no disc lies on the outline
                return np.asarray(outside_deg <= margin_deg, np.float32)
            return share_on_rectangle(
                np.array([sign * (half_width_deg + margin_deg) - across_deg for sign in (-1, 1)]) / radii_deg,
                np.array([sign * (half_height_deg + margin_deg) - up_deg for sign in (-1, 1)]) / radii_deg,
            )

        on_white, on_either = share_within(0.0), share_within(RIM_DEG)
        return np.asarray(
            scene + (RIM_REFLECTANCE - scene) * on_either + (white - RIM_REFLECTANCE) * on_white
        )


BELOW, BESIDE = Panel((2.0, -8.3), (2.4, 1.6)), Panel((8.3, 2.0), (1.6, 2.4))
_FAR_BELOW, _FAR_BESIDE = Panel((1.0, -8.8), (2.4, 1.6)), Panel((8.8, 1.0), (1.6, 2.4))


def panel_for(extent_deg: Pair) -> Panel:
    """Return the first of the panel's places that the scene does not cover. The last is always free."""
    furthest = _FAR_BELOW if extent_deg[0] >= extent_deg[1] else _FAR_BESIDE
    return next((place for place in (BELOW, BESIDE) if not place.overlaps(extent_deg)), furthest)
