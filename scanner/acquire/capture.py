"""Capture the references that a rig keeps between scans: whites, a flat field and a dark."""

from contextlib import suppress
from typing import Literal

import numpy as np

from hscube.cube import Array
from scanner.acquire.exposure import as_stored, outshines, panel_reflectance, white_exposure_ms
from scanner.acquire.hand_white import watch_it_go
from scanner.acquire.heartbeat import Heartbeat
from scanner.acquire.panel_search import locate_panel
from scanner.acquire.panel_whites import STEADY_CHANGE, change_between
from scanner.acquire.probe import Probe, Reading
from scanner.acquire.recorder import stored_readings
from scanner.acquire.setup import adopt_references
from scanner.devices import Rig, simulator_of, staged, with_panel
from scanner.geometry import grid_for, lattice
from scanner.models import (
    DARK_RUNS,
    HOLD_THE_WHITE,
    Config,
    Control,
    NeedsUser,
    ScanSettings,
    WhiteMode,
)
from scanner.store import Flat, References, StoredWhite

_WHITE_FRAMES = 16
_AXIS = (0.0, 0.0)
_EVEN_WITHIN = 0.08  # of a white that fills the view, from point to point near the axis
_FLAT_PITCH_DEG, _FLAT_BLOCK, _FLAT_TRIES = 1.0, 24, 12
_DIMMEST_FLAT, _FLAT_ROUGHNESS = 0.25, 0.2


def capture_reference(
    rig: Rig,
    config: Config,
    kind: WhiteMode | Literal["dark"],
    request: ScanSettings,
    references: References,
    control: Control,
) -> None:
    """Capture and store one reference. A target is scanned on the request's grid and over the whole field."""
    adopt_references(simulator_of(rig), rig.spectrometer.info, references)
    serial_number = rig.spectrometer.info.serial_number
    probe = Probe(
        rig, config.pointing, None if kind == "dark" else references.dark(serial_number), Heartbeat(control)
    )
    if kind == "dark":
        with staged(rig, kind):
            references.save_dark(serial_number, _dark(probe))
    elif kind == "hand":
        white = capture_hand_white(probe, references)
        with suppress(NeedsUser):  # it is stored all the same, and a scan looks again before it starts
            watch_it_go(probe, stored_readings(probe, white)[-1])
    elif kind == "target":
        with staged(rig, kind):
            white, flat = _target(probe, request)
        references.save_flat(serial_number, flat)
        references.save_white(white)
    else:
        references.save_white(_panel_white(probe, with_panel(rig, config), references))


def _whites(probe: Probe, direction_deg: tuple[float, float]) -> list[Reading]:
    probe.turn(probe.risley.angles(direction_deg), probe.glance_ms)
    for _ in range(_FLAT_TRIES):
        whites = probe.expose(white_exposure_ms(probe), _WHITE_FRAMES)
        drift = change_between(probe.broad(whites[0]), probe.broad(whites[-1]))
        if drift <= STEADY_CHANGE and not any(map(probe.is_saturated, whites)):
            return whites
    raise NeedsUser("The light changes too fast for a white to be stored. Try again when it is steady.")


def _panel_white(probe: Probe, config: Config, references: References) -> StoredWhite:
    whites = _whites(probe, locate_panel(probe, config, references).centre_deg)
    scene = np.array([probe.broad(probe.look(each)) for each in lattice(2.0, 3.0)])
    if outshines(scene, probe.broad(whites[-1]) / panel_reflectance(config)):
        raise NeedsUser(
            "The scene is brighter than the white panel. Take the panel out of the shade, then try again."
        )
    return as_stored(probe, "panel", whites)


def _filling_the_view(probe: Probe, kind: WhiteMode) -> list[Reading]:
    whites = _whites(probe, _AXIS)
    exposure_ms = probe.possible_ms(whites[0].exposure_ms / 2)
    around = np.array([probe.broad(probe.look(each, exposure_ms)) for each in lattice(1.0, 1.5)])
    if np.abs(around / np.median(around, axis=0) - 1).max() > _EVEN_WITHIN:
        what = (
            "Hold the white close in front of the scanner"
            if kind == "hand"
            else "Let the target fill the view"
        )
        raise NeedsUser(f"The scanner does not see an even white. {what}, out of any shadow, then try again.")
    return whites


