"""Choose among the eight ways in which a level rectangle looks level: four quarter turns, mirrored or not.

No measurement on the panel tells them apart, so it takes some knowledge of where the panel is.
"""

import math

import numpy as np

from scanner.acquire.calibration.fit import MOUNTING, Fit, mounted
from scanner.models import PanelHalf, Pointing

_ROUGHLY_DEG = 0.8  # how near the config's place must be, to be this panel's
_CLEAR_OF_THE_AXIS_DEG = 1.0


def flipped(fit: Fit) -> Fit:
    """Return the fit that sees everything at (u, -v)."""
    pointing = fit.pointing.model_copy(update={"mirrored": not fit.pointing.mirrored})
    mounting = fit.values[MOUNTING] * [-1, -1, 1]
    return Fit(mounted(pointing, mounting), fit.sides_deg[[0, 1, 3, 2]] * [1, 1, -1, -1], fit.covariance)


def _quarter_turned(fit: Fit) -> Fit:
    pointing = mounted(fit.pointing, fit.values[MOUNTING] + np.array([90, 90, 0]))
    return Fit(pointing, fit.sides_deg[[3, 2, 0, 1]] * [-1, -1, 1, 1], fit.covariance)


def oriented(
    fit: Fit,
    believed: Pointing,
    stated_centre_deg: tuple[float, float] | None,
    half: PanelHalf | None,
    camera_says_mirrored: bool | None,
) -> tuple[Fit, str]:
    """Return the right one of the eight, and the evidence for its mirroring, or "" if there is none.

    Where several fit what is known, the least turned from what was believed wins.
    Its covariance is not updated.
    """
    ways = [fit, flipped(fit)]
    for _ in range(3):
        ways += map(_quarter_turned, ways[-2:])

    def quarters_turned(way: Fit) -> int:
        turns_deg = np.subtract(way.pointing.zero_deg, believed.zero_deg)
        turns = np.radians(turns_deg)
        turn = np.exp(1j * turns).sum()
        return round(abs(float(np.angle(turn, deg=True))) / 90)

    def least_turned(candidates: list[Fit]) -> list[Fit]:
        least = min(map(quarters_turned, candidates))
        return [way for way in candidates if quarters_turned(way) == least]

    evidence = ""
    if stated_centre_deg:
        distances_deg = [math.dist(way.place.centre_deg, stated_centre_deg) for way in ways]
        if there := [way for way, far in zip(ways, distances_deg, strict=True) if far < _ROUGHLY_DEG]:
            ways, evidence = there, "the panel's place in the config"
    ways = least_turned(ways)
    heights_deg = [way.place.centre_deg[1] * (1 if half == "above" else -1) for way in ways]
    if len(ways) > 1 and half and max(heights_deg) > _CLEAR_OF_THE_AXIS_DEG:
        ways, evidence = [ways[np.argmax(heights_deg)]], f"the panel being {half} the axis"
    if len(ways) > 1 and camera_says_mirrored is not None:
        ways, evidence = [way for way in ways if way.pointing.mirrored == camera_says_mirrored], "the camera"
    chosen = min(ways, key=lambda way: way.pointing.mirrored != believed.mirrored)
    return chosen, evidence if len(ways) == 1 else ""
