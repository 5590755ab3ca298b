"""What the rig needs of Grbl's settings. They are read and reported, and never written."""

from typing import NamedTuple

from scanner.devices.interfaces import DeviceError
from scanner.geometry import REFERENCE_LIMITS, MotionLimits
from scanner.models import MotorsConfig

MAX_STEP_RATE_HZ = 30_000
_USED = (1, 11, 13, 20, 21, 22, 23, 24, 25, 27, 100, 101, 110, 111, 120, 121, 130, 131)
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


def differences(settings: dict[int, float], motors: MotorsConfig) -> list[Difference]:
    if missing := [f"${number}" for number in _USED if number not in settings]:
        raise DeviceError(
            f"The motor controller did not list {', '.join(missing)}. Check its cable and firmware."
        )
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
        for number, usual in (
            (110, REFERENCE_LIMITS.speed_deg_s * 60),
            (120, REFERENCE_LIMITS.acceleration_deg_s2),
        ):
            fix = f"Raise it toward {usual:g}, as far as the motors follow without losing steps."
            note(settings[number + axis] < usual / 10, number + axis, "scans will be slow", fix)
        short = motors.home_switches and 1.5 * settings[130 + axis] < 360
        note(short, 130 + axis, "homing searches less than a whole turn", f"Send ${130 + axis}=360.")
    note(settings[1] != 255, 1, "the motors are released after each move, and may slip", "Send $1=255.")
    fix = "Send $22=1, or set motors.home_switches = false."
    note(motors.home_switches and not settings[22], 22, "homing is off", fix, stops_scans=True)
    return found
