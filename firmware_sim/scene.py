"""A cube stretched over a part of the field, and read off in any direction."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from firmware_sim.blur import blurred
from firmware_sim.settings import Pair
from hscube.crop import crop_scene
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats import read_cube

MAX_VALUES = 200_000_000
_CROP_PITCH_DEG, _CROP_SIDES = 0.2, (8, 128)
# Rays are traced at these wavelengths as well as at the cube's own, which may be few. They are evenly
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
    values = cube.values / np.iinfo(cube.values.dtype).max if cube.values.dtype.kind == "u" else cube.values
    values = np.maximum(np.nan_to_num(values.astype(np.float32), posinf=0), 0)
    if (typical := np.median(values[:: 1 + rows // 64, :: 1 + cols // 64])) > 2:
        raise InputError(f"A scene holds reflectance from 0 to 1, but this one's median is {typical:g}.")
    return Cube(values, cube.bands_nm)


@lru_cache(maxsize=4)  # each connection and each `Controls.change` asks for the scene again
def built_in_scene(extent_deg: Pair, seed: int) -> "Scene":
    """Return the built-in crop, drawn for a scan with one pixel to every 0.2 degrees of this extent."""
    cols, rows = np.clip(np.rint(np.divide(extent_deg, _CROP_PITCH_DEG)), *_CROP_SIDES).astype(int).tolist()
    return Scene(crop_scene(rows, cols, seed, fine=True).cube, extent_deg, tiled=True)


class Scene:
    """Past its edges a cube is extended flat or, if `tiled`, by its mirror images."""

    def __init__(self, cube: Cube, extent_deg: Pair, tiled: bool) -> None:
        self._cube, self._extent_deg, self._tiled = cube, extent_deg, tiled
        bands_nm = cube.bands_nm
        self.wavelengths_nm = np.union1d(bands_nm[(bands_nm > 190) & (bands_nm < 1100)], _TRACED_NM)
        self.every_band = np.arange(len(self.wavelengths_nm))
        self._pictures: dict[bytes, Picture] = {}

    def through(self, widths_deg: Array) -> "Picture":
        """Return the scene as discs see it, given one diameter for each of `wavelengths_nm`."""
        if (key := widths_deg.tobytes()) not in self._pictures:
            planes, extent_deg = self._planes(), self._extent_deg
            if widths_deg.any():
                planes, extent_deg = blurred(planes, extent_deg, self._tiled, widths_deg, MAX_VALUES)
            self._pictures[key] = Picture(planes, extent_deg, self._tiled)
        return self._pictures[key]

    def _planes(self) -> Array:
        """Return (band, row, col) at `wavelengths_nm`."""
        own = np.ascontiguousarray(np.moveaxis(self._cube.values, 2, 0), np.float32)
        places = np.interp(self.wavelengths_nm, self._cube.bands_nm, np.arange(len(own)))
        planes = own[places.astype(int)]
        for band in np.flatnonzero(places % 1):
            planes[band] += np.float32(places[band] % 1) * (own[int(places[band]) + 1] - planes[band])
        return np.asarray(planes)


class Picture:
    """(band, row, col) planes over an extent, which can be read off in any direction."""

    def __init__(self, planes: Array, extent_deg: Pair, tiled: bool) -> None:
        self._extent_deg, self._tiled = extent_deg, tiled
        self._bands, self._rows, self._cols = planes.shape
        # The last row and column have a neighbour too, whose weight is always 0.
        padded = np.zeros((self._rows + 1, self._cols + 1, self._bands), np.float32)
        for row in range(self._rows):  # one at a time stays within the processor's cache
            padded[row, :-1] = planes[:, row].T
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
