"""Users' cubes and scans, brought to a camera's bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from hscube.bands import band_edges, band_mean, covers
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import read_cube

MIN_SIDE = 8
MIN_TRAINING_PIXELS = 4096
MAX_TRAINING_VALUES = 500_000_000
_HELD_OUT = 8  # one column in this many validates


@dataclass(frozen=True)
class Scene:
    """A cube at the camera's bands, divided by its `peak`.

    Where `known` (row, col) is false the file had a missing or flagged value, and `values` holds the
    nearest known pixel's, because a simulated camera must see something there.
    """

    values: Array
    known: Array
    peak: float


def read_scene(path: Path, bands_nm: Array, wavelengths_nm: Array | None = None) -> Scene:
    """Read a cube or a scan's folder and average it over each band. `wavelengths_nm` replaces the file's."""
    cube = read_cube(path, wavelengths_nm)
    if cube.wavelengths_nm is None:
        raise InputError(f"{path} has no wavelengths. Give them, as in --wavelengths 400:720:10.")
    if min(cube.values.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"{path} needs at least {MIN_SIDE} rows and columns, and has {cube.values.shape[:2]}."
        )
    # An end band may be half covered: a scan that starts at 400 nm has nothing from 395 to 400.
    starts, ends = band_edges(cube.bands_nm)
    low, high = np.clip(band_edges(bands_nm), starts[0], ends[-1])
    windows = list(zip((low + high) / 2, high - low, strict=True))
    if lacking := [
        nm for nm, window in zip(bands_nm, windows, strict=True) if not covers(cube.bands_nm, *window)
    ]:
        raise InputError(
            f"{path} ({cube.bands_nm[0]:g}-{cube.bands_nm[-1]:g} nm) does not cover the design's "
            f"{bands_nm[0]:g}-{bands_nm[-1]:g} nm. The first band that it lacks is {lacking[0]:g} nm."
        )
    values = np.dstack([band_mean(cube, *window).trusted for window in windows]).astype(np.float32)
    known = np.asarray(np.isfinite(values).all(axis=2))
    if not known.any() or (peak := float(values[known].max())) <= 0:
        raise InputError(f"{path} has no pixel with light that is unflagged in all of the design's bands.")
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return Scene(values[tuple(nearest)] / peak, known, peak)


@dataclass(frozen=True)
class TrainingSet:
    """Cubes with a peak of 1, and a strip of each that nothing is trained on."""

    train: list[Array]
    validation: list[Array]

    def held_out_scenes(self) -> list[Scene]:
        """The strips as scenes, mirrored to whole blocks. They keep their cubes' scale."""
        strips = [pad_to(strip, MIN_SIDE, MIN_SIDE) for strip in self.validation if strip.any()]
        return [Scene(strip, np.ones(strip.shape[:2], bool), 1.0) for strip in strips]


def read_training_set(
    paths: Sequence[Path], bands_nm: Array, wavelengths_nm: Array | None = None
) -> TrainingSet:
    cubes, pixels = [], 0
    for path in paths:
        scene = read_scene(path, bands_nm, wavelengths_nm)
        cubes.append(scene.values)
        pixels += int(scene.known.sum())
        if sum(cube.size for cube in cubes) > MAX_TRAINING_VALUES:
            raise InputError(f"The training cubes hold over {MAX_TRAINING_VALUES:,} values. Use fewer.")
    if pixels < MIN_TRAINING_PIXELS:
        raise InputError(
            f"Too little training data: the cubes hold {pixels:,} usable pixels, and a design needs "
            f"{MIN_TRAINING_PIXELS:,}. Add cubes or scans."
        )
    parts = [np.split(cube, [-(cube.shape[1] // _HELD_OUT)], axis=1) for cube in cubes]
    return TrainingSet([part[0] for part in parts], [part[1] for part in parts])


def cut(image: Array, side: int, rng: np.random.Generator) -> Array:
    """Return a random square, flipped and turned; a smaller image is mirrored to fill it."""
    top, left = (rng.integers(max(size - side, 0) + 1) for size in image.shape[:2])
    crop = image[top : top + side, left : left + side]
    if crop.shape[:2] != (side, side):
        crop = pad_to(crop, side, side)
    return np.rot90(crop[:: 1 - 2 * rng.integers(2)], int(rng.integers(4)))


def random_squares(cubes: list[Array], count: int, side: int, rng: np.random.Generator) -> Array:
    """Return (count, side, side, band), drawn from the cubes in proportion to their areas."""
    areas = np.array([cube.size for cube in cubes])
    return np.array([cut(cubes[i], side, rng) for i in rng.choice(len(cubes), count, p=areas / areas.sum())])


def pad_to(cube: Array, row_multiple: int, col_multiple: int) -> Array:
    """Mirror a cube at its bottom and right until its sides are such multiples."""
    rows, cols, _ = cube.shape
    return np.pad(cube, ((0, -rows % row_multiple), (0, -cols % col_multiple), (0, 0)), "symmetric")
