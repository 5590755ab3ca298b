"""A crop seen from above, with known leaves and lesions: the simulator's built-in scene."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.special import expit

from hscube.cube import Array, Cube
from hscube.synthetic import fractal_noise

CROP_WAVELENGTHS_NM: Array = np.arange(400.0, 1001.0, 4.0)
_FINE = 4  # the crop is drawn with this many points to a pixel's side
_PIXELS_PER_LESION, _PIXELS_PER_STRAW = 120, 40
_LESION_SHAPES = ((1, 1), (1, 2), (2, 1), (2, 2), (2, 2), (2, 3), (3, 2), (3, 3))
_SUN = np.exp(-2.3j)  # toward the upper left, as col + i row
_SOIL, _DAMP_SOIL, _STRAW, _NECROSIS, _CHLOROSIS, _VEIN, _FIRST_LEAF = range(7)


class CropScene(NamedTuple):
    cube: Cube  # with `fine`, it has four times the rows and columns of the masks
    leaves: Array  # bool (row, col): mostly leaf, lesions included
    lesions: Array  # bool (row, col); no two lesions touch


def _band(centre_nm: float, below_nm: float, above_nm: float) -> Array:
    offset_nm = CROP_WAVELENGTHS_NM - centre_nm
    return np.asarray(np.exp(-0.5 * (offset_nm / np.where(offset_nm < 0, below_nm, above_nm)) ** 2))


def _leaf_spectrum(chlorophyll: float, stress: float, brown: float = 0.0, infrared: float = 0.5) -> Array:
    """Return a Kubelka-Munk layer of pigments. `chlorophyll` is 1 in a healthy leaf; `stress` lowers PRI."""
    green = 24 * _band(435, 70, 42) + 20 * _band(676, 19, 13) + 8.5 * _band(635, 62, 38)
    green += 0.25 * _band(700, 60, 26)
    yellow = 12 * _band(475, 70, 22) + 1.1 * stress * _band(528, 11, 11)
    tannin = 6 * np.exp((400 - CROP_WAVELENGTHS_NM) / 135)
    water = 0.055 * _band(975, 24, 40) * (1 - min(brown, 1))
    scattered = infrared - 0.025
    absorption = (
        (1 - scattered) ** 2 / (2 * scattered) + 1.35 * chlorophyll * green + yellow + brown * tannin + water
    )
    return np.asarray(0.025 + 1 + absorption - np.sqrt(absorption**2 + 2 * absorption))


def _ground_and_disease() -> list[Array]:
    rise = (CROP_WAVELENGTHS_NM - 400) / 600
    soil = 0.05 + 0.17 * rise + 0.05 * expit((CROP_WAVELENGTHS_NM - 565) / 32) - 0.015 * _band(900, 70, 70)
    damp = 0.55 * soil * (1 - 0.08 * _band(975, 24, 40))
    necrosis, chlorosis = _leaf_spectrum(0.02, 1, 2.2, 0.4), _leaf_spectrum(0.07, 1, 0.1, 0.47)
    straw = _leaf_spectrum(0, 0, 0.35, 0.45) / 2 + 0.1 + 0.12 * rise
    return [soil, damp, straw, necrosis, chlorosis, _leaf_spectrum(0.33, 0.3, 0, 0.55)]


def _shade_light() -> Array:
    """Return the light in a leaf's shadow, relative to full daylight: blue sky, and sun through the leaf."""
    # Assumed: haze scatters a tenth of all daylight, and the air a further quarter at 400 nm (Rayleigh).
    sky = 0.1 + 0.25 * (400 / CROP_WAVELENGTHS_NM) ** 4
    # A leaf passes about as much as it reflects, and scatters half of that away from its own shadow.
    return np.asarray(sky + (1 - sky) * _leaf_spectrum(1, 0) / 2)


