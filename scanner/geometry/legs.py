"""Cut a curve of the prisms into the straight legs that Grbl runs fastest.

Grbl slows down for every corner, the more the sharper it is, so a bend needs many short legs. But it also
takes time to read each leg, and stepping leaves it less of that the faster it goes. On a bend of curvature
k, legs that take just as long to run as to read turn by t = k * v * read(v) at each corner, and

    v * t = c,  with c = sqrt(8 * acceleration * junction deviation)  (Grbl's corner rule, for small t)
    read(v) = LEG / (FREE - STEP * steps per second)

gives the highest speed v that can be kept up.
"""

import numpy as np

from hscube.cube import Array
from scanner.geometry.motion import LEAST_STEPS_S, MotionLimits, within_acceleration

# Grbl's processor, on a 16 MHz chip: its time for a leg and for a step, and the share that position reports
# leave. They agree with recordings of the firmware, which reads a line in 4 to 5 ms at 20,000 steps a second.
_LEG_S, _STEP_S, _FREE_SHARE = 0.002, 1 / 38_000, 0.975
_MOST_STEPS_S = 30_000  # Grbl's rating
_QUEUED_LEGS = 12  # of 15; Grbl never runs faster than lets it stop within those that it has read
_LONGEST_TURN_DEG = 10.0  # near the axis, a longer leg bows away from its row
_SMOOTHED_SAMPLES = 8
_NEARBY_CUTS = np.linspace(-0.1, 0.1, 7)  # in legs


def in_steps(angles_deg: Array, limits: MotionLimits) -> Array:
    return np.asarray(np.round(angles_deg * limits.steps_per_deg) / limits.steps_per_deg)


def cut_into_legs(
    angles_deg: Array, times_s: Array, longest_s: float, limits: MotionLimits
) -> tuple[Array, Array]:
    """Return corners (leg + 1, 2) in whole steps, and each leg's speed, for a finely sampled curve.

    The prisms pass the samples no faster than `times_s` says. A leg covers at most `longest_s` of that
    time, unless Grbl could not read it so soon.
    """
    moves = np.diff(angles_deg, axis=0)
    legs = np.linalg.norm(moves, axis=1) / _leg_lengths(moves, np.diff(times_s), longest_s, limits)
    legs_so_far = np.concatenate([[0], np.cumsum(legs)])
    cuts = np.linspace(0, legs_so_far[-1], max(round(legs_so_far[-1]), 1) + 1)

    def angles_at(places: Array) -> Array:
        return np.stack([np.interp(places, legs_so_far, each) for each in angles_deg.T], -1)

    # Rounding to steps adds a zigzag, which slows Grbl too. So cut where the curve passes close to a step.
    nearby = angles_at(cuts[1:-1, None] + _NEARBY_CUTS)
    heading, rounding = nearby[:, -1:] - nearby[:, :1], in_steps(nearby, limits) - nearby
    (off_x, off_y), (ahead_x, ahead_y) = np.moveaxis(rounding, -1, 0), np.moveaxis(heading, -1, 0)
    sideways = off_x * ahead_y - off_y * ahead_x
    cuts[1:-1] += _NEARBY_CUTS[np.abs(sideways).argmin(axis=1)]

    corners = in_steps(angles_at(cuts), limits)
    distinct = np.append(True, np.diff(corners, axis=0).any(axis=1))
    corners, corner_times_s = corners[distinct], np.interp(cuts[distinct], legs_so_far, times_s)
    return corners, np.linalg.norm(np.diff(corners, axis=0), axis=1) / np.diff(corner_times_s)


def _leg_lengths(moves_deg: Array, seconds: Array, longest_s: float, limits: MotionLimits) -> Array:
    """Return the best length for a leg at each of a curve's small moves."""
    lengths = np.linalg.norm(moves_deg, axis=1)
    larger_share = np.abs(moves_deg).max(axis=1) / lengths
    headings = np.pad(
        np.unwrap(np.arctan2(*moves_deg.T)), _SMOOTHED_SAMPLES // 2, "reflect", reflect_type="odd"
    )
    turns = (headings[_SMOOTHED_SAMPLES:] - headings[:-_SMOOTHED_SAMPLES]) / _SMOOTHED_SAMPLES
    curvature = np.abs(turns) / lengths + 1e-9
    acceleration = limits.acceleration_along(moves_deg)
    sideways = limits.acceleration_along(moves_deg[:, ::-1])
    corner = np.sqrt(8 * sideways * limits.junction_deviation_deg)
    steps_per_deg = limits.steps_per_deg * larger_share

    # The root of k * LEG * v^2 + c * STEP * steps per degree * v - c * FREE = 0.
    linear = corner * _STEP_S * steps_per_deg
    root = np.sqrt(linear**2 + 4 * curvature * _LEG_S * corner * _FREE_SHARE)
    on_the_bend = 2 * corner * _FREE_SHARE / (linear + root + 1e-12)
    # The same, for legs that are long enough to brake within those that are queued.
    able_to_brake = np.cbrt(2 * acceleration * _QUEUED_LEGS * corner / curvature)
    wanted = lengths / seconds
    allowed = np.minimum.reduce([wanted, on_the_bend, able_to_brake, limits.speed_deg_s / larger_share])
    before, after = allowed[:-1], allowed[1:]
    slower: Array = np.minimum(before, after)
    at_joints = np.pad(slower, 1)
    squared = within_acceleration(at_joints**2, 2 * acceleration * lengths)
    speeds = np.sqrt((squared[:-1] + squared[1:]) / 2) + 1e-9

    steps_s = np.clip(speeds * steps_per_deg, LEAST_STEPS_S, _MOST_STEPS_S)
    read_s = _LEG_S / (_FREE_SHARE - _STEP_S * steps_s)
    braking_deg = _longest_braking_over(np.cumsum(lengths), speeds**2 / (2 * acceleration))
    shortest = np.maximum(speeds * read_s, braking_deg / _QUEUED_LEGS)
    in_time, on_its_row = wanted * longest_s, _LONGEST_TURN_DEG / larger_share
    longest = np.minimum(in_time, on_its_row)
    best = np.minimum(corner / (speeds * curvature), longest)
    lengths_deg: Array = np.maximum(shortest, best)
    return lengths_deg


def _longest_braking_over(places_deg: Array, braking_deg: Array) -> Array:
    """Return, for each place, the longer of its own braking distance and the first that reaches it."""
    first = np.searchsorted(np.maximum.accumulate(places_deg + braking_deg), places_deg)
    reaching_deg = braking_deg[first]
    longer_deg: Array = np.maximum(braking_deg, reaching_deg)
    return longer_deg
