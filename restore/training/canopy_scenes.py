"""Training scenes with detail finer than a pixel: from photographs of crops, real cubes and drawn shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.synthetic import fractal_noise, log_uniform, smooth_curves, synthetic_scene
from restore.training.simulated_data import flipped, resample

# Half as many bands as a scan is solved in. That halves the cost, and the network sees only components.
BANDS_NM = 400 + 25 * (np.arange(24) + 0.5)
FINE = 4  # scene points to a scan's pixel
_SHARES = {"photograph": 0.7, "cube": 0.17, "shapes": 0.13}


def read_photograph(path: Path) -> Array:
    """Return (row, col, 4): linear red, green and blue, and the plants' mask from NAME_mask.png."""
    mask_path = path.with_name(f"{path.stem}_mask.png")
    try:
        with Image.open(path) as photograph, Image.open(mask_path) as mask:
            colours = np.asarray(photograph.convert("RGB"), np.float32) / 255
            plants = np.asarray(mask.convert("1").resize(photograph.size), np.float32)
    except OSError as error:
        raise InputError(f"{path} must be a photograph with {mask_path.name} beside it ({error}).") from error
    # The sRGB standard's transfer curve.
    linear = np.where(colours < 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    return np.dstack([linear, plants])


def turned(photograph: Array) -> list[Array]:
    """Return it at several angles. Mirroring gives the rest of the circle."""
    return [
        photograph,
        *(ndimage.rotate(photograph, angle, reshape=False, order=1, mode="mirror") for angle in (20, 45, 65)),
    ]


def _on_bands(spectra: Array, wavelengths_nm: Array) -> Array:
    """Average over half a band's width, which takes out most of a measured spectrum's noise."""
    width = max(round(12.5 / np.diff(wavelengths_nm).mean()), 1)
    averaged = ndimage.uniform_filter1d(spectra.astype(np.float32), width, axis=-1)
    return resample(averaged, np.interp(BANDS_NM, wavelengths_nm, np.linspace(0, 1, len(wavelengths_nm))))


def _view(image: Array, side: int, step: float, rng: np.random.Generator) -> Array:
    """Return a random square of `side` points, `step` of the image's pixels apart. Edges are mirrored."""
    image = flipped(image.swapaxes(0, 1) if rng.random() < 0.5 else image, rng)
    for _ in range(2):
        length = len(image)
        places = rng.uniform(0, max(length - side * step, 1)) + step * np.arange(side)
        places = length - 1 - np.abs(places % (2 * length - 2) - (length - 1))
        offsets = places[:, None] - np.arange(length)
        weights = 1 - np.abs(offsets) / max(step, 1)
        weights = np.maximum(weights, 0)
        used = weights.any(axis=0)
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        image = np.tensordot(weights[:, used], image[used], 1).swapaxes(0, 1)
    return image


@dataclass(frozen=True)
class CanopySource:
    photographs: Sequence[Array]
    cubes: Sequence[Array]
    leaves: Array  # (spectrum, band)
    soils: Array

    @classmethod
    def of(
        cls, photographs: Sequence[Array], cubes: Sequence[Cube], spectra: Array, spectra_nm: Array
    ) -> CanopySource:
        spectra = _on_bands(spectra, spectra_nm)
        infrared, red = (spectra[:, np.searchsorted(BANDS_NM, nm)] for nm in (780, 670))
        is_leaf = infrared > 2 * red
        if is_leaf.all() or not is_leaf.any():
            raise InputError("The spectra must hold both leaves and soils.")
        on_bands = [_on_bands(np.nan_to_num(cube.values), cube.bands_nm) for cube in cubes]
        return cls(photographs, on_bands, spectra[is_leaf], spectra[~is_leaf])

    def draw(self, cells: int, rng: np.random.Generator) -> Array:
        """Return (row, col, band) reflectance, with `FINE` points to each of cells x cells."""
        side, kind = FINE * cells, rng.choice(list(_SHARES), p=list(_SHARES.values()))
        if kind == "photograph":
            scene = self._from_photograph(side, rng)
        elif kind == "cube" and self.cubes:
            cube = self.cubes[int(rng.integers(len(self.cubes)))]
            scene = _view(cube, side, log_uniform(rng, 0.6, 3) / FINE, rng)
            scene = scene.clip(0) ** np.float32(log_uniform(rng, 0.8, 1.25))
        else:
            per_cell = int(rng.choice([1, 1, 2]))
            library = np.vstack(
                [self.leaves[rng.integers(len(self.leaves), size=len(self.soils))], self.soils]
            )
            shapes = synthetic_scene(library, per_cell * cells + 2, per_cell * cells + 2, rng)
            scene = 0.7 * _view(shapes, side, per_cell / FINE, rng)
        for _ in range(rng.integers(1, 6) * (rng.random() < 0.06)):  # glints
            (row, col), (height, width) = rng.integers(side, size=2), rng.integers(1, 2 * FINE, 2)
            scene[row : row + height, col : col + width] += log_uniform(rng, 0.3, 3)
        tint = np.exp(log_uniform(rng, 0.01, 0.25) * smooth_curves(1, len(BANDS_NM), rng)[0])
        return np.asarray(scene * tint, np.float32)

    def _from_photograph(self, side: int, rng: np.random.Generator) -> Array:
        """The mask picks leaf or ground, the colours vary each of them, and the brightness is the light."""
        photograph = self.photographs[int(rng.integers(len(self.photographs)))]
        view = _view(photograph, side, log_uniform(rng, 2.5, 10) / FINE, rng)
        colours, plants = view[..., :3] + 1e-3, view[..., 3]
        brightness = colours @ rng.dirichlet([1, 4, 1]).astype(np.float32)
        red, green = colours[..., 0], colours[..., 1]
        hue = np.log(red / green)
        hue = (hue - hue.mean()) / (hue.std() + 1e-3)
        soils = self.soils[rng.integers(len(self.soils), size=3)]
        soils = soils * (log_uniform(rng, 0.1, 0.45) / soils.mean(axis=1, keepdims=True))
        leaves = self._similar_leaves(4, rng)
        ground, foliage = (_blend(each, hue, rng) for each in (soils, leaves))
        foliage = _spotted(foliage, self._diseased(leaves[0], soils[0], rng), rng)
        reflectance = ground + plants[..., None] * (foliage - ground)

        sunlit = rng.uniform(55, 97)
        bright = [
            np.percentile(brightness[own] if own.any() else brightness, sunlit)
            for own in (plants < 0.5, plants >= 0.5)
        ]
        light = (brightness / (bright[0] + plants * (bright[1] - bright[0]))) ** log_uniform(rng, 0.6, 1.3)
        light = np.minimum(light, log_uniform(rng, 1, 2.5))[..., None].astype(np.float32)
        # Where the sun does not reach there is blue sky, and light that leaves have scattered.
        sky = log_uniform(rng, 0.02, 0.3) * np.exp((600 - BANDS_NM) / log_uniform(rng, 150, 900))
        nearby = ndimage.gaussian_filter(plants, log_uniform(rng, 1, 5) * FINE)[..., None]
        scattered = nearby * (rng.uniform(0, 1.1) * leaves.mean(axis=0) ** rng.uniform(1, 1.4))
        shade = (1 - light ** np.float32(rng.uniform(0.7, 1.3))).clip(0) * (
            sky.astype(np.float32) + scattered
        )
        return np.asarray(reflectance * (light + shade))

    def _similar_leaves(self, count: int, rng: np.random.Generator) -> Array:
        leaves = self.leaves[rng.integers(len(self.leaves), size=count)]
        return np.asarray(leaves[0] + np.float32(rng.uniform(0.2, 1)) * (leaves - leaves[0]))

    @staticmethod
    def _diseased(leaf: Array, soil: Array, rng: np.random.Generator) -> Array:
        """Return a yellowed leaf, or a dead one that is partly the colour of soil."""
        rise = expit((BANDS_NM - rng.uniform(490, 600)) / rng.uniform(10, 50))
        dip = 1 - rng.uniform(0, 0.7) * np.exp(-(((BANDS_NM - 675) / 25) ** 2))
        yellow = leaf + rng.uniform(0.3, 1) * rise * dip * (leaf.max() - leaf)
        return np.asarray(yellow + rng.choice([0, rng.random()]) * (soil - yellow), np.float32)


def _blend(spectra: Array, hue: Array, rng: np.random.Generator) -> Array:
    """Mix the spectra in patches that partly follow the photograph's own colour."""
    follows = log_uniform(rng, 0.03, 1)
    patches = [
        fractal_noise(len(hue), hue.shape[1], rng, rng.uniform(1.6, 3)) * 1.5 + follows * rng.normal() * hue
        for _ in spectra
    ]
    shares = np.exp(np.stack(patches, axis=-1).clip(-20, 20), dtype=np.float32)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True) @ spectra.astype(np.float32))


def _spotted(foliage: Array, spot: Array, rng: np.random.Generator) -> Array:
    down, across = np.indices(foliage.shape[:2])
    for _ in range(rng.integers(14) * (rng.random() < 0.6)):
        (row, col), radius = rng.uniform(0, len(foliage), 2), log_uniform(rng, 0.35, 2) * FINE
        inside = np.hypot(down - row, (across - col) * log_uniform(rng, 0.7, 1.4)) < radius
        foliage[inside] += min(rng.uniform(0.2, 1.5), 1) * (spot - foliage[inside])
    return foliage