def capture_hand_white(probe: Probe, references: References) -> StoredWhite:
    probe.heartbeat.phase = HOLD_THE_WHITE
    with staged(probe.rig, "hand"):
        white = as_stored(probe, "hand", _filling_the_view(probe, "hand"))
    references.save_white(white)
    return white


def _target(probe: Probe, request: ScanSettings) -> tuple[StoredWhite, Flat]:
    reach_deg = probe.risley.usable_reach_deg
    grid = grid_for(request, reach_deg)
    rows, cols = grid.serpentine(grid.reachable).T
    directions = np.concatenate([grid.directions_deg[rows, cols], lattice(_FLAT_PITCH_DEG, reach_deg)])
    exposure_ms = probe.possible_ms(_filling_the_view(probe, "target")[0].exposure_ms / 5)
    probe.heartbeat.phase = "flat field"
    blocks = np.split(directions, np.arange(_FLAT_BLOCK, len(directions), _FLAT_BLOCK))
    measured: list[Array] = []
    began_s = probe.rig.clock.now()

    def progress() -> tuple[int, float]:
        share = len(measured) / len(blocks)
        return int(share * len(rows)), (probe.rig.clock.now() - began_s) * (1 / share - 1) if share else 0.0

    probe.heartbeat.progress = progress
    for block in blocks:
        measured.append(_gains(probe, block, exposure_ms))
    gains = np.concatenate(measured)
    levels = gains.mean(axis=1)
    near = np.linalg.norm(np.diff(directions, axis=0), axis=1) <= 1.5 * _FLAT_PITCH_DEG
    if levels.min() < _DIMMEST_FLAT or np.abs(np.diff(levels))[near].max(initial=0) > _FLAT_ROUGHNESS:
        u_deg, v_deg = directions[levels.argmin()]
        raise NeedsUser(
            f"The target is not evenly white: at ({u_deg:.1f}, {v_deg:.1f}) degrees it gives "
            f"{levels.min():.0%} of the axis's light. Let it fill {reach_deg:.0f} degrees all round, out of "
            "any shadow, then try again."
        )
    # The white comes last, so that it is as fresh as it can be.
    return as_stored(probe, "target", _whites(probe, _AXIS)), Flat(directions, gains)


def _gains(probe: Probe, directions_deg: Array, exposure_ms: float) -> Array:
    """Return a few directions' light relative to the axis, which is seen before and after them."""
    for _ in range(_FLAT_TRIES):
        first = probe.broad(probe.look(_AXIS, 5 * exposure_ms))
        seen = np.array([probe.broad(probe.look(each, exposure_ms)) for each in directions_deg])
        last = probe.broad(probe.look(_AXIS, 5 * exposure_ms))
        if change_between(first, last) <= STEADY_CHANGE / 2:
            return np.asarray(seen / np.linspace(first, last, len(seen)))
    raise NeedsUser("The light changes too fast for a flat field. Try again when it is steady.")


def _dark(probe: Probe) -> Array:
    """Return each pixel's counts at no exposure, and per millisecond."""
    probe.heartbeat.phase = "dark"
    longest = probe.expose(probe.possible_ms(DARK_RUNS[-1][0]))[0].counts.astype(float)
    if np.median(longest[probe.detector.broad]) - np.percentile(longest, 5) > 0.005 * probe.full_scale:
        raise NeedsUser("Light reaches the spectrometer. Cap the lens, then try again.")
    exposures_ms = [probe.possible_ms(exposure_ms) for exposure_ms, _ in DARK_RUNS]
    means = [
        np.mean([reading.counts for reading in probe.expose(exposure_ms, frames)], axis=0)
        for exposure_ms, (_, frames) in zip(exposures_ms, DARK_RUNS, strict=True)
    ]
    return np.asarray(np.polynomial.polynomial.polyfit(exposures_ms, means, 1))
