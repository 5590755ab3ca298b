"""Solve a whole scan, one tile of pixels at a time."""

from functools import cache

import numpy as np
import torch
from scipy.ndimage import binary_dilation

from hscube.cube import Array
from restore.denoiser import one_thread, tiles
from restore.solver.frames import Frames, Solution
from restore.solver.network import MIRRORINGS, SceneNet, Start
from restore.solver.pixels import Pixels
from restore.solver.problem import Problem
from restore.solver.sight import Window
from restore.weights import checksum, load_weights, shipped_file

NAME = "solver"
WIDEST_BEAM = 1.5  # cells; in a zoom the cells grow past the pixels, since nothing finer can be seen
_VARIANCE_FACTOR = 1.2  # on held-out photographs, the network's own 95% interval holds only 92% of the truth
_CONTEXT, _MARGIN = 4.0, 3.0  # cells of frames around a tile, and of window around the frames


@cache
def shipped_network() -> tuple[SceneNet, str]:
    """Return the network, and the checksum of its weights."""
    model, path = SceneNet(), shipped_file(NAME)
    load_weights(model, path, NAME)
    return model.eval(), checksum(path)


@torch.inference_mode()
@one_thread()
def solve(frames: Frames, first_pixel: tuple[float, float], shape: tuple[int, int]) -> Solution:
    """Return the scene on a grid of `shape` pixels."""
    (model, weights_sha256), pitch = shipped_network(), frames.pitch
    nearest = np.rint((frames.paths[:, 1] - first_pixel) / pitch).astype(int).clip(0, np.subtract(shape, 1))
    visited = np.zeros(shape, bool)
    visited[tuple(nearest.T)] = True
    cell = max(pitch, frames.aimed_beam / WIDEST_BEAM)
    frames = frames.in_units_of(cell)
    places = [
        (first + pitch * np.arange(count)) / cell for first, count in zip(first_pixel, shape, strict=True)
    ]
    scene = np.zeros((*shape, frames.values.shape[1]), np.float32)
    variance = np.full_like(scene, np.inf)
    solution = Solution(scene, variance, np.zeros_like(frames.values), weights_sha256)
    for _, box, _ in tiles(binary_dilation(visited, np.ones((3, 3)))):
        down, across = (each[part] for each, part in zip(places, box, strict=True))
        near, window = _surroundings(frames, np.array([down[[0, -1]], across[[0, -1]]]).T)
        if not np.isfinite(frames.variance[near]).any():
            continue
        problem = Problem(frames.take(near), window)
        start, pixels = Start.of(problem), Pixels.of(problem, down, across)
        # The network errs differently in each mirroring, so their mean is better.
        opinions = [model(start, mirrored) for mirrored in MIRRORINGS]
        best, log_variances = (torch.stack(each).mean(dim=0) for each in zip(*opinions, strict=True))
        scene[box] = pixels.values(best)[0].movedim(0, 2).numpy()
        variance[box] = _VARIANCE_FACTOR * pixels.variances(log_variances)[0].movedim(0, 2).numpy()
        inside = np.all(
            [(part.start <= at) & (at < part.stop) for part, at in zip(box, nearest[near].T, strict=True)],
            axis=0,
        )
        solution.seen[near[inside]] = problem.seen(best)[inside]
    return solution


def _surroundings(frames: Frames, corners: Array) -> tuple[Array, Window]:
    """Return the frames that tell of the pixels between two corners, and a window over what they saw."""
    shift = np.abs(corners).max(axis=0) * np.abs(frames.magnification - 1).max()
    middles = frames.paths[:, 1]
    reach = _CONTEXT + shift
    near = np.flatnonzero(np.all((middles >= corners[0] - reach) & (middles <= corners[1] + reach), axis=1))
    places, margin = np.vstack([corners, middles[near]]), np.maximum(_MARGIN, shift + 1.5)
    first = places.min(axis=0) - margin
    cells = np.ceil(places.max(axis=0) + margin - first).astype(int)
    return near, Window((first[0], first[1]), (int(cells[0]), int(cells[1])))
