"""The G-code that a two-axis rig can use, with Grbl's modal state and error numbers."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from firmware_sim.settings import Pair

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_WORD = re.compile(rf"([^A-Z])|([A-Z])({NUMBER})?")
_GROUPS = {
    **dict.fromkeys(["G0", "G1"], "motion"),
    **dict.fromkeys(["G4", "G10", "G53", "G92", "G92.1"], "non-modal"),
    **dict.fromkeys(["G90", "G91"], "distance"),
    **dict.fromkeys(["G93", "G94"], "feed"),
    **{"G17": "plane", "G21": "units", "G54": "system", "M5": "spindle", "M9": "coolant"},
}
_TAKE_AXES = {"G0", "G1", "G10", "G92"}


class Refused(Exception):
    """Grbl refuses the line, and answers `error:` with this number."""


class Action(NamedTuple):
    target_deg: Pair | None = None  # in machine coordinates
    speed_deg_s: float = math.inf
    dwell_s: float | None = None


def _words(line: str) -> tuple[dict[str, str], dict[str, float]]:
    """Return the line's commands by modal group, and its values by letter."""
    commands: dict[str, str] = {}
    values: dict[str, float] = {}
    for stray, letter, number in _WORD.findall(line):
        if stray or not number:
            raise Refused(1 if stray else 2)
        if letter in "GM":
            if (command := f"{letter}{float(number):g}") not in _GROUPS:
                raise Refused(20)
            if command in _TAKE_AXES and _TAKE_AXES.intersection(commands.values()):
                raise Refused(24)
            if _GROUPS[command] in commands:
                raise Refused(21)
            commands[_GROUPS[command]] = command
        elif letter not in "FLNPXYZ":
            raise Refused(20)
        elif letter in values:
            raise Refused(25)
        elif letter in "FNP" and float(number) < 0:
            raise Refused(4)
        else:
            values[letter] = float(number)
    return commands, values


@dataclass
class Interpreter:
    position_deg: Pair
    stored_offset_deg: Pair = (0.0, 0.0)  # set by G10; survives a reset
    temporary_offset_deg: Pair = (0.0, 0.0)  # set by G92
    motion: str = "G0"
    distance: str = "G90"
    feed_mode: str = "G94"
    feed: float = 0.0

    @property
    def offset_deg(self) -> Pair:
        stored, temporary = self.stored_offset_deg, self.temporary_offset_deg
        return stored[0] + temporary[0], stored[1] + temporary[1]

    @property
    def modes(self) -> str:
        return f"{self.motion} G54 G17 G21 {self.distance} {self.feed_mode} M5 M9 T0 F{self.feed:.0f} S0"

    def jog(self, line: str) -> Action:
        """Run the words of a `$J=` line. Unlike G-code, they do not change the modal state."""
        action = replace(self, feed=0.0, feed_mode="G94").run(f"G1{line}")
        self.position_deg = action.target_deg or self.position_deg
        return action

    def run(self, line: str) -> Action:
        commands, values = _words(line)
        non_modal, motion = commands.get("non-modal"), commands.get("motion", self.motion)
        feed_mode = commands.get("feed", self.feed_mode)
        feed = values.get("F", self.feed if feed_mode == self.feed_mode == "G94" else 0.0)
        axes = values.get("X"), values.get("Y")
        moves = axes != (None, None) and non_modal not in _TAKE_AXES
        if moves and motion == "G1" and not feed:
            raise Refused(22)
        if non_modal in ("G4", "G10") and "P" not in values:
            raise Refused(28)
        if ("P" in values and non_modal not in ("G4", "G10")) or ("L" in values and non_modal != "G10"):
            raise Refused(36)
        if non_modal == "G10" and values.get("L") != 2:
            raise Refused(20)
        self.motion, self.feed_mode, self.feed = motion, feed_mode, feed
        self.distance = commands.get("distance", self.distance)
        self._set_offsets(non_modal, axes)
        if not moves:
            return Action(dwell_s=values["P"] if non_modal == "G4" else None)
        start = self.position_deg
        origin = (0.0, 0.0) if non_modal == "G53" else start if self.distance == "G91" else self.offset_deg
        self.position_deg = _target(axes, origin, start)
        per_minute = feed * math.dist(start, self.position_deg) if feed_mode == "G93" else feed
        return Action(self.position_deg, per_minute / 60 if motion == "G1" else math.inf)

    def _set_offsets(self, command: str | None, axes: tuple[float | None, float | None]) -> None:
        if command == "G10":
            self.stored_offset_deg = _target(axes, (0.0, 0.0), self.stored_offset_deg)
        elif command == "G92.1":
            self.temporary_offset_deg = (0.0, 0.0)
        elif command == "G92":
            x, y = _target(axes, self.stored_offset_deg, self.position_deg)
            old_x, old_y = self.temporary_offset_deg
            self.temporary_offset_deg = (
                old_x if axes[0] is None else self.position_deg[0] - x,
                old_y if axes[1] is None else self.position_deg[1] - y,
            )


def _target(axes: tuple[float | None, float | None], origin: Pair, otherwise: Pair) -> Pair:
    """Return origin + value for each axis that the line names, and `otherwise` for the other."""
    x, y = axes
    return otherwise[0] if x is None else origin[0] + x, otherwise[1] if y is None else origin[1] + y
