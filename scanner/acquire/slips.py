"""Check the pointing without a panel, on the scene's sharpest edges.

Lost steps show as a change across homing. Backlash shows as a change with the side that a prism comes from.
"""

import math
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe

_SMALLEST_CHANGE = 0.03  # rms; a tenth of a pixel gives this at such an edge
_BESIDE_DEG = np.array([(6, 0), (6, 6), (0, 6), (-6, 6), (-6, 0), (-6, -6)])  # a few pixels away
_BEYOND_THE_WIND = 2.5  # times the change between two rounds that were made alike
_RUN_UP_DEG = np.array([3.0, -3.0])  # more than any backlash; opposite turns move the beam most
_YARDSTICK_DEG = np.array([0.5, -0.5])  # a known error of the prisms, to compare the backlash's with


class PointingLooks(NamedTuple):
    had_slipped: bool
    backlash_deg: float  # of the beam, from one side's approach to the other's; 0 if none shows


def check_by_homing(probe: Probe, edges_deg: Array, exposure_ms: float) -> PointingLooks:
    """Look along these prism angles a few times, home, and look again."""
    edges_deg = np.unique(edges_deg, axis=0)
    if len(edges_deg) < len(_BESIDE_DEG):  # one or two places cannot tell a slip from a change of light
        edges_deg = np.concatenate([edges_deg, edges_deg[0] + _BESIDE_DEG])

    def seen(places_deg: Array, side: int = 1) -> Array:
        levels = []
        for angles_deg in places_deg:
            probe.turn(angles_deg - side * _RUN_UP_DEG, exposure_ms)
            probe.turn(angles_deg, exposure_ms)
            levels.append(probe.broad(probe.expose(exposure_ms)[0]).mean())
        return np.log(np.array(levels).clip(1e-3))

    first, from_behind, beside = seen(edges_deg), seen(edges_deg, -1), seen(edges_deg + _YARDSTICK_DEG)
    second = seen(edges_deg)
    probe.home()
    # The light may have changed on the way, so only the spread of the changes counts.
    usual = (first + second) / 2
    by_side, by_yardstick, by_homing = (
        float((each - usual).std()) for each in (from_behind, beside, seen(edges_deg))
    )
    by_wind = _BEYOND_THE_WIND * float((second - first).std())
    moves_deg = probe.risley.direction(edges_deg + _YARDSTICK_DEG) - probe.risley.direction(edges_deg)
    yardstick_deg = math.sqrt(2 * np.mean(moves_deg**2))
    shows = by_side > _SMALLEST_CHANGE / 2 + by_wind and by_yardstick > by_wind
    return PointingLooks(
        by_homing > _SMALLEST_CHANGE + by_wind, yardstick_deg * by_side / by_yardstick if shows else 0.0
    )
