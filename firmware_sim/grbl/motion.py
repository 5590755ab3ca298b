"""Grbl's planner and stepper: blocks are cut into 10 ms segments of even speed, ahead of the motors."""

from collections import deque
from dataclasses import dataclass
from math import ceil, hypot, inf, sqrt

from firmware_sim.settings import Pair
from firmware_sim.shafts import Shafts

PLANNER_BLOCKS = 15
_SEGMENTS, _SEGMENT_S = 5, 0.010  # as in Grbl; the five include the running one
_NOTHING_DEG = 1e-9
# Grbl's step timer has 16 bits at 16 MHz. Below each of these step rates it ticks twice as often a step.
_TIMER_HZ, _LONGEST_TICK, _DOUBLING_BELOW_HZ = 16e6, 0xFFFF, (8000, 4000, 2000)


def _step_timer(seconds: float, steps: float) -> tuple[float, float]:
    """Return how long a segment that was planned to take `seconds` really takes, and its interrupts' rate.

    The timer's period is rounded up and then runs one cycle over, so motion is 0.1-0.3% slow. Its longest
    period sets the slowest rate, 30.5 steps a second: a slower move runs at that rate.
    """
    if steps <= 0:
        return seconds, 0.0
    ticks_a_step = 2 ** sum(steps < rate_hz * seconds for rate_hz in _DOUBLING_BELOW_HZ)
    tick_hz = _TIMER_HZ / (min(ceil(_TIMER_HZ * seconds / steps) // ticks_a_step, _LONGEST_TICK) + 1)
    return steps * ticks_a_step / tick_hz, tick_hz


@dataclass(slots=True)
class _Block:
    end_steps: Pair
    steps_per_deg: Pair  # along the path
    heading: Pair
    left_deg: float
    speed: float
    acceleration: float
    corner_squared: float  # the highest squared speed that the corner into this block allows
    entry_squared: float = 0.0  # the same, lowered so that the motors can stop by the end of the queue


class Motion:
    def __init__(self, settings: dict[int, float], shafts: Shafts) -> None:
        self._settings, self._shafts = settings, shafts
        self.blocks: deque[_Block] = deque()
        self._segments: deque[tuple[float, Pair]] = deque()  # seconds and end steps
        self._planned_steps: Pair = (0.0, 0.0)
        self._shaft_at_zero = shafts.steps
        self.speed = 0.0  # at the end of the last prepared segment
        self.interrupt_hz = 0.0
        self.segment_end_s = inf
        self.holding = False

    @property
    def moving(self) -> bool:
        return self.segment_end_s < inf

    def position_deg(self, now_s: float) -> Pair:
        """Return the position that Grbl reports. It counts the steps sent, so it misses any slip."""
        (x, y), (zero_x, zero_y) = self._shafts.at(now_s), self._shaft_at_zero
        return round(x - zero_x) / self._settings[100], round(y - zero_y) / self._settings[101]

    def halt(self, now_s: float, position_deg: Pair | None = None) -> None:
        """Stop at once and empty the queues. If given, `position_deg` becomes the reported position."""
        x, y = position_deg or self.position_deg(now_s)
        shaft_x, shaft_y = map(round, self._shafts.at(now_s))
        self._shafts.turn(now_s, now_s, (shaft_x, shaft_y))
        self._planned_steps = round(x * self._settings[100]), round(y * self._settings[101])
        self._shaft_at_zero = shaft_x - self._planned_steps[0], shaft_y - self._planned_steps[1]
        self.blocks.clear()
        self._segments.clear()
        self.speed, self.interrupt_hz, self.segment_end_s, self.holding = 0.0, 0.0, inf, False

    def slip(self, now_s: float, steps: Pair) -> None:
        """Let the shafts fall behind, unknown to Grbl."""
        (x, y), (end_x, end_y) = self._shafts.at(now_s), self._shafts.steps
        self._shafts.turn(now_s, now_s, (x - steps[0], y - steps[1]))
        if self.moving:
            self._shafts.turn(now_s, self.segment_end_s, (end_x - steps[0], end_y - steps[1]))
        self._shaft_at_zero = self._shaft_at_zero[0] - steps[0], self._shaft_at_zero[1] - steps[1]

    def plan(self, target_deg: Pair, speed: float) -> int:
        """Queue a straight move, and return how many blocks had to be planned afresh."""
        settings, (from_x, from_y) = self._settings, self._planned_steps
        x, y = round(target_deg[0] * settings[100]), round(target_deg[1] * settings[101])
        across, up = (x - from_x) / settings[100], (y - from_y) / settings[101]
        if not (length := hypot(across, up)):
            return 0
        heading = across / length, up / length
        speed = min(speed, self._limit(110, heading) / 60)
        corner = 0.0
        if self.blocks:
            corner = min(
                self._junction_squared(self.blocks[-1].heading, heading), speed**2, self.blocks[-1].speed ** 2
            )
        per_deg = (x - from_x) / length, (y - from_y) / length
        self.blocks.append(_Block((x, y), per_deg, heading, length, speed, self._limit(120, heading), corner))
        self._planned_steps = x, y
        exit_squared, replanned = 0.0, 0
        for block in reversed(self.blocks):
            entry_squared = min(block.corner_squared, exit_squared + 2 * block.acceleration * block.left_deg)
            if replanned and entry_squared == block.entry_squared:
                break
            block.entry_squared = exit_squared = entry_squared
            replanned += 1
        if self.moving:
            self.prepare()
        return replanned

    def _limit(self, setting: int, heading: Pair) -> float:
        """Return the highest speed (110) or acceleration (120) along `heading` that both axes allow."""
        return 1 / max(
            abs(heading[0]) / self._settings[setting], abs(heading[1]) / self._settings[setting + 1]
        )

    def _junction_squared(self, before: Pair, after: Pair) -> float:
        """Grbl's corner rule: speed^2 = acceleration * $11 * s / (1 - s), with s = cos(half the turn)."""
        half_turn_cosine = sqrt(max(1 + before[0] * after[0] + before[1] * after[1], 0) / 2)
        if half_turn_cosine > 1 - 2.5e-7:
            return inf
        x, y = after[0] - before[0], after[1] - before[1]
        acceleration = self._limit(120, (x, y)) * hypot(x, y)
        return acceleration * self._settings[11] * half_turn_cosine / (1 - half_turn_cosine)

    def start(self, now_s: float) -> None:
        if not self.moving:
            self._run_segment(now_s)

    def finish_segment(self) -> None:
        self._segments.popleft()
        self._run_segment(self.segment_end_s)

    def _run_segment(self, now_s: float) -> None:
        self.prepare()
        if not self._segments:
            self.segment_end_s, self.interrupt_hz, self.speed = inf, 0.0, 0.0
            return
        seconds, (x, y) = self._segments[0]
        x, y, (from_x, from_y) = x + self._shaft_at_zero[0], y + self._shaft_at_zero[1], self._shafts.steps
        seconds, self.interrupt_hz = _step_timer(seconds, max(abs(x - from_x), abs(y - from_y)))
        self.segment_end_s = now_s + seconds
        self._shafts.turn(now_s, self.segment_end_s, (x, y))

    def prepare(self) -> int:
        """Fill the queue of segments, and return its length."""
        while self.blocks and len(self._segments) < _SEGMENTS and (self.speed or not self.holding):
            block = self.blocks[0]
            seconds = self._brake(block) if self.holding else self._cut(block)
            if block.left_deg < _NOTHING_DEG:
                block.left_deg = 0.0
                self.blocks.popleft()
            (x, y), (per_x, per_y) = block.end_steps, block.steps_per_deg
            self._segments.append((seconds, (x - per_x * block.left_deg, y - per_y * block.left_deg)))
        return len(self._segments)

    def _cut(self, block: _Block) -> float:
        """Take up to 10 ms off the block's profile (speed up, cruise, slow down), and return the time."""
        rate, speed = block.acceleration, self.speed
        gain = 2 * rate * block.left_deg
        exit_squared = min(self.blocks[1].entry_squared, speed**2 + gain) if len(self.blocks) > 1 else 0.0
        exit_squared = max(exit_squared, speed**2 - gain)
        top = max(min(block.speed, sqrt((speed**2 + exit_squared + gain) / 2)), speed)
        cruise_deg = (gain - 2 * top**2 + speed**2 + exit_squared) / (2 * rate)
        phases = (
            ((top - speed) / rate, rate),
            (cruise_deg / top, 0.0),
            ((top - sqrt(exit_squared)) / rate, -rate),
        )
        seconds = 0.0
        for phase_s, change in phases:
            taken_s = min(max(phase_s, 0.0), _SEGMENT_S - seconds)
            block.left_deg -= (speed + change * taken_s / 2) * taken_s
            speed += change * taken_s
            seconds += taken_s
        self.speed = max(speed, 0.0)
        return seconds

    def _brake(self, block: _Block) -> float:
        rate, speed = block.acceleration, self.speed
        self.speed = max(speed - rate * _SEGMENT_S, sqrt(max(speed**2 - 2 * rate * block.left_deg, 0.0)))
        block.left_deg -= (speed**2 - self.speed**2) / (2 * rate)
        return max((speed - self.speed) / rate, 1e-9)
