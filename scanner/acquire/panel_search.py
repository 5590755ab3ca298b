"""Find the white panel, and check the pointing on its edges."""

import numpy as np
from numpy.typing import ArrayLike

from hscube.cube import Array
from scanner.acquire.bracket import Bracket, Gap
from scanner.acquire.exposure import panel_reflectance
from scanner.acquire.probe import Probe
from scanner.geometry import DESIGN_NM, lattice
from scanner.models import Config, NeedsUser
from scanner.store import PanelPlace, References

EDGE_MARGIN_DEG = 0.04  # a fifth of the usual pixel
SMALLEST_PANEL_DEG = 1.2
_SURVEY_PITCH_DEG = 3.5
BORDER_DEG = 0.25  # the panel's dark border is at least this wide
_EDGE_GAP = Gap(deg=0.01, share=0.4)
_EDGE_BAND_NM = 10.0  # other wavelengths see the edge elsewhere
_EVEN_SHARE = 0.8  # of the brightest part; a shadow is far darker, and vignetting far milder
_STANDS_OUT = 1.5  # times the field's median
_BRIGHTEST_LEAF = 0.8
_RIVALS = 4
_FAINTEST = 1e-6  # counts per ms; it keeps a share of no light finite
_DIAGONALS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
_ELSEWHERE = [(0.0, 0.0), (2.0, 2.0), (-2.0, -2.0)]


def locate_panel(probe: Probe, config: Config, references: References) -> PanelPlace:
    """Return the panel's place, having seen its edges there and found it evenly lit."""
    centre_deg, size_deg = config.panel.centre_deg, config.panel.size_deg
    places = [references.panel(config)]
    if centre_deg and size_deg:
        places.append(PanelPlace(centre_deg=centre_deg, size_deg=size_deg))
    known = [place for place in places if place and _within_reach(probe, _edge_probes(place))]
    hints = [*(place.centre_deg for place in known), *filter(None, [centre_deg])]
    hints = [hint for hint in dict.fromkeys(hints) if _within_reach(probe, np.array(hint))]
    probe.adapt_glance_to_light([*hints, *_ELSEWHERE])
    place = _first_in_place(probe, known)
    if place is None and known and config.motors.home_switches:
        probe.home()  # prisms that have slipped look just like a panel that has moved
        place = _first_in_place(probe, known)
    if place is None:
        probe.heartbeat.phase = "finding the panel"
        place = _outline(probe, _search(probe, hints, panel_reflectance(config)))
    _require_even_light(probe, place)
    references.remember(panel=place, panel_configured_at=centre_deg)
    return place


def _first_in_place(probe: Probe, places: list[PanelPlace]) -> PanelPlace | None:
    return next((place for place in places if edges_in_place(probe, place)), None)


def edges_in_place(probe: Probe, place: PanelPlace, branch: int | None = None) -> bool:
    """Look just inside and just outside two edges, which shows a panel or a prism that has moved."""
    half = brightness(probe, np.array(place.centre_deg), branch) / 2
    return all(
        brightness(probe, inside, branch) > half > brightness(probe, outside, branch)
        for inside, outside in _edge_probes(place)
    )


def brightness(probe: Probe, direction_deg: Array, branch: int | None = None) -> float:
    aimed = probe.detector.pixels_within((DESIGN_NM - _EDGE_BAND_NM, DESIGN_NM + _EDGE_BAND_NM))
    return float(probe.signal(probe.look(direction_deg, branch=branch), aimed).mean())


def _within_reach(probe: Probe, directions_deg: Array) -> bool:
    return bool(np.all(np.linalg.norm(directions_deg, axis=-1) < 0.99 * probe.risley.reach_deg))


def inward_steps(centre_deg: ArrayLike) -> Array:
    """Return the two unit steps toward the axis, whose edges are sure to be within reach."""
    return np.diag(np.where(np.asarray(centre_deg) > 0, -1.0, 1.0))


def _edge_probes(place: PanelPlace) -> Array:
    """Return (edge, inside or outside, 2) directions."""
    centre = np.array(place.centre_deg)
    distances = np.array(place.size_deg)[:, None] / 2 + [-EDGE_MARGIN_DEG, EDGE_MARGIN_DEG]
    return np.asarray(centre + distances[..., None] * inward_steps(centre)[:, None])


