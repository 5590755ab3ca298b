"""The daylight: spells of sun and cloud, and shadows that pass at given times."""

from bisect import bisect_right

import numpy as np

from firmware_sim.settings import Shadow
from hscube.cube import Array

# Assumed ranges: the length of a spell of sun or shade, of the change between them, and the shade's light.
SPELL_S, EDGE_S, SHADE_LIGHT = (10.0, 40.0), (2.0, 10.0), (0.5, 0.7)
_SHADOW_EDGE_S, _PENUMBRA_DEG = 1.0, 0.3  # assumed


def shade_colour(wavelengths_nm: Array) -> Array:
    """Return the assumed tint of shade: 8% more at 450 nm and 5% less at 850 nm."""
    return np.asarray((wavelengths_nm / 650) ** -0.2)


def _smoothstep(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return share * share * (3 - 2 * share)


def light_under(shadow: Shadow, time_s: float) -> float:
    """Return the share of light left by a shadow that covers all at once, with an edge at each end."""
    nearer_end_s = min(time_s - shadow.start_s, shadow.start_s + shadow.seconds - time_s)
    return 1 - shadow.depth * _smoothstep(nearer_end_s / _SHADOW_EDGE_S)


def light_under_band(shadow: Shadow, time_s: float, places_deg: Array, field_deg: float) -> Array:
    """Return the share of light at places u + iv, under a band that crosses a field this wide."""
    travel_deg = field_deg + shadow.width_deg + _PENUMBRA_DEG
    middle_deg = travel_deg * ((time_s - shadow.start_s) / shadow.seconds - 0.5)
    along_deg = (places_deg * np.exp(-1j * np.radians(shadow.heading_deg))).real
    inside_deg = shadow.width_deg / 2 - np.abs(along_deg - middle_deg)
    covered = np.clip(inside_deg / _PENUMBRA_DEG + 0.5, 0, 1)
    return np.asarray(1 - shadow.depth * covered, np.float32)


class Sky:
    """Alternating spells of sun and shade, with smooth changes. It depends only on the seed and the time."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])
        self._times_s, self._levels = [0.0], list[float]()
        self._start_s = self._rng.uniform(0, 600)  # a scan may begin under any part of a cloud

    def at(self, time_s: float) -> tuple[float, float]:
        """Return the shares of direct sunlight and of light with the colour of shade."""
        time_s += self._start_s
        while self._times_s[-1] <= time_s:
            for span_s in (SPELL_S, EDGE_S, SPELL_S, EDGE_S):
                self._times_s.append(self._times_s[-1] + self._rng.uniform(*span_s))
            self._levels.append(self._rng.uniform(*SHADE_LIGHT))
        index = bisect_right(self._times_s, time_s) - 1
        start_s, end_s = self._times_s[index : index + 2]
        edge = _smoothstep((time_s - start_s) / (end_s - start_s))
        shaded = (0.0, edge, 1.0, 1 - edge)[index % 4]
        return 1 - shaded, shaded * self._levels[index // 4]

    def during(self, start_s: float, end_s: float) -> tuple[float, float]:
        count = 1 + int((end_s - start_s) / 0.25)
        shares = [self.at(start_s + (end_s - start_s) * (sample + 0.5) / count) for sample in range(count)]
        return sum(sun for sun, _ in shares) / count, sum(shade for _, shade in shares) / count
