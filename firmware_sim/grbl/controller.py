"""Grbl's main loop, as a coroutine that yields the time at which it next needs the processor."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from math import inf

from firmware_sim.grbl.gcode import NUMBER, Action, Interpreter, Refused
from firmware_sim.grbl.motion import PLANNER_BLOCKS, Motion
from firmware_sim.settings import Pair
from firmware_sim.shafts import Shafts

Program = Iterator[float]  # yields when to resume it; `inf` means at the next byte or motion segment

BYTE_S = 10 / 115_200  # 8N1: ten bits a byte
RECEIVE_BYTES, LINE_CHARACTERS = 128, 79
SWITCH_WIDTH_DEG, _SWITCH_HYSTERESIS_DEG = 5.0, 0.2
BANNER = "Grbl 1.1h ['$' for help]"
_HELP = "[HLP:$$ $# $G $I $N $x=val $Nx=line $J=line $SLP $C $X $H ~ ! ? ctrl-x]"

# The processor time of each task, fitted to recordings of the real firmware on an emulated chip.
_LINE_S, _CHARACTER_S, _PLAN_S, _REPLAN_S = 0.03e-3, 0.0395e-3, 0.58e-3, 0.058e-3
_SEGMENT_S, _REPORT_S, _STEP_INTERRUPT_S, _WAKE_S = 0.53e-3, 1.0e-3, 26.4e-6, 0.15e-3
# Grbl takes in a waiting line before it next looks for `?`. That is this share of the line's time, which
# was fitted to the pointing error of whole sweeps on the same chip.
_READING_SHARE = 0.5
_ALARM_PAUSE_S = 0.5

_PIECES = re.compile(rb"[?!~\x18\x80-\xff]|[^?!~\x18\x80-\xff\r\n]*[\r\n]|[^?!~\x18\x80-\xff\r\n]+")
_LINE_END = re.compile(rb"[\r\n]")
_IGNORED = re.compile(r"\([^)]*\)?|;.*|[\x00- /]")
_SETTING = re.compile(rf"\$(\d+)=({NUMBER})")

# By Grbl's numbers. Those in use: $1 idle delay, $10 report fields, $11 junction deviation, $22-$27 homing,
# and for X and Y, $100-$101 steps/degree, $110-$111 degrees/min, $120-$121 degrees/s^2, $130-$131 travel.
REFERENCE_SETTINGS: dict[int, float] = {
    **{0: 10, 1: 255, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 10: 3, 11: 0.01, 12: 0.002, 13: 0},
    **{20: 0, 21: 0, 22: 1, 23: 0, 24: 600, 25: 3600, 26: 25, 27: 8, 30: 1000, 31: 0, 32: 0},
    **{100: 40, 101: 40, 102: 250, 110: 43200, 111: 43200, 112: 500},
    **{120: 13000, 121: 13000, 122: 10, 130: 360, 131: 360, 132: 200},
}


class Controller:
    """Times are the rig's. `sent` holds each line that Grbl wrote, with the time of its last byte."""

    def __init__(
        self,
        settings: dict[int, float],
        shafts: Shafts,
        steps_per_deg: float,
        finds_switches: Callable[[], bool],
    ) -> None:
        self.settings, self.motion = settings, Motion(settings, shafts)
        self.homes_z, self._z = False, 0.0  # only a stock build's homing ever moves Z
        self.sent: deque[tuple[float, bytes]] = deque()
        self._shafts, self._steps_per_deg, self._finds_switches = shafts, steps_per_deg, finds_switches
        self._arriving: deque[tuple[float, bytes]] = deque()
        self._now_s = self._receiver_free_s = self._sender_free_s = 0.0
        self._received, self._line = bytearray(), bytearray()
        self._gcode = Interpreter((0.0, 0.0))
        self._locked = self._jogging = self._homing = self._answer_owed = self._report_wanted = False
        self._reports_until_offset = self._reports_until_overrides = 0
        self._program: Program = iter(lambda: inf, None)  # no power yet
        self._wake_s = inf

    def power_up(self, now_s: float, boot_s: float) -> None:
        """Restart, as after a pulse of DTR or a dip in the supply: the position is forgotten."""
        self.advance(now_s)
        self.motion.halt(now_s, (0.0, 0.0))
        self._locked, self._z = bool(self.settings[22]), 0.0
        self._switch_to(self._boot(boot_s))

    def trip_limit(self, now_s: float) -> None:
        self.advance(now_s)
        self.motion.halt(now_s)
        self._locked = True
        self._send("ALARM:1", "[MSG:Reset to continue]")
        self._switch_to(iter(lambda: inf, None))

    def receive(self, data: bytes, at_s: float) -> None:
        """Put bytes on the wire, starting at `at_s` or when it is next free."""
        self._receiver_free_s = max(self._receiver_free_s, at_s, self._now_s)
        for piece in _PIECES.findall(data):
            self._receiver_free_s += len(piece) * BYTE_S
            self._arriving.append((self._receiver_free_s, piece))

    @property
    def next_event_s(self) -> float:
        return min(self._arriving[0][0] if self._arriving else inf, self.motion.segment_end_s, self._wake_s)

    def advance(self, until_s: float) -> None:
        while (now_s := self.next_event_s) <= until_s:
            self._now_s = now_s
            if now_s == self.motion.segment_end_s:
                self._finish_segment()
            elif now_s == self._wake_s:
                self._wake_s = inf
            else:
                self._interrupt(self._arriving.popleft()[1])
            if self._wake_s == inf:
                self._wake_s = next(self._program)
        self._now_s = max(self._now_s, until_s)

    def _finish_segment(self) -> None:
        """Prepare another segment, which holds up whatever the main loop is doing or is asked next."""
        has_more = bool(self.motion.blocks)
        self.motion.finish_segment()
        if has_more:
            self._wake_s = (self._now_s if self._wake_s == inf else self._wake_s) + self._slowed(_SEGMENT_S)

    def _switch_to(self, program: Program) -> None:
        self._program, self._wake_s = program, self._now_s

    def _slowed(self, seconds: float) -> float:
        """Return how long work takes in the processor time that the step interrupt leaves free."""
        if not self.motion.moving:
            return seconds
        return seconds / max(1 - self.motion.interrupt_hz * _STEP_INTERRUPT_S, 0.1)

    def _work(self, seconds: float) -> float:
        """Return when work that starts now will end."""
        return self._now_s + self._slowed(seconds)

    def _send(self, *lines: str) -> None:
        for line in lines:
            self._sender_free_s = max(self._sender_free_s, self._now_s) + (len(line) + 2) * BYTE_S
            self.sent.append((self._sender_free_s, f"{line}\r\n".encode()))

    def _interrupt(self, piece: bytes) -> None:
        """Act at once on a realtime command. Buffer other bytes, and drop those that do not fit."""
        if piece == b"?":
            self._report_wanted = True
        elif piece == b"!" or (piece == b"\x85" and self._jogging):
            self.motion.holding = not (self._locked or self._homing)
        elif piece == b"~":
            if self.motion.holding and not self.motion.moving:
                self.motion.holding = False
                self.motion.start(self._now_s)
        elif piece == b"\x18":
            alarm = 6 if self._homing else 3 if self.motion.moving else None
            self.motion.halt(self._now_s)
            self._switch_to(self._reset(alarm))
        elif piece[0] < 0x80:
            self._received += piece[: RECEIVE_BYTES - len(self._received)]

    def _reset(self, alarm: int | None) -> Program:
        if alarm:
            self._locked = True
            yield self._now_s + self.settings[1] / 1000
            self._send(f"ALARM:{alarm}")
            yield self._now_s + _ALARM_PAUSE_S
        if self._answer_owed:
            self._send("ok")
        yield from self._boot(0.0)

    def _boot(self, seconds: float) -> Program:
        self._jogging = self._homing = self._answer_owed = False
        yield self._now_s + seconds
        self._received.clear()
        self._line.clear()
        self._report_wanted, self._reports_until_offset, self._reports_until_overrides = False, 0, 0
        self._gcode = Interpreter(self.motion.position_deg(self._now_s), self._gcode.stored_offset_deg)
        self._send("", BANNER, *["[MSG:'$H'|'$X' to unlock]"] * self._locked)
        while True:
            if not self._has_line():
                yield from self._until(self._has_line)
            line = _IGNORED.sub("", self._line.decode()).upper()
            self._line.clear()
            self._answer_owed = True
            try:
                line_s = _LINE_S + _CHARACTER_S * len(line)
                yield self._work(_READING_SHARE * line_s)
                yield from self._until(lambda: True)
                yield self._work((1 - _READING_SHARE) * line_s)
                yield from self._execute(line)
                self._send("ok")
            except Refused as refusal:
                self._send(f"error:{refusal.args[0]}")
            self._answer_owed = False
            if self.motion.blocks and not self.motion.moving and not _LINE_END.search(self._received):
                yield from self._start()

    def _has_line(self) -> bool:
        end = _LINE_END.search(self._received)
        taken = end.end() if end else len(self._received)
        self._line += self._received[:taken]
        del self._received[:taken]
        return bool(end)

    def _until(self, done: Callable[[], bool]) -> Program:
        """Wait until `done()` is true and no feed hold is on, answering `?` meanwhile."""
        while True:
            if self._jogging and not self.motion.moving:
                self._jogging = False
                if self.motion.holding:
                    self.motion.halt(self._now_s)
                    self._gcode.position_deg = self.motion.position_deg(self._now_s)
            if self._report_wanted:
                self._report()
                yield self._work(_REPORT_S)
            elif not self.motion.holding and done():
                return
            else:
                yield inf

    def _start(self) -> Program:
        if self.motion.blocks and not self.motion.moving:
            yield self._work(_WAKE_S + _SEGMENT_S / 2 * self.motion.prepare())
            self.motion.start(self._now_s)

    def _execute(self, line: str) -> Program:
        if len(line) > LINE_CHARACTERS:
            raise Refused(11)
        if line.startswith("$"):
            yield from self._system(line)
        elif line:
            if self._locked or self._jogging:
                raise Refused(9)
            offset_deg = self._gcode.offset_deg
            yield from self._perform(self._gcode.run(line))
            if self._gcode.offset_deg != offset_deg:
                self._reports_until_offset = 0

    def _perform(self, action: Action) -> Program:
        if action.target_deg:
            if len(self.motion.blocks) == PLANNER_BLOCKS:
                yield from self._start()
            yield from self._wait_for_room()
            yield self._work(_PLAN_S)
            yield self._work(_REPLAN_S * self.motion.plan(action.target_deg, action.speed_deg_s))
        elif action.dwell_s is not None:
            yield from self._start()
            yield from self._until(lambda: not self.motion.moving)
            end_s = self._now_s + action.dwell_s
            while self._now_s < end_s:
                yield from self._until(lambda: True)
                yield self._now_s + 0.05  # during a dwell, Grbl handles realtime commands only this often

    def _wait_for_room(self) -> Program:
        """Wait for a free block. Grbl goes straight from freeing one to planning the next, and `?` waits.

        That wait, of up to a few ms, is most of a sweep's pointing error: it does not average out along a row
        whose moves keep step with the frames.
        """
        while True:
            yield from self._until(lambda: True)
            if len(self.motion.blocks) == PLANNER_BLOCKS:
                yield inf
            if len(self.motion.blocks) < PLANNER_BLOCKS:
                return

    def _system(self, line: str) -> Program:
        if line == "$":
            self._send(_HELP)
        elif line == "$G":
            self._send(f"[GC:{self._gcode.modes}]")
        elif line == "$X":
            self._send(*["[MSG:Caution: Unlocked]"] * self._locked)
            self._locked = False
        elif self._locked and line.startswith("$J="):
            raise Refused(8)
        elif line.startswith("$J=") and (self._jogging or not self.motion.moving):
            yield from self._perform(self._gcode.jog(line[3:]))
            yield from self._start()
            self._jogging = True
        elif self.motion.moving:
            raise Refused(8)
        elif line == "$$":
            self._send(*_settings_report(self.settings))
        elif line == "$I":
            self._send("[VER:1.1h.20190830:]", f"[OPT:V,{PLANNER_BLOCKS},{RECEIVE_BYTES}]")
        elif line == "$H":
            yield from self._home()
        else:
            self._store(line)

    def _store(self, line: str) -> None:
        if not (setting := _SETTING.fullmatch(line)):
            raise Refused(2)
        number, value = int(setting[1]), float(setting[2])
        for code, refused in (
            (4, value < 0),
            (3, number not in self.settings),
            (6, number == 0 and value < 3),
            (10, number == 20 and value and not self.settings[22]),
        ):
            if refused:
                raise Refused(code)
        self.settings[number] = value

    def _home(self) -> Program:
        """Seek each switch, pull off, find it again slowly, and pull off. Switches close at whole turns."""
        settings = self.settings
        if not settings[22]:
            raise Refused(5)
        self._homing = True
        if self.homes_z:
            yield from self._seek_z()
        pull_off_deg, seek_speed, slow_speed = settings[27], settings[25] / 60, settings[24] / 60
        signs = self._homing_signs()
        past_deg = self._past_switches_deg()
        seeks_deg = [0.0 if past < SWITCH_WIDTH_DEG else 360 - past for past in past_deg]
        search_deg = 1.5 * max(settings[130], settings[131])
        if not self._finds_switches() or max(seeks_deg) > search_deg:
            yield from self._homing_move([search_deg] * 2, seek_speed)
            yield from self._fail_homing(9)
        yield from self._homing_move(seeks_deg, seek_speed)
        yield from self._homing_move([-pull_off_deg] * 2, seek_speed)
        past_deg = self._past_switches_deg()
        if not all(SWITCH_WIDTH_DEG <= past <= 360 - _SWITCH_HYSTERESIS_DEG for past in past_deg):
            yield from self._fail_homing(8)
        yield from self._homing_move([360 - past for past in past_deg], slow_speed)
        yield from self._homing_move([-pull_off_deg] * 2, seek_speed)
        x, y = (-pull_off_deg if signs[axis] > 0 else pull_off_deg - settings[130 + axis] for axis in (0, 1))
        self.motion.halt(self._now_s, (x, y))
        self._gcode.position_deg = x, y
        if self._report_wanted:
            self._report()
        self._homing = self._locked = False

    def _seek_z(self) -> Program:
        """Search all of Z's travel in vain, within Z's own top speed and acceleration."""
        self._z, acceleration = 1.5 * self.settings[132], self.settings[122]
        speed = min(self.settings[25] / 60, self.settings[112] / 60, (self._z * acceleration) ** 0.5)
        yield self._now_s + self._z / speed + speed / acceleration
        yield from self._fail_homing(9)

    def _homing_signs(self) -> list[int]:
        return [-1 if int(self.settings[23]) >> axis & 1 else 1 for axis in (0, 1)]

    def _past_switches_deg(self) -> list[float]:
        shafts = zip(self._homing_signs(), self._shafts.at(self._now_s), strict=True)
        return [sign * steps / self._steps_per_deg % 360 for sign, steps in shafts]

    def _homing_move(self, travels_deg: list[float], speed: float) -> Program:
        x, y = (
            steps + round(sign * travel_deg * self._steps_per_deg)
            for steps, sign, travel_deg in zip(
                self._shafts.steps, self._homing_signs(), travels_deg, strict=True
            )
        )
        end_s = self._now_s + max(map(abs, travels_deg)) / min(speed, self.settings[110] / 60)
        self._shafts.turn(self._now_s, end_s, (x, y))
        yield end_s + self.settings[26] / 1000

    def _fail_homing(self, alarm: int) -> Program:
        self.motion.halt(self._now_s)
        self._switch_to(self._reset(alarm))
        yield self._now_s

    def _state(self) -> str:
        if self._homing or self._locked:
            return "Home" if self._homing else "Alarm"
        if self._jogging:
            return "Jog"
        if self.motion.holding:
            return f"Hold:{self.motion.moving:d}"
        return "Run" if self.motion.moving else "Idle"

    def _report(self) -> None:
        self._report_wanted = False
        state, mask = self._state(), int(self.settings[10])
        (x, y), offset = self.motion.position_deg(self._now_s), self._gcode.offset_deg
        fields = [
            state,
            _position_field("MPos", (x, y), self._z)
            if mask & 1
            else _position_field("WPos", (x - offset[0], y - offset[1]), self._z),
        ]
        if mask & 2:
            fields.append(
                f"Bf:{PLANNER_BLOCKS - len(self.motion.blocks)},{RECEIVE_BYTES - len(self._received)}"
            )
        fields.append(f"FS:{self.motion.speed * 60:.0f},0")
        pressed = [
            axis
            for axis, past in zip("XY", self._past_switches_deg(), strict=True)
            if past < SWITCH_WIDTH_DEG
        ]
        if pressed and self.settings[22]:
            fields.append(f"Pn:{''.join(pressed)}")
        resting = state in ("Idle", "Alarm")
        self._reports_until_offset -= 1
        self._reports_until_overrides -= 1
        if self._reports_until_offset < 0:
            self._reports_until_offset = 9 if resting else 29
            fields.append(_position_field("WCO", offset))
        elif self._reports_until_overrides < 0:
            self._reports_until_overrides = 9 if resting else 19
            fields.append("Ov:100,100,100")
        self._send(f"<{'|'.join(fields)}>")


def _position_field(name: str, position: Pair, z: float = 0.0) -> str:
    return f"{name}:{position[0] + 0:.3f},{position[1] + 0:.3f},{z:.3f}"


def _settings_report(settings: dict[int, float]) -> list[str]:
    """Return the answer to `$$`."""
    return [
        f"${number}={value:.{3 if number >= 100 or number in (11, 12, 24, 25, 27) else 0}f}"
        for number, value in settings.items()
    ]
