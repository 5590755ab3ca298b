"""Find lost steps without a panel: look at the scene's sharpest edges just before and just after homing."""

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe

_SMALLEST_CHANGE = 0.03  # rms; a tenth of a pixel gives this at such an edge
_BESIDE_DEG = np.array([(6, 0), (6, 6), (0, 6), (-6, 6), (-6, 0), (-6, -6)])  # a few pixels away
_BEYOND_THE_WIND = 2.5  # times the change between two rounds with no homing between them


def homing_moves_the_picture(probe: Probe, edges_deg: Array, exposure_ms: float) -> bool:
    """Home, and return whether these prism angles then show something else."""
    edges_deg = np.unique(edges_deg, axis=0)
    if len(edges_deg) < len(_BESIDE_DEG):  # one or two places cannot tell a slip from a change of light
        edges_deg = np.concatenate([edges_deg, edges_deg[0] + _BESIDE_DEG])

    def seen() -> Array:
        probe.turn(edges_deg[-1], exposure_ms)  # so that every round takes up any backlash alike
        levels = []
        for angles_deg in edges_deg:
            probe.turn(angles_deg, exposure_ms)
            levels.append(probe.broad(probe.expose(exposure_ms)[0]).mean())
        return np.asarray(np.log(np.maximum(levels, 1e-3)))

    first, second = seen(), seen()
    probe.home()
    after = seen()
    # The light may have changed on the way, so only the spread of the changes counts.
    by_wind, by_homing = np.std(second - first), np.std(after - (first + second) / 2)
    return bool(by_homing > _SMALLEST_CHANGE + _BEYOND_THE_WIND * by_wind)
