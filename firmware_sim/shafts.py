"""Where the two motor shafts really were, in steps from their home switches."""

from bisect import bisect_left, bisect_right

import numpy as np

from firmware_sim.controls import Memory
from firmware_sim.settings import Pair
from hscube.cube import Array

_KEPT_POINTS = 20_000  # minutes of motion; no exposure is that long
_STEPS_PER_SAMPLE, _MOST_SAMPLES = 16, 24  # 16 steps move the beam by about 0.04 degrees


class Shafts:
    def __init__(self, memory: Memory, play_steps: float) -> None:
        self._memory, self._half_play = memory, play_steps / 2
        self._lag = [0.0, 0.0]  # of each prism behind its shaft
        self._lag_at: tuple[float, Pair] = memory.time_s, (memory.shaft_steps[0], memory.shaft_steps[1])
        self._times_s: list[float] = [memory.time_s]
        self._steps: list[Pair] = [(memory.shaft_steps[0], memory.shaft_steps[1])]

    @property
    def steps(self) -> Pair:
        """Where the last turn ends."""
        return self._steps[-1]

    def turn(self, start_s: float, end_s: float, steps: Pair) -> None:
        """Turn evenly to `steps`, cutting short any turn that is under way at `start_s`."""
        if start_s != self._times_s[-1]:
            here = self.at(start_s)
            kept = bisect_right(self._times_s, start_s)
            self._times_s[kept:], self._steps[kept:] = [start_s], [here]
        self._times_s.append(end_s)
        self._steps.append(steps)
        self._memory.shaft_steps[:] = steps
        if len(self._steps) > 2 * _KEPT_POINTS:
            del self._times_s[:_KEPT_POINTS], self._steps[:_KEPT_POINTS]

    def at(self, time_s: float) -> Pair:
        after = bisect_right(self._times_s, time_s)
        if after in (0, len(self._steps)):
            return self._steps[max(after - 1, 0)]
        (x0, y0), (x1, y1) = self._steps[after - 1 : after + 1]
        share = (time_s - self._times_s[after - 1]) / (self._times_s[after] - self._times_s[after - 1])
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0)

    def during(self, start_s: float, end_s: float) -> Array:
        """Return the prisms' (sample, 2) positions, evenly spaced in time. A longer turn gets more."""
        (x, y), travel = self.at(start_s), 0.0
        for next_x, next_y in self._corners(start_s, end_s):
            travel += max(abs(next_x - x), abs(next_y - y))
            x, y = next_x, next_y
        count = min(int(travel / _STEPS_PER_SAMPLE) + 4, _MOST_SAMPLES) if travel else 1
        step_s = (end_s - start_s) / count
        times_s = [start_s + (sample + 0.5) * step_s for sample in range(count)]
        steps = np.rint([self.at(each) for each in times_s])
        return steps - [self._lag_until(each) for each in times_s] if self._half_play else steps

    def _corners(self, start_s: float, end_s: float) -> list[Pair]:
        """Return the positions after `start_s`, between which the shafts turned evenly."""
        between = self._steps[bisect_right(self._times_s, start_s) : bisect_left(self._times_s, end_s)]
        return [*between, self.at(end_s)]

    def _lag_until(self, time_s: float) -> list[float]:
        """Go on from the last call. A prism stands still until its shaft has taken up the play."""
        since_s, last = self._lag_at
        for steps in self._corners(since_s, time_s):
            self._lag = [
                min(max(lag + now - before, -self._half_play), self._half_play)
                for lag, now, before in zip(self._lag, steps, last, strict=True)
            ]
            last = steps
        self._lag_at = time_s, last
        return self._lag
