"""Tell whether a white is still held in front of the scanner, and wait until it has gone."""

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe, Reading
from scanner.models import TAKE_THE_WHITE_AWAY, NeedsUser
from scanner.processing import looks_white

_PATIENCE_S = 20.0
_AROUND_THE_AXIS = ((0.0, 0.0), (1.5, 1.0), (-1.0, -1.5))
_EVEN_WITHIN = 0.08
_UNDER_A_CLOUD = 0.3  # the least share of its light that a white keeps
_SUDDEN = 0.15  # from one reading to the next; no cloud is as quick
_LOWERING_S = 0.8  # assumed: a hand tilts the white for this long before it leaves the view
_EXPOSURE_SHARE = 0.5


def is_in_front(probe: Probe, white: Reading) -> bool:
    exposure_ms, level, seen = probe.possible_ms(_EXPOSURE_SHARE * white.exposure_ms), probe.broad(white), []
    for direction in _AROUND_THE_AXIS:
        seen.append(probe.broad(probe.look(direction, exposure_ms)) / level)
        if not looks_white(seen[-1]):
            return False
    return bool(np.abs(np.array(seen) / seen[0] - 1).max() <= _EVEN_WITHIN)


def watch_it_go(probe: Probe, white: Reading) -> float:
    """Return as soon as the white has gone, with the fractional change of the light on it until then."""
    probe.heartbeat.phase = TAKE_THE_WHITE_AWAY
    clock, exposure_ms = probe.rig.clock, probe.possible_ms(_EXPOSURE_SHARE * white.exposure_ms)
    level, until_s = probe.broad(white), clock.now() + _PATIENCE_S
    seen: list[tuple[float, Array]] = [(-np.inf, np.ones_like(level))]
    while clock.now() < until_s:
        shares = probe.broad(probe.look(_AROUND_THE_AXIS[0], exposure_ms)) / level
        if not looks_white(shares, _UNDER_A_CLOUD) or np.abs(shares - seen[-1][1]).max() > _SUDDEN:
            held = [each for time_s, each in seen if time_s < clock.now() - _LOWERING_S]
            return float(abs(held[-1].mean() - 1))
        seen.append((clock.now(), shares))
    raise NeedsUser("The white is still in front of the scanner. Take it away, then resume.", "white_away")
