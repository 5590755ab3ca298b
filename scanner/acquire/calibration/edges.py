"""Find motor angles at which the beam lies on the panel's edge, in both of the prisms' solutions."""

from collections.abc import Callable

import numpy as np

from hscube.cube import Array
from scanner.acquire.bracket import Bracket, Gap
from scanner.acquire.calibration.fit import OUTWARD, SIDE_AXES, Fit, sides_of
from scanner.acquire.panel_search import brightness, distance_to_edge
from scanner.acquire.probe import Probe, Reading
from scanner.geometry import DESIGN_NM, beam_width_deg
from scanner.models import NeedsUser
from scanner.store import PanelPlace

BRANCHES = (1, -1)
OUT_OF_REACH = "Too little of the panel is within reach. Move it toward the axis, then try again."
_RAYS = 10
_REACH_SHARE = 0.98  # nearer the rim, a search may have ended for want of reach
_WIDEST_PARTING_DEG, _PARTING_STRIDE_DEG = 60.0, 2.0  # of one zero from the other
_WHITE_SHARE = 0.6
_CLEARANCE_DEG = 0.1  # between the beam and an edge that it must not see
_USUAL_SLOPE = 6.0  # share of the white per degree; it sizes the first stride, so that one is often enough
_FURTHEST_DEG = 0.2  # from where an edge was expected; a dark border is wider
# A blunt edge is found only as well as its level is known, so many pixels are averaged. The middle of
# this band sees an edge within 0.001 degrees of where 550 nm does.
_HALF_BAND_NM = 30.0
_STEADY_CHANGE, _MOST_TRIES = 0.01, 25  # of the light during one edge; the tries outlast a cloud's edge
_NEARBY_STEPS = np.mgrid[-4:5, -4:5].reshape(2, -1).T


def level_of(probe: Probe, reading: Reading) -> float:
    aimed = probe.detector.pixels_within((DESIGN_NM - _HALF_BAND_NM, DESIGN_NM + _HALF_BAND_NM))
    return float(probe.signal(reading, aimed).mean())


def rough_outline(probe: Probe, place: PanelPlace) -> Array:
    """Return (point, 2) motor angles around a panel that the first solution sees at this place."""
    centre_deg, found = np.array(place.centre_deg), []
    for branch in BRANCHES:
        start_deg = centre_deg if branch == 1 else _in_other_solution(probe, centre_deg)
        for turn in np.exp(2j * np.pi * (np.arange(_RAYS) + 0.25) / _RAYS):
            step = np.array([turn.real, turn.imag]) * place.size_deg
            step /= np.linalg.norm(step)
            edge_deg = start_deg + step * distance_to_edge(probe, start_deg, step, branch)
            if _reachable(probe, edge_deg):
                found.append(probe.risley.angles(edge_deg, branch))
    return np.array(found)


def _reachable(probe: Probe, directions_deg: Array) -> bool:
    return bool(np.all(np.linalg.norm(directions_deg, axis=-1) < _REACH_SHARE * probe.risley.reach_deg))


def _in_other_solution(probe: Probe, centre_deg: Array) -> Array:
    """Return where the second solution sees the panel.

    The prisms can change places without moving the beam much, so only the zeros' difference is searched.
    """
    first_deg, second_deg = probe.risley.angles(centre_deg, 1)
    zero_deg = np.array(probe.pointing.zero_deg) * (-1 if probe.pointing.mirrored else 1)
    swapped_deg = np.array([second_deg, first_deg]) + zero_deg[::-1] - zero_deg

    def seen_at(parting_deg: float) -> Array:
        return probe.risley.direction(swapped_deg + np.array([parting_deg, -parting_deg]))

    def is_white(parting_deg: float) -> bool:
        return brightness(probe, seen_at(parting_deg), -1) > _WHITE_SHARE * white

    white = brightness(probe, centre_deg, 1)
    partings_deg = np.arange(-_WIDEST_PARTING_DEG, _WIDEST_PARTING_DEG + 1, _PARTING_STRIDE_DEG).tolist()
    if (low := next(filter(is_white, sorted(partings_deg, key=abs)), None)) is None:
        raise NeedsUser(
            "The panel is lost when the two prisms change places. Check that both turn, and the same way "
            "(motors.reversed in the config), then try again."
        )
    high = low
    while low > -_WIDEST_PARTING_DEG and is_white(low - _PARTING_STRIDE_DEG):
        low -= _PARTING_STRIDE_DEG
    while high < _WIDEST_PARTING_DEG and is_white(high + _PARTING_STRIDE_DEG):
        high += _PARTING_STRIDE_DEG
    return seen_at((low + high) / 2)