class _Canopy:
    """The topmost material at each point of the fine grid, and how it is lit."""

    def __init__(self, rows: int, cols: int, rng: np.random.Generator) -> None:
        shape = rows * _FINE, cols * _FINE
        down, across = (np.indices(shape) + 0.5) / _FINE
        self._places = across + 1j * down
        self.material = np.full(shape, _SOIL)
        self.second_share = expit(1.5 * fractal_noise(*shape, rng, 1.6))  # damp on soil, vein on a leaf
        self.light = np.exp(0.13 * fractal_noise(*shape, rng, 1.0))
        self.shade = np.zeros(shape)

    def _around(self, middle: complex, reach: float) -> tuple[slice, ...]:
        return tuple(
            slice(max(int((centre - reach) * _FINE), 0), max(int((centre + reach) * _FINE), 0))
            for centre in (middle.imag, middle.real)
        )

    def add_straw(self, middle: complex, rng: np.random.Generator) -> None:
        """Drop a stalk that is a few pixels long and well under one wide."""
        length, width, heading = rng.uniform(1.5, 5), rng.uniform(0.25, 0.5), rng.uniform(0, np.pi)
        near = self._around(middle, length)
        local = (self._places[near] - middle) * np.exp(-1j * heading)
        on_straw = (np.abs(local.real) < length / 2) & (np.abs(local.imag) < width / 2)
        self.material[near][on_straw], self.second_share[near][on_straw] = _STRAW, rng.uniform(0, 0.5)

    def add_leaf(
        self, material: int, base: complex, heading: float, length: float, rng: np.random.Generator
    ) -> None:
        near = self._around(base + 0.5 * length * np.exp(1j * heading), 0.75 * length)
        width, bend = rng.uniform(0.24, 0.31), rng.uniform(-0.2, 0.2)

        def outline(places: Array) -> tuple[Array, Array, Array]:
            local = (places - base) * np.exp(-1j * heading) / length
            along, aside = local.real, local.imag - bend * local.real**2
            return along, aside, width * np.sin(np.pi * along.clip(0, 1) ** 0.85) - np.abs(aside) - 1e-3

        shadow = expit(outline(self._places[near] + 0.13 * length * _SUN)[2] * length * 12 - 6)
        along, aside, depth = outline(self._places[near])
        on_leaf = depth > 0
        midrib = np.exp(-((aside * length / 0.35) ** 2))
        ribs = np.cos(5 * np.pi * (along - 1.3 * np.abs(aside))) ** 12
        facing = (1j * np.exp(1j * heading) / _SUN).real
        light = rng.uniform(0.9, 1.1) * (0.88 + 0.24 * along - 0.17 * facing * np.tanh(aside * length))
        self.material[near][on_leaf] = material
        self.second_share[near][on_leaf] = np.maximum(0.8 * midrib, 0.25 * ribs)[on_leaf]
        self.light[near][on_leaf] = light[on_leaf]
        shade = np.maximum(self.shade[near], shadow)
        self.shade[near] = shade * ~on_leaf


def _plant(
    canopy: _Canopy, spectra: list[Array], centre: complex, radius: float, rng: np.random.Generator
) -> None:
    """Grow a rosette from its old outer leaves to its young pale ones."""
    vigour, stress, heading = rng.uniform(0.55, 1.4), rng.uniform(0, 1), rng.uniform(0, 2 * np.pi)
    for youth in np.linspace(0, 1, 11):
        heading += 2.4 + rng.normal(0, 0.12)  # the golden angle
        length = radius * (1 - 0.5 * youth**2) * rng.uniform(0.9, 1.1)
        canopy.add_leaf(len(spectra), centre, heading, length, rng)
        chlorophyll = vigour * (1 - 0.35 * youth) * rng.uniform(0.8, 1.2)
        spectra.append(
            _leaf_spectrum(chlorophyll, stress + rng.uniform(0, 0.4), infrared=rng.uniform(0.47, 0.55))
        )


