"""Everything that is mapped for one cube, and its summary over a box of pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from hscube.bands import panel_pixels
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.spectra import Spectrum
from scanner.analysis.canopy import valid_pixels, vegetation_chance, vegetation_mask
from scanner.analysis.indices import (
    BAND_WIDTH_NM,
    BY_MEDIAN,
    INDICES,
    IndexMap,
    available_indices,
    find_index,
    index_map,
    require_reflectance,
)
from scanner.analysis.unusual import UnusualMap, unusual_pixels

Box = tuple[slice, slice]
EVERYWHERE = (slice(None), slice(None))
_MEDIAN_PULL = 1.2533  # sqrt(pi / 2): one more of n normal values moves their median by this x sd / n


class Statistics(NamedTuple):
    """An index over all valid pixels and over the plants: see `Index.typical`. NaN for no pixels.

    Each `_se` is one sigma of that number's whole error.
    """

    mean: float = nan
    mean_se: float = nan
    plants_mean: float = nan
    plants_se: float = nan
    plants_sd: float = nan


class Figures(NamedTuple):
    """A point spectrum's indices. `plant_share` is 1 or 0, or NaN where its bands cannot tell."""

    indices: dict[str, float]
    plant_share: float


@dataclass(frozen=True)
class Analysis:
    """Maps of (row, col). Where the cube allows no `plants` or `unusual`, `why_not` says so."""

    scene: Array
    valid: Array
    indices: dict[str, IndexMap]
    plants: Array | None
    plant_chance: Array | None
    unusual: UnusualMap | None
    why_not: str

    def shares(self, box: Box = EVERYWHERE) -> dict[str, int | float]:
        """Count the pixels off the panel; each share is then of the one before it."""
        pixels, valid = int(self.scene[box].sum()), int(self.valid[box].sum())
        plants = nan if self.plants is None else int(self.plants[box].sum())
        shares = {
            "pixels": pixels,
            "valid_share": _share(valid, pixels),
            "plant_share": _share(plants, valid),
        }
        if self.unusual is None:
            return shares | {"unusual_share": nan}
        scored = int(np.isfinite(self.unusual.score[box]).sum())
        return shares | {"unusual_share": _share(int(self.unusual.mask[box].sum()), scored)}

    def statistics(self, name: str, box: Box = EVERYWHERE) -> Statistics:
        if name not in self.indices:
            return Statistics()
        mapped, known = self.indices[name], np.zeros_like(self.valid)
        known[box] = np.isfinite(mapped.values[box]) & self.valid[box]
        overall = Statistics(mapped.index.typical(mapped.values[known]), mapped.standard_error(known))
        if self.plants is None or self.plant_chance is None or not (plants := known & self.plants).any():
            return overall
        on_plants = mapped.values[plants]
        typical, spread = mapped.index.typical(on_plants), mapped.index.spread(on_plants)
        # Its error also decides whether a pixel counts as a plant. With the chance p of that and the value x,
        # it adds the variance p (1 - p) (x - typical)^2 / plants^2. A median only sees on which side x lies.
        chance = self.plant_chance[known]
        pull = _MEDIAN_PULL * spread if name in BY_MEDIAN else mapped.values[known] - typical
        by_mask = np.sqrt(np.nansum(chance * (1 - chance) * pull**2)) / on_plants.size
        plants_se = float(np.hypot(mapped.standard_error(plants), by_mask))
        return overall._replace(plants_mean=typical, plants_se=plants_se, plants_sd=spread)


def _share(part: float, whole: int) -> float:
    return part / whole if whole else nan


def analyse(
    cube: Cube, names: Sequence[str] = (), width_nm: float = BAND_WIDTH_NM, skip_unavailable: bool = False
) -> Analysis:
    """Map the indices in `names`, or all that the cube's wavelengths allow, and the plants."""
    require_reflectance(cube)
    if skip_unavailable or not names:
        available = available_indices(cube.bands_nm, width_nm)
        names = [name for name in names or INDICES if name in available]
    maps = [index_map(cube, find_index(name), width_nm) for name in names]
    valid = valid_pixels(cube)
    plants, chance, unusual, why_not = None, None, None, ""
    try:
        plants, chance = vegetation_mask(cube) & valid, vegetation_chance(cube)
        unusual = unusual_pixels(cube)
    except InputError as error:
        why_not = str(error)
    return Analysis(
        ~panel_pixels(cube), valid, {each.index.name: each for each in maps}, plants, chance, unusual, why_not
    )


def analyse_spectra(
    spectra: Mapping[str, Spectrum], names: Sequence[str], width_nm: float
) -> dict[str, Figures]:
    """Return each spectrum's indices, by name, and NaN for one that its wavelengths do not allow."""
    alike: dict[bytes, list[str]] = {}  # spectra of the same bands are the pixels of one cube
    for name, spectrum in spectra.items():
        alike.setdefault(spectrum.wavelengths_nm.tobytes(), []).append(name)
    figures = {}
    for members in alike.values():
        cube = Cube(
            np.array([[spectra[name].values for name in members]]), spectra[members[0]].wavelengths_nm
        )
        available = set(available_indices(cube.bands_nm, width_nm)).intersection(names)
        maps = {name: index_map(cube, find_index(name), width_nm).values[0] for name in available}
        try:
            plants = vegetation_mask(cube)[0].astype(float)
        except InputError:
            plants = np.full(len(members), nan)
        for place, member in enumerate(members):
            values = {name: float(maps[name][place]) if name in maps else nan for name in names}
            figures[member] = Figures(values, float(plants[place]))
    return {name: figures[name] for name in spectra}
