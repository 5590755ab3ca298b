"""Small simulated scans for the solver to learn from: a random rig's frames, and the true pixels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from hscube.cube import Array
from hscube.light import detected_sun
from hscube.synthetic import log_uniform
from restore.solver.frames import Frames
from restore.solver.sight import Sight, Window, tensor
from restore.solver.solve import WIDEST_BEAM
from restore.training.canopy_scenes import BANDS_NM, FINE, CanopySource
from restore.training.simulated_data import noise_variance

PIXELS, MARGIN = 26, 3  # in cells
_CHANNELS_PER_BAND = 104
# Cauchy's equation for crown glass: the deviation goes with n - 1 = a + b / wavelength^2.
_MAGNIFICATION = (0.5046 + 4200 / BANDS_NM**2) / (0.5046 + 4200 / 550**2)


class SimulatedScan(NamedTuple):
    frames: Frames
    window: Window
    pixels: tuple[Array, Array]  # their places, down and across
    truth: Array  # (band, row, col)


def simulated_scan(source: CanopySource, rng: np.random.Generator) -> SimulatedScan:
    reach = np.array([25, 50]) * (1 if rng.random() < 0.85 else log_uniform(rng, 0.2, 3))
    shares = rng.uniform(-1, 1, 2)
    room = reach[:: 1 if rng.random() < 0.85 else -1] - PIXELS / 4
    room = np.maximum(room, 0)
    first = shares * room
    first -= PIXELS / 2
    pixels = first[0] + np.arange(PIXELS), first[1] + np.arange(PIXELS)
    # The pixels of a large scan lie anywhere among the solver's nodes.
    corner = first - MARGIN - rng.uniform(0, 1, 2)
    window = Window((corner[0], corner[1]), (PIXELS + 2 * MARGIN,) * 2)
    sharp = replace(window, nodes_per_cell=FINE)
    points = source.draw(window.cells[0], rng)
    scene = sharp.coefficients(np.ascontiguousarray(np.moveaxis(points, 2, 0)))

    beam, pitch = rng.uniform(1.05, WIDEST_BEAM) if rng.random() < 0.8 else rng.uniform(0, WIDEST_BEAM), 1.0
    if rng.random() < 0.1:  # a zoom
        beam, pitch = WIDEST_BEAM, rng.uniform(0.3, 1)
    offset_nm, span_nm = np.abs(BANDS_NM - 550), np.where(BANDS_NM < 550, 150, 450)
    widening = rng.uniform(0, 0.35) * offset_nm / span_nm
    swept = rng.random() < 0.65
    paths = (_swept if swept else _stepped)(first, pitch, rng)
    paths = paths[_outside_gaps(paths[:, 1] - first, rng)]
    nothing = np.zeros((len(paths), len(BANDS_NM)), np.float32)
    frames = Frames(nothing, nothing, paths, _MAGNIFICATION, beam * (1 + widening), beam, pitch)

    errors = 0.008 * rng.standard_t(6, (len(paths), 1, 2))
    if swept:
        errors[:, 0, 1] += pitch * rng.uniform(0.02, 0.08) * _timing_errors(len(paths), rng)
    clean = Sight.of(replace(frames, paths=paths + errors), sharp)(tensor(scene)).numpy()
    # From a dim 4 ms to a bright 200 ms, of which sweeps mostly take the shorter.
    peak_counts = (
        log_uniform(rng, 200, 4000) if rng.random() < 0.25 + 0.65 * swept else log_uniform(rng, 4e3, 6e4)
    )
    variance = noise_variance(clean, peak_counts * detected_sun(BANDS_NM)) / _CHANNELS_PER_BAND
    values = clean + np.sqrt(variance) * rng.standard_normal(clean.shape, np.float32)
    truth = sharp.read(scene * sharp.beam(beam), *pixels)
    return SimulatedScan(replace(frames, values=values, variance=variance), window, pixels, truth)


def _timing_errors(count: int, rng: np.random.Generator) -> Array:
    """Return unit errors along a sweep. The tracker's change slowly, so a stretch of a row shares one."""
    kept = rng.uniform(0.85, 0.97)
    return np.asarray(lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(count)))


def _stepped(first: Array, pitch: float, rng: np.random.Generator) -> Array:
    stops = np.arange(0, PIXELS - 0.5, pitch)
    places = first + np.stack(np.meshgrid(stops, stops, indexing="ij"), axis=-1).reshape(-1, 1, 2)
    return np.asarray(np.repeat(places + rng.normal(0, 0.006, places.shape), 3, axis=1))


def _swept(first: Array, pitch: float, rng: np.random.Generator) -> Array:
    """Rows at a pixel a frame or a little more, but slower where they pass the axis."""
    slow_within, speed, paths = rng.uniform(0.5, 22), pitch * max(rng.uniform(0.5, 1.45), 1), []
    across = np.linspace(first[1] - 0.6, first[1] + PIXELS - 0.4, 200)
    for down in first[0] + np.arange(0, PIXELS - 0.5, pitch):
        slowness = np.clip(pitch * slow_within / np.hypot(down, across), 1, 4) / speed
        times = np.cumsum(slowness) * (across[1] - across[0])
        middles = np.arange(rng.uniform(0.3, 1.3), times[-1] - 0.3)
        cols = np.interp(middles[:, None] + [-0.5, 0, 0.5], times, across)
        paths.append(np.stack([down + rng.normal(0, 0.015, cols.shape), cols], axis=-1))
    return np.concatenate(paths)


def _outside_gaps(places: Array, rng: np.random.Generator) -> Array:
    """Return which frames to keep, where some are lost singly and some in patches."""
    keep = rng.random(len(places)) > rng.choice([0, 0.01, 0.05], p=[0.7, 0.25, 0.05])
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.1)):
        keep &= np.abs(places - rng.uniform(0, PIXELS, 2)).max(axis=1) > log_uniform(rng, 0.5, 4)
    return np.asarray(keep)
