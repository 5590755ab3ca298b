"""What the rig needs of Grbl's settings. They are read and reported, and never written."""

from typing import NamedTuple

from scanner.devices.interfaces import DeviceError
from scanner.geometry import REFERENCE_LIMITS, MotionLimits
from scanner.models import MotorsConfig

MAX_STEP_RATE_HZ = 30_000
_USED = (1, 11, 13, *range(20, 28), 100, 101, 110, 111, 112, 120, 121, 122, 130, 131, 132)
_REFERENCE_HOMING = {24: 600, 25: 3600, 26: 25, 27: 8}
_REFERENCE_MOTION = {
    **dict.fromkeys((110, 111), REFERENCE_LIMITS.speed_deg_s * 60),
    **dict.fromkeys((120, 121), REFERENCE_LIMITS.acceleration_deg_s2),
}
_USUAL_SWITCH_DEG = 5  # how long a switch stays closed on the reference rig
# Grbl seeks a switch over 1.5 times the axis's travel, and then again over 5 times the pull-off.
_SEARCH_TRAVELS, _LOCATE_PULL_OFFS = 1.5, 5
_MUST_BE_OFF = {
    13: "positions are reported in inches",
    20: "soft limits stop prisms that turn without end",
    21: "a home switch would trip the hard limits at every turn",
}


class Difference(NamedTuple):
    problem: str
    fix: str
    stops_scans: bool


def motion_limits(settings: dict[int, float]) -> MotionLimits:
    speed_deg_s = min(settings[110], settings[111]) / 60
    acceleration = min(settings[120], settings[121])
    factors = settings[120] / acceleration, settings[121] / acceleration
    return MotionLimits(settings[100], speed_deg_s, acceleration, settings[11], factors)


def homing_s(settings: dict[int, float]) -> float:
    """Return the longest that homing takes if it succeeds, which is with a whole turn to go."""
    return max(_cycle_s(settings, axis, 360, settings[27]) for axis in (0, 1))


def homing_answer_s(settings: dict[int, float]) -> float:
    """Return the longest that `$H` can go unanswered. A stock build seeks a switch on Z before the others."""
    search = _SEARCH_TRAVELS * max(settings[130], settings[131]), _SEARCH_TRAVELS * settings[132]
    locate = _LOCATE_PULL_OFFS * settings[27]
    z_moves = settings[112] and settings[122]
    z_s = _cycle_s(settings, 2, search[1], locate) if z_moves else 0.0
    return z_s + max(_cycle_s(settings, axis, search[0], locate) for axis in (0, 1))


def _cycle_s(settings: dict[int, float], axis: int, search: float, locate: float) -> float:
    """Seek, pull off, seek slowly and pull off, within the axis's own limits and with a pause after each."""
    total_s = 0.0
    for length, rate in ((search, 25), (settings[27], 25), (locate, 24), (settings[27], 25)):
        speed = min(settings[rate], settings[110 + axis]) / 60
        total_s += length / speed + speed / settings[120 + axis] + settings[26] / 1000
    return total_s


def differences(settings: dict[int, float], motors: MotorsConfig) -> list[Difference]:
    if missing := [f"${number}" for number in _USED if number not in settings]:
        raise DeviceError(
            f"The motor controller did not list {', '.join(missing)}. Check its cable and firmware."
        )
    for number, usual in _REFERENCE_MOTION.items():
        if not settings[number]:
            raise DeviceError(f"Grbl's ${number} is 0: a prism cannot move. Send ${number}={usual:g}.")
    found: list[Difference] = []

    def note(wrong: object, number: int, why: str, fix: str, stops_scans: bool = False) -> None:
        if wrong:
            found.append(Difference(f"Grbl's ${number} is {settings[number]:g}: {why}.", fix, stops_scans))

    for number, why in _MUST_BE_OFF.items():
        note(settings[number], number, why, f"Send ${number}=0.", stops_scans=True)
    steps = motors.steps_per_deg
    for axis in (0, 1):
        wrong, fix = (
            abs(settings[100 + axis] - steps) > 0.001,
            f"Send ${100 + axis}={steps:g}, or correct the config.",
        )
        note(wrong, 100 + axis, f"the config's motors.steps_per_deg is {steps:g}", fix, stops_scans=True)
        too_fast = settings[110 + axis] / 60 * steps > MAX_STEP_RATE_HZ
        fix = f"Send ${110 + axis}={MAX_STEP_RATE_HZ * 60 // steps:.0f} or less."
        note(too_fast, 110 + axis, f"that is over Grbl's {MAX_STEP_RATE_HZ} steps a second", fix)
    for number, usual in _REFERENCE_MOTION.items():
        fix = f"Raise it toward {usual:g}, as far as the motors follow without losing steps."
        note(settings[number] < usual / 10, number, "scans will be slow", fix)
    note(settings[1] != 255, 1, "the motors are released after each move, and may slip", "Send $1=255.")
    if not motors.home_switches:
        return found
    note(not settings[22], 22, "homing is off", "Send $22=1, or set motors.home_switches = false.", True)
    for number in (130, 131):
        short = _SEARCH_TRAVELS * settings[number] < 360
        note(short, number, "homing searches less than a whole turn", f"Send ${number}=360.")
    for number, usual in _REFERENCE_HOMING.items():
        cannot_home = number != 26 and not settings[number]
        why = "homing cannot work" if cannot_home else _homing_doubt(number, settings)
        note(why, number, why, f"Send ${number}={usual}.", stops_scans=cannot_home)
    return found


def _homing_doubt(number: int, settings: dict[int, float]) -> str:
    """Return what is wrong with one of homing's two rates, its debounce or its pull-off, if anything."""
    value, usual = settings[number], _REFERENCE_HOMING[number]
    doubts = (
        (number in (24, 25) and value < usual / 4, "homing will be slow"),
        (number == 24 and value > 4 * usual, "the approach that sets the zero is too fast to repeat well"),
        (number == 26 and value < usual / 5, "a switch may still bounce when homing moves on"),
        (number == 26 and value > 1000, "homing waits that many milliseconds, four times"),
        (number == 27 and value < _USUAL_SWITCH_DEG, "homing may fail if a prism starts on its switch"),
    )
    return next((why for wrong, why in doubts if wrong), "")
