"""The two prisms on a Grbl 1.1 controller: X is prism 1, Y is prism 2, and a millimetre is a degree."""

import math
from collections.abc import Sequence
from contextlib import suppress

from scanner.devices.grbl_link import ANSWER_S, GrblLink, HomingFailed, Status
from scanner.devices.grbl_settings import differences, homing_answer_s, homing_s, motion_limits
from scanner.devices.interfaces import Angles, Clock, DeviceError, PositionReport
from scanner.geometry import MotionLimits
from scanner.models import MotorsConfig

MAX_ANGLE_DEG = 65_536  # beyond twice this, Grbl's 32-bit numbers no longer hold every step
_MODES = "G21 G90 G94"
_AWAIT_STOP = "G4 P0"  # `ok` only means queued, but this line's comes when all motion has ended
_PLANNER_BLOCKS = 15
_LONG_FRAME_S = 0.03


class GrblMotors:
    def __init__(self, settings: MotorsConfig, clock: Clock) -> None:
        self._config, self._clock = settings, clock
        self._senses = [-1 if backwards else 1 for backwards in settings.reversed]
        self._zero: Angles = (0.0, 0.0)  # this and the target are in G-code's coordinates
        self._target: Angles = (0.0, 0.0)
        self._unconfirmed = False
        self._patience_s = self._pumped_s = 0.0
        self._link = GrblLink(settings.port, settings.baud_rate, clock)
        try:
            self._link.greet()
            self._link.command("$$")
            self.differences = differences(self._link.settings, settings)
        except DeviceError:
            self._link.close()
            raise
        self._limits = motion_limits(self._link.settings)

    def limits(self) -> MotionLimits:
        return self._limits

    def home(self) -> None:
        """Put the zero where the switches close or, on a rig without any, where the prisms stand."""
        self.confirm()
        for difference in self.differences:
            if difference.stops_scans:
                raise DeviceError(f"{difference.problem} {difference.fix}")
        pull_off_deg = 0.0
        if self._config.home_switches:
            pull_off_deg = self._link.settings[27]
            self._find_switches()
        else:
            self._link.command("$X")
        self._link.command(_MODES)
        self._target = x, y = self._link.status().position
        first, second = (pull_off_deg * each for each in self._toward_switches)
        self._zero = self._in_steps(x + first, y + second)

    def homing_s(self) -> float:
        """Return the longest that finding the switches can take."""
        return homing_s(self._link.settings)

    def _find_switches(self) -> None:
        link = self._link
        try:
            link.command("$H", within_s=homing_answer_s(link.settings) + 3 * ANSWER_S)
        except HomingFailed as failure:
            if link.await_banner() and round(link.status().z, 2):
                raise DeviceError(
                    "Homing failed, as the firmware homes Z, like a stock build of Grbl. Build it to home "
                    "only X and Y, as docs/rig.md says."
                ) from failure
            raise

    def position(self) -> Angles:
        self.confirm()
        self._check_at_target(self._link.status())
        return self._angles(self._target)

    def move_to(self, angles_deg: Angles) -> Angles:
        self.confirm()
        start, self._target = self._target, self._coordinates(angles_deg)
        motion_s = self._longest_s(math.dist(start, self._target), math.inf)
        self._link.command(f"G0{_words(self._target)}", _AWAIT_STOP, within_s=motion_s + ANSWER_S)
        self._link.ask_status()
        self._unconfirmed = True
        return self._angles(self._target)

    def confirm(self) -> None:
        """Raise unless the prisms are where the last move sent them.

        Lines carry no checksum, so noise can turn one target into another. The report that shows it takes
        5 ms, which cost nothing if this is called after an exposure.
        """
        if self._unconfirmed:
            self._link.listen(wait=False)
            self._link.wait(lambda: self._link.asked_s is None)
            self._check_at_target(self._link.statuses.pop())
            self._unconfirmed = False
        elif self._link.all_answered:
            self._link.listen(wait=False)  # for an alarm or a restart

    def stream(self, segments: Sequence[tuple[float, float, float]]) -> None:
        self.confirm()
        self._link.statuses.clear()
        lines, longest_s, last_feed = ["G1F1"], 0.0, ""
        for first, second, speed in segments:
            start, self._target = self._target, self._coordinates((first, second))
            speed = self._feed_deg_s(start, speed)
            longest_s = max(longest_s, self._longest_s(math.dist(start, self._target), speed))
            feed = f"F{speed * 60:.{0 if speed > 100 else 2}f}"
            lines.append(_words(self._target) + (feed if feed != last_feed else ""))
            last_feed = feed
        self._patience_s = (_PLANNER_BLOCKS + 1) * longest_s + ANSWER_S
        self._pumped_s = self._clock.now()
        self._link.send([*lines, _AWAIT_STOP])

    def pump(self, ask_position: bool) -> list[PositionReport]:
        self.confirm()
        link, now_s, was_streaming = self._link, self._clock.now(), self.streaming()
        link.listen(wait=False)
        if link.asked_s is not None and now_s - link.asked_s > ANSWER_S:
            raise link.silence(ANSWER_S)
        if self.streaming() and now_s - link.answered_s > self._patience_s:
            raise link.silence(self._patience_s)
        if ask_position:
            link.ask_status()
        ran_dry = not link.unanswered
        link.feed()
        if ran_dry and now_s - self._pumped_s > _LONG_FRAME_S:
            # Five lines a frame may be too few, and there is time to spare before the next frame ends.
            deadline_s = now_s + (now_s - self._pumped_s) / 4
            while link.unsent and self._clock.now() < deadline_s and link.listen(wait=True):
                link.feed()
        self._pumped_s = now_s
        reports = [self._report(status) for status in link.statuses]
        link.statuses.clear()
        if was_streaming and not self.streaming():
            self._check_at_target(link.status())
        return reports

    def streaming(self) -> bool:
        return not self._link.all_answered

    def abort(self) -> None:
        """Bring the motors to rest before the reset: a reset in motion would lose the position."""
        self.confirm()
        self._link.unsent.clear()
        self._link.write(b"!")
        deadline_s = (
            self._clock.now() + self._limits.speed_deg_s / self._limits.acceleration_deg_s2 + ANSWER_S
        )
        while (status := self._link.status()).state != "Hold:0":
            if self._clock.now() > deadline_s:
                raise DeviceError(f"The motor controller was told to stop, but it reports {status.state}.")
        self._link.reset()
        self._link.command(_MODES)
        self._target = self._in_steps(*status.position)
        self._check_at_target(self._link.status())

    def close(self) -> None:
        if self.streaming():
            with suppress(DeviceError):
                self._link.write(b"!")
        self._link.close()

    def switches_return(self) -> bool:
        """Return whether both switches close one turn after homing, as they do if the gearing is right."""
        pressed = []
        for travel_deg in (360 - self._link.settings[27] / 2, 360.5):
            first, second = (travel_deg * each for each in self._toward_switches)
            self.move_to((self._senses[0] * first, self._senses[1] * second))
            self.confirm()
            pressed.append({"X", "Y"}.intersection(self._link.status().switches))
        return pressed == [set(), {"X", "Y"}]

    @property
    def _toward_switches(self) -> list[int]:
        return [-1 if int(self._link.settings[23]) >> axis & 1 else 1 for axis in (0, 1)]

    def _feed_deg_s(self, start: Angles, speed: float) -> float:
        """Return the speed to ask for on the way to the target.

        Grbl keeps each axis within its own limit. If the two limits are equal, one high feed serves every
        segment at top speed. That shortens the lines, and reading them is what holds a fast sweep back.
        """
        top = self._limits.speed_deg_s
        travel_deg = max(abs(self._target[0] - start[0]), abs(self._target[1] - start[1]))
        at_top = speed * travel_deg >= (1 - 1e-6) * top * math.dist(start, self._target)
        limits_are_equal = self._link.settings[110] == self._link.settings[111]
        return 2 * top if at_top and limits_are_equal else min(speed, 2 * top)

    def _longest_s(self, length_deg: float, speed: float) -> float:
        speed = min(speed, self._limits.speed_deg_s)
        return length_deg / speed + speed / self._limits.acceleration_deg_s2

    def _in_steps(self, x: float, y: float) -> Angles:
        steps, (offset_x, offset_y) = self._limits.steps_per_deg, self._link.offset
        x, y = round((x + offset_x) * steps) / steps, round((y + offset_y) * steps) / steps
        return x - offset_x, y - offset_y

    def _coordinates(self, angles_deg: Angles) -> Angles:
        first, second = map(float, angles_deg)
        if not (abs(first) < MAX_ANGLE_DEG and abs(second) < MAX_ANGLE_DEG):
            raise DeviceError(f"The prisms cannot turn beyond {MAX_ANGLE_DEG} degrees without homing again.")
        return self._in_steps(
            self._zero[0] + self._senses[0] * first, self._zero[1] + self._senses[1] * second
        )

    def _angles(self, position: Angles) -> Angles:
        x, y = self._in_steps(*position)
        first, second = self._senses[0] * (x - self._zero[0]), self._senses[1] * (y - self._zero[1])
        return round(first, 9), round(second, 9)

    def _report(self, status: Status) -> PositionReport:
        if status.state not in ("Run", "Idle"):
            raise DeviceError(
                f"The motor controller stopped in the middle of a path, and reports {status.state}."
            )
        return PositionReport(status.asked_s, self._angles(status.position))

    def _check_at_target(self, status: Status) -> None:
        # Grbl lists its steps per degree to thousandths only, so each axis may end half a step from ours.
        # It reports thousandths too, and rounds its 32-bit numbers to a few more at large angles.
        tolerance_deg = 0.71 / self._limits.steps_per_deg + 0.002 + 2e-7 * math.hypot(*self._target)
        if status.state != "Idle" or math.dist(status.position, self._target) > tolerance_deg:
            raise DeviceError(
                f"The prisms were sent to {_words(self._target)}, but Grbl reports {status.state} at "
                f"{_words(status.position)}. Check its cable for noise."
            )


def _words(position: Angles) -> str:
    """Write a number in as few characters as possible, since Grbl's buffer holds only 128."""
    x, y = (f"{each:.4f}".rstrip("0").rstrip(".") for each in position)
    return f"X{x}Y{y}"
