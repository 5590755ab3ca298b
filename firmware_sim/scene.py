"""A cube stretched over a part of the field, and read off in any direction."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import ceil, floor
from pathlib import Path

import numpy as np

from firmware_sim.beam import NARROWEST_NM
from firmware_sim.blur import Blur
from firmware_sim.settings import Pair
from hscube.crop import crop_scene
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats import read_cube

MAX_VALUES = 200_000_000
_BANDS_AT_ONCE = 16  # they fill one line of the processor's cache
_CROP_PITCH_DEG, _CROP_SIDES = 0.2, (8, 128)
# Rays are traced at these wavelengths too, wherever the cube's own are further apart. They are evenly
# spaced in 1 / wavelength^2, like the glass's index, so the beam moves at most 0.015 degrees between two.
_TRACED_NM = np.linspace(340.0**-2, 1100.0**-2, 64) ** -0.5


def load_scene(scene: Cube | Path | str) -> Cube:
    """Return a cube of reflectance, or refuse one that cannot be a scene."""
    cube = scene if isinstance(scene, Cube) else read_cube(scene)
    rows, cols, _ = cube.values.shape
    if (count := rows * cols * (len(cube.bands_nm) + len(_TRACED_NM))) > MAX_VALUES:
        raise InputError(
            f"The scene needs {count:,} values, and the limit is {MAX_VALUES:,}. Crop or bin it."
        )
    scaled = cube.values / np.iinfo(cube.values.dtype).max if cube.values.dtype.kind == "u" else cube.values
    values: Array = np.asarray(np.maximum(np.nan_to_num(scaled.astype(np.float32), posinf=0), 0))
    if (typical := np.median(values[:: 1 + rows // 64, :: 1 + cols // 64])) > 2:
        raise InputError(f"A scene holds reflectance from 0 to 1, but this one's median is {typical:g}.")
    return Cube(values, cube.bands_nm)


@lru_cache(maxsize=4)  # each connection and each `Controls.change` asks for the scene again
def built_in_scene(extent_deg: Pair, seed: int) -> Scene:
    """Return the built-in crop, drawn for a scan with one pixel to every 0.2 degrees of this extent."""
    cols, rows = np.clip(np.rint(np.divide(extent_deg, _CROP_PITCH_DEG)), *_CROP_SIDES).astype(int).tolist()
    return Scene(crop_scene(rows, cols, seed, fine=True).cube, extent_deg, tiled=True)


def given_scene(scene: Cube | Path | str, extent_deg: Pair) -> Scene:
    if isinstance(scene, Cube):
        return Scene(load_scene(scene), extent_deg, tiled=False)
    return _scene_in_file(Path(scene), Path(scene).stat().st_mtime_ns, extent_deg)


@lru_cache(maxsize=2)
def _scene_in_file(path: Path, _changed_ns: int, extent_deg: Pair) -> Scene:
    return Scene(load_scene(path), extent_deg, tiled=False)


def _traced_nm(bands_nm: Array) -> Array:
    own_nm = bands_nm[(bands_nm > 190) & (bands_nm < 1100)]
    gaps = -np.diff(own_nm**-2.0, prepend=np.inf, append=-np.inf)
    is_needed = gaps[np.searchsorted(own_nm, _TRACED_NM)] > _TRACED_NM[0] ** -2 - _TRACED_NM[1] ** -2
    return np.union1d(own_nm, [*_TRACED_NM[is_needed], NARROWEST_NM])


class Scene:
    """Past its edges a cube is extended flat or, if `tiled`, by its mirror images."""

    def __init__(self, cube: Cube, extent_deg: Pair, tiled: bool) -> None:
        self._cube, self._extent_deg, self._tiled = cube, extent_deg, tiled
        self.wavelengths_nm = _traced_nm(cube.bands_nm)
        self.every_band = np.arange(len(self.wavelengths_nm))
        self._pictures: dict[bytes, Picture] = {}

    def through(self, widths_deg: Array) -> Picture:
        """Return the scene as discs see it, given one diameter for each of `wavelengths_nm`."""
        if (key := widths_deg.tobytes()) not in self._pictures:
            planes, shape, extent_deg = self._planes(), self._cube.values.shape[:2], self._extent_deg
            if widths_deg.any():
                blur = Blur(shape, extent_deg, self._tiled, widths_deg, MAX_VALUES)
                planes, shape, extent_deg = blur.of(planes), blur.shape, blur.extent_deg
            self._pictures[key] = Picture(planes, (*shape, len(widths_deg)), extent_deg, self._tiled)
        return self._pictures[key]

    def _planes(self) -> Iterator[Array]:
        """Yield the (row, col) reflectance at each of `wavelengths_nm`."""
        values, bands_nm = self._cube.values, self._cube.bands_nm
        for place in np.interp(self.wavelengths_nm, bands_nm, np.arange(len(bands_nm))).tolist():
            below = values[..., floor(place)].astype(np.float32)
            yield below + place % 1 * (values[..., ceil(place)] - below) if place % 1 else below


class Picture:
    """A (row, col) plane for each band, stretched over an extent, which can be read off in any direction."""

    def __init__(
        self, planes: Iterator[Array], shape: tuple[int, ...], extent_deg: Pair, tiled: bool
    ) -> None:
        self._extent_deg, self._tiled = extent_deg, tiled
        self._rows, self._cols, self._bands = shape
        # The last row and column have a neighbour too, whose weight is always 0.
        padded = np.zeros((self._rows + 1, self._cols + 1, self._bands), np.float32)
        for first in range(0, self._bands, _BANDS_AT_ONCE):
            some = np.array(list(islice(planes, _BANDS_AT_ONCE)))
            padded[:-1, :-1, first : first + _BANDS_AT_ONCE] = np.moveaxis(some, 0, -1)
        self._values = padded.ravel()

    def reflectance(self, u_deg: Array, v_deg: Array, bands: Array) -> Array:
        """Interpolate between pixel centres. Each direction has its own band."""
        col = self._pixel(u_deg, self._extent_deg[0], self._cols)
        row = self._pixel(v_deg, -self._extent_deg[1], self._rows)
        left, top = np.floor(col), np.floor(row)
        rightward, downward = col - left, row - top
        next_col = self._bands
        next_row = next_col * (self._cols + 1)
        at = top.astype(np.intp) * next_row + left.astype(np.intp) * next_col + bands
        upper, lower = self._values.take(at), self._values[next_row:].take(at)
        upper += rightward * (self._values[next_col:].take(at) - upper)
        lower += rightward * (self._values[next_row + next_col :].take(at) - lower)
        return np.asarray(upper + downward * (lower - upper))

    def _pixel(self, angle_deg: Array, extent_deg: float, pixels: int) -> Array:
        """Return the fractional pixel index along one axis. Pixel centres are whole numbers."""
        from_edge = angle_deg * (pixels / extent_deg) + pixels / 2
        if self._tiled:  # the scene and its mirror image repeat every 2 * pixels
            from_edge = np.abs(from_edge - 2 * pixels * np.rint(from_edge / (2 * pixels)))
        return np.asarray((from_edge - 0.5).clip(0.0, pixels - 1.0))