def _lesions(leaves: Array, rng: np.random.Generator) -> Array:
    """Return each pixel's severity: spots of 1 to 9 pixels, wholly on leaves and apart from each other."""
    severity, free = np.zeros(leaves.shape), leaves.copy()
    for _ in range(max(leaves.size // _PIXELS_PER_LESION, 1)):
        height, width = _LESION_SHAPES[rng.integers(len(_LESION_SHAPES))]
        fits = ndimage.minimum_filter(
            free, (height, width), mode="constant", origin=(-(height // 2), -(width // 2))
        )
        if fits.any():
            row, col = rng.choice(np.argwhere(fits))
            severity[row : row + height, col : col + width] = rng.uniform(0.6, 0.9, (height, width))
            severity[row + height // 2, col + width // 2] = 1
            free[max(row - 2, 0) : row + height + 2, max(col - 2, 0) : col + width + 2] = False
    return severity


def _render(canopy: _Canopy, severity: Array, spectra: Array, binning: int) -> Array:
    """Return (row, col, band) reflectance, each pixel the mean of `binning` x `binning` fine points."""
    severity = severity.repeat(_FINE, axis=0).repeat(_FINE, axis=1)
    second = np.where(canopy.material >= _FIRST_LEAF, _VEIN, _DAMP_SOIL)
    materials = np.array(np.broadcast_arrays(canopy.material, second, _NECROSIS, _CHLOROSIS))
    healthy = (1 - severity) * [1 - canopy.second_share, canopy.second_share]
    shares = canopy.light / binning**2 * [*healthy, severity**3, severity - severity**3]
    # Each material has two spectra: one in the sun and one in the shade.
    lit_spectra = np.concatenate([spectra, spectra * _shade_light()]).astype(np.float32)
    weights = np.array([shares * (1 - canopy.shade), shares * canopy.shade], np.float32)
    columns = np.array([materials, materials + len(spectra)])
    rows, cols = (side // binning for side in severity.shape)
    down, across = np.indices(severity.shape) // binning
    pixels, used = np.broadcast_to(down * cols + across, weights.shape), weights > 0
    mixing = sparse.csr_array((weights[used], (pixels[used], columns[used])), (rows * cols, len(lit_spectra)))
    return np.asarray(mixing @ lit_spectra).reshape(rows, cols, -1)


def crop_scene(rows: int, cols: int, seed: int = 0, fine: bool = False) -> CropScene:
    """Return rosettes of varied health on soil, with their shadows and leaf spots, over 400-1000 nm.

    With `fine`, the cube keeps the detail within each pixel, as 4 x 4 smaller ones.
    """
    rng = np.random.default_rng([seed, rows, cols])
    canopy, spectra = _Canopy(rows, cols, rng), _ground_and_disease()
    for across, down in rng.uniform(0, (cols, rows), (rows * cols // _PIXELS_PER_STRAW, 2)):
        canopy.add_straw(complex(across, down), rng)
    spacing = max(min(0.42 * np.sqrt(rows * cols), 36), 0.1 * max(rows, cols), 18)
    plant_rows, plant_cols = max(round(rows / spacing), 1), max(round(cols / spacing), 1)
    radius = 0.62 * np.sqrt(rows / plant_rows * cols / plant_cols)
    for row, col in rng.permutation(list(np.ndindex(plant_rows, plant_cols))):
        centre = complex((col + 0.35 + 0.3 * (row % 2)) * cols / plant_cols, (row + 0.5) * rows / plant_rows)
        _plant(canopy, spectra, centre + complex(*rng.normal(0, 0.06 * spacing, 2)), radius, rng)

    leaf_cover = (canopy.material >= _FIRST_LEAF).reshape(rows, _FINE, cols, _FINE).mean(axis=(1, 3))
    severity = _lesions(leaf_cover == 1, rng)
    values = _render(canopy, severity, np.array(spectra), 1 if fine else _FINE)
    return CropScene(Cube(values, CROP_WAVELENGTHS_NM.copy()), leaf_cover > 0.5, severity > 0)