def _require_even_light(probe: Probe, place: PanelPlace) -> None:
    quarters = place.centre_deg + _DIAGONALS * place.size_deg / 4
    for _ in range(3):  # a cloud's edge may pass during one round
        levels = [brightness(probe, each) for each in quarters if _within_reach(probe, each)]
        if min(levels) >= _EVEN_SHARE * max(levels):
            return
    raise NeedsUser(
        f"The white panel is shaded or dirty: one part gives only {max(min(levels) / max(levels), 0):.0%} "
        "of another's light. Clear it, then try again."
    )


def _search(probe: Probe, hints: list[tuple[float, float]], reflectance: float) -> Array:
    """Return a direction on the panel: a hint that stands out from the field, or else the field's best."""
    reach_deg = probe.risley.usable_reach_deg
    for pitch_deg in [_SURVEY_PITCH_DEG] * bool(hints) + [SMALLEST_PANEL_DEG]:
        directions = np.array([*hints, *lattice(pitch_deg, reach_deg)])
        field = np.array([probe.broad(probe.look(each)) for each in directions])
        # The light may have changed on the way, so the best few are seen again, one right after the other.
        rivals = np.union1d(np.argsort(_whiteness(field))[-_RIVALS:], field.argmax(axis=0))
        if pitch_deg == SMALLEST_PANEL_DEG:
            # Every look at the panel may have been so near an edge that some colour missed it.
            around = directions[_whiteness(field).argmax()] + _DIAGONALS * pitch_deg / 3
            around = around[np.linalg.norm(around, axis=1) < reach_deg]
            rivals = np.append(rivals, len(directions) + np.arange(len(around)))
            directions = np.concatenate([directions, around])
        again = np.array([probe.broad(probe.look(directions[each])) for each in rivals])
        whiteness = _whiteness(again)
        # Leaves outshine a grey panel in the infrared.
        fits = whiteness >= _EVEN_SHARE * min(reflectance / _BRIGHTEST_LEAF, 1)
        fits &= again.mean(axis=1) > _STANDS_OUT * np.median(field.mean(axis=1))
        if pitch_deg == _SURVEY_PITCH_DEG:
            fits &= rivals < len(hints)
        if fits.any() and again.max() * probe.glance_ms > 100:
            whitest = int(rivals[np.argmax(whiteness * fits)])
            return np.asarray(directions[whitest])
    raise NeedsUser(
        f"No white panel was found within {reach_deg:.1f} degrees of the axis. Take off the lens cap and see "
        f"that the panel is lit, at least {SMALLEST_PANEL_DEG:g} degrees wide and has a dark border. "
        "A dark grey one needs its centre and size in the config."
    )


def _whiteness(broad: Array) -> Array:
    """A white is the brightest thing in every band, which neither soil nor leaves are."""
    return np.asarray((broad / np.maximum(broad.max(axis=0), _FAINTEST)).min(axis=1))


def _outline(probe: Probe, start_deg: Array) -> PanelPlace:
    centre, (across, up) = start_deg, inward_steps(start_deg)
    for step in (across, up):
        centre = (
            centre
            + step * (distance_to_edge(probe, centre, step) - distance_to_edge(probe, centre, -step)) / 2
        )
    # From the final centre, since a rig that is not calibrated sees the panel turned.
    width, height = (2 * distance_to_edge(probe, centre, step) for step in inward_steps(centre))
    place = PanelPlace(centre_deg=tuple(centre.tolist()), size_deg=(width, height))
    if min(width, height) < SMALLEST_PANEL_DEG / 2 or not edges_in_place(probe, place):
        raise NeedsUser(
            f"The brightest thing in view, at ({centre[0]:.1f}, {centre[1]:.1f}) degrees, is not a whole "
            "white panel. See that the panel is in view, evenly lit and has a dark border, then try again."
        )
    return place


def distance_to_edge(probe: Probe, start_deg: Array, step: Array, branch: int | None = None) -> float:
    """Return how far along a unit step the light falls to half, or the reach ends."""

    def level(distance_deg: float) -> float:
        direction = start_deg + distance_deg * step
        return brightness(probe, direction, branch) if _within_reach(probe, direction) else 0.0

    white, bracket = max(level(0.0), _FAINTEST), Bracket(0.0, 1.0, np.inf, -np.inf)
    while not bracket.is_within(_EDGE_GAP):
        distance_deg = min(bracket.inside_deg + BORDER_DEG, bracket.middle_deg)
        bracket = bracket.narrowed(distance_deg, level(distance_deg) / white)
    return bracket.inside_deg + bracket.crossing * (bracket.outside_deg - bracket.inside_deg)