class EdgeFinder:
    """Looks for the edges where a fit expects them. The probe must point by that fit."""

    def __init__(self, probe: Probe, fit: Fit, steps_per_deg: float, exposure_ms: float) -> None:
        self._probe, self._fit, self._steps_per_deg = probe, fit, steps_per_deg
        self._exposure_ms = exposure_ms
        self._clear_deg = float(beam_width_deg(fit.pointing, DESIGN_NM)) / 2 + _CLEARANCE_DEG

    def outline(self, per_side: int, gap: Gap) -> tuple[Array, int]:
        """Return (point, 2) motor angles on the edges, and how many edges were not where expected."""
        targets = self._targets(per_side)
        found = [self._edge(*target, branch, gap) for branch in BRANCHES for target in targets]
        on_edge = [angles_deg for angles_deg in found if angles_deg is not None]
        return np.reshape(on_edge, (-1, 2)), len(found) - len(on_edge)

    def _targets(self, per_side: int) -> list[tuple[Array, Array]]:
        """Return points within reach on the outline, each with its outward normal."""
        sides_deg, targets = sides_of(self._fit.place), []
        for side, (axis, outward) in enumerate(zip(SIDE_AXES, OUTWARD, strict=True)):
            normal = outward * np.eye(2)[axis]
            low, high = sides_deg.reshape(2, 2)[1 - axis]
            points = np.full((64, 2), sides_deg[side])
            points[:, 1 - axis] = np.linspace(low + self._clear_deg, high - self._clear_deg, len(points))
            usable = [each for each in points if _reachable(self._probe, each + 0.05 * normal)]
            if len(usable) >= len(points) / 4:
                targets += [(each, normal) for each in np.linspace(usable[0], usable[-1], per_side)]
        return targets

    def _edge(self, point_deg: Array, normal: Array, branch: int, gap: Gap) -> Array | None:
        """Return the angles at which the light is half the white's. If a cloud changes it, look again."""
        probe = self._probe
        angles_deg: dict[float, Array] = {}  # by their offset along the normal

        def level(offset_deg: float) -> float:
            angles_deg[offset_deg] = self._best_steps(point_deg + offset_deg * normal, normal, branch)
            probe.turn(angles_deg[offset_deg], self._exposure_ms)
            return level_of(probe, probe.expose(self._exposure_ms)[0])

        after = level(-self._clear_deg)
        for _ in range(_MOST_TRIES):
            white = after
            bracket = _bracketed(level, white, gap) if white > 0 else None
            after = level(-self._clear_deg)
            if abs(after - white) <= _STEADY_CHANGE * abs(white):
                break
        if bracket is None:
            return None
        # The looks came between the two whites, so their mean is the truer one.
        gain = 2 * white / (white + after)
        bracket = bracket._replace(
            inside_share=bracket.inside_share * gain, outside_share=bracket.outside_share * gain
        )
        inside_deg, outside_deg = angles_deg[bracket.inside_deg], angles_deg[bracket.outside_deg]
        return np.asarray(inside_deg + ((outside_deg - inside_deg + 180) % 360 - 180) * bracket.crossing)

    def _best_steps(self, aim_deg: Array, normal: Array, branch: int) -> Array:
        """Return the whole steps that best hit the aim across the edge, at the price of a miss along it.

        That divides the 0.002 degrees of one step about tenfold.
        """
        risley = self._probe.risley
        nearby = (
            np.round(risley.angles(aim_deg, branch) * self._steps_per_deg) + _NEARBY_STEPS
        ) / self._steps_per_deg
        return np.asarray(nearby[np.abs((risley.direction(nearby) - aim_deg) @ normal).argmin()])


def _bracketed(level: Callable[[float], float], white: float, gap: Gap) -> Bracket | None:
    """Stride from offset 0 until the edge is crossed, then halve the gap. Return None if it is not near."""
    bracket = Bracket(-np.inf, np.inf, np.inf, -np.inf).narrowed(0.0, level(0.0) / white)
    offset_deg, stride_deg = 0.0, gap.share / _USUAL_SLOPE * (1 if bracket.inside_deg == 0 else -1)
    while np.isinf(bracket.middle_deg):
        offset_deg, stride_deg = offset_deg + stride_deg, 2 * stride_deg
        if abs(offset_deg) > _FURTHEST_DEG:
            return None
        bracket = bracket.narrowed(offset_deg, level(offset_deg) / white)
    while not bracket.is_within(gap):
        bracket = bracket.narrowed(bracket.middle_deg, level(bracket.middle_deg) / white)
    return bracket
