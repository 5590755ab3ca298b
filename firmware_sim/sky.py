"""Passing clouds. The sky depends only on the seed and the rig's time."""

from bisect import bisect_right

import numpy as np

from hscube.cube import Array

SPELL_S, EDGE_S, SHADE_LIGHT = (10.0, 40.0), (2.0, 10.0), (0.5, 0.7)


def shade_colour(wavelengths_nm: Array) -> Array:
    """Return shade's tint: 8% more at 450 nm and 5% less at 850 nm."""
    return np.asarray((wavelengths_nm / 650) ** -0.2)


class Sky:
    """Spells of sun and of shade, with a smooth edge between each and the next."""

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
        share = (time_s - start_s) / (end_s - start_s)
        edge = share * share * (3 - 2 * share)
        shaded = (0.0, edge, 1.0, 1 - edge)[index % 4]
        return 1 - shaded, shaded * self._levels[index // 4]

    def during(self, start_s: float, end_s: float) -> tuple[float, float]:
        count = 1 + int((end_s - start_s) / 0.25)
        shares = [self.at(start_s + (end_s - start_s) * (sample + 0.5) / count) for sample in range(count)]
        return sum(sun for sun, _ in shares) / count, sum(shade for _, shade in shares) / count
