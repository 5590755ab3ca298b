"""Plant indices. Libraries disagree about them, so each carries its formula."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hscube.bands import band_means, covers, trusted_values
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.scale import require_fractions, require_scale
from hscube.uncertainty import MapError
from scanner.models import Verdict

BAND_WIDTH_NM = 10.0  # about 40 detector pixels, and narrow enough for the red edge and PRI
SIGMAS_PER_MAD = 1.4826  # for a normal distribution: 1 / (its 75th percentile)
_STEP = 1e-7  # of reflectance, for an index's derivatives

# On soil, or in the detector's dim ends, the denominators of these come near zero.
BY_MEDIAN = ("REP", "TCARI_OSAVI", "SIPI", "NPQI", "WBI")
Bands = Mapping[int, Array]  # reflectance by wavelength in nm


@dataclass(frozen=True)
class Index:
    """In `formula`, Rn is the mean reflectance (0-1) over a band centred on n nm."""

    name: str
    formula: str
    function: Callable[[Bands], Array]
    responds_to: str
    source: str
    units: str = "1"

    @property
    def wavelengths_nm(self) -> list[int]:
        return sorted({int(nm) for nm in re.findall(r"R(\d+)", self.formula)})

    def typical(self, values: Array) -> float:
        """Return the mean of some pixels' values, or the median where a few wild ones would rule a mean."""
        if not values.size:
            return np.nan
        return float(np.median(values) if self.name in BY_MEDIAN else values.mean())

    def spread(self, values: Array) -> float:
        """Return their standard deviation, by the median deviation where `typical` is the median."""
        if values.size < 2:
            return np.nan
        if self.name in BY_MEDIAN:
            return float(SIGMAS_PER_MAD * np.median(np.abs(values - np.median(values))))
        return float(values.std(ddof=1))


@dataclass(frozen=True)
class IndexMap:
    """An index (row, col) and its error. NaN marks a pixel that was left out."""

    index: Index
    values: Array
    error: MapError | None
    width_nm: float

    @property
    def noise(self) -> Array | None:
        """One sigma of each pixel's whole error."""
        return None if self.error is None else np.where(np.isnan(self.values), np.nan, self.error.sigma)

    def standard_error(self, pixels: Array) -> float:
        """Return one sigma of `Index.typical` over the pixels of a mask, all of which have values."""
        if self.error is None:
            return np.nan
        if self.index.name in BY_MEDIAN and pixels.sum() > 3:
            # A median is about as sure as the mean of the middle half, and that has no wild pixels.
            low, high = np.quantile(self.values[pixels], [0.25, 0.75])
            pixels = pixels & (self.values >= low) & (self.values <= high)
        return self.error.sigma_of_mean(pixels)


def _contrast(first: Array, second: Array) -> Array:
    return np.asarray((first - second) / (first + second))


def _tcari(r: Bands) -> Array:
    return np.asarray(3 * ((r[700] - r[670]) - 0.2 * (r[700] - r[550]) * r[700] / r[670]))


def _osavi(r: Bands) -> Array:
    return np.asarray(1.16 * (r[800] - r[670]) / (r[800] + r[670] + 0.16))


def _normalised(name: str, first: int, second: int, responds_to: str, source: str) -> Index:
    formula = f"(R{first} - R{second}) / (R{first} + R{second})"
    return Index(name, formula, lambda r: _contrast(r[first], r[second]), responds_to, source)


def _reciprocal(name: str, first: int, second: int, responds_to: str, source: str) -> Index:
    return Index(
        name, f"1 / R{first} - 1 / R{second}", lambda r: 1 / r[first] - 1 / r[second], responds_to, source
    )


_TCARI = "3 * ((R700 - R670) - 0.2 * (R700 - R550) * R700 / R670)"
_OSAVI = "1.16 * (R800 - R670) / (R800 + R670 + 0.16)"
_ALL = (
    _normalised("NDVI", 800, 670, "green cover", "Rouse et al. 1974"),
    _normalised("GNDVI", 800, 550, "chlorophyll", "Gitelson et al. 1996"),
    _normalised("NDRE", 790, 720, "chlorophyll, nitrogen", "Barnes et al. 2000"),
    Index(
        "CIrededge", "R800 / R700 - 1", lambda r: r[800] / r[700] - 1, "chlorophyll", "Gitelson et al. 2003"
    ),
    Index(
        "REP",
        "700 + 40 * ((R670 + R780) / 2 - R700) / (R740 - R700)",
        lambda r: 700 + 40 * ((r[670] + r[780]) / 2 - r[700]) / (r[740] - r[700]),
        "chlorophyll and stress, by the red edge's position",
        "Guyot and Baret 1988",
        units="nm",
    ),
    Index(
        "MCARI",
        "((R700 - R670) - 0.2 * (R700 - R550)) * R700 / R670",
        lambda r: ((r[700] - r[670]) - 0.2 * (r[700] - r[550])) * r[700] / r[670],
        "chlorophyll",
        "Daughtry et al. 2000",
    ),
    Index("TCARI", _TCARI, _tcari, "chlorophyll", "Haboudane et al. 2002"),
    Index("OSAVI", _OSAVI, _osavi, "cover, with less effect of soil", "Rondeaux et al. 1996"),
    Index(
        "TCARI_OSAVI",
        f"({_TCARI}) / ({_OSAVI})",
        lambda r: _tcari(r) / _osavi(r),
        "chlorophyll, with less effect of leaf area",
        "Haboudane et al. 2002",
    ),
    _normalised("PRI", 531, 570, "xanthophyll cycle", "Gamon et al. 1992; Peñuelas et al. 1995"),
    _reciprocal("ARI", 550, 700, "anthocyanin", "Gitelson et al. 2001"),
    _reciprocal("CRI550", 510, 550, "carotenoids", "Gitelson et al. 2002"),
    _reciprocal("CRI700", 510, 700, "carotenoids", "Gitelson et al. 2002"),
    Index(
        "SIPI",
        "(R800 - R445) / (R800 - R680)",
        lambda r: (r[800] - r[445]) / (r[800] - r[680]),
        "carotenoids against chlorophyll a",
        "Peñuelas et al. 1995",
    ),
    Index(
        "PSRI",
        "(R678 - R500) / R750",
        lambda r: (r[678] - r[500]) / r[750],
        "senescence",
        "Merzlyak et al. 1999",
    ),
    _normalised("NPQI", 415, 435, "chlorophyll breakdown", "Barnes et al. 1992"),
    Index("WBI", "R900 / R970", lambda r: r[900] / r[970], "water", "Peñuelas et al. 1997"),
    Index(
        "HI",
        "(R534 - R698) / (R534 + R698) - R704 / 2",
        lambda r: _contrast(r[534], r[698]) - r[704] / 2,
        "health of sugar beet",
        "Mahlein et al. 2013",
    ),
    Index(
        "PMI",
        "(R520 - R584) / (R520 + R584) + R724",
        lambda r: _contrast(r[520], r[584]) + r[724],
        "powdery mildew on sugar beet",
        "Mahlein et al. 2013",
    ),
)
INDICES = {index.name: index for index in _ALL}


def find_index(name: str) -> Index:
    """Return the index of this name, in any case."""
    for index in _ALL:
        if index.name.lower() == name.lower():
            return index
    raise InputError(f"There is no index `{name}`. Choose from {', '.join(INDICES)}.")


def available_indices(wavelengths_nm: Array, width_nm: float = BAND_WIDTH_NM) -> list[str]:
    """Name the indices whose bands all lie within these wavelengths."""
    return [
        index.name
        for index in _ALL
        if all(covers(wavelengths_nm, nm, width_nm) for nm in index.wavelengths_nm)
    ]


def require_reflectance(cube: Cube) -> None:
    if "units" in cube.attrs:
        raise InputError(f"Indices need reflectance, and this cube holds {cube.attrs['units']}.")
    require_scale(cube)
    # A scan with a bad white is still reflectance, and its verdict says what went wrong.
    if not Verdict.from_attrs(cube.attrs):
        require_fractions(cube)


def compute_index(cube: Cube, name: str, width_nm: float = BAND_WIDTH_NM) -> IndexMap:
    """Map an index, leaving out pixels that are flagged in any of its bands."""
    require_reflectance(cube)
    return index_map(cube, find_index(name), width_nm)


def index_map(cube: Cube, index: Index, width_nm: float) -> IndexMap:
    """Do the same for a cube that is known to hold reflectance."""
    try:
        means = band_means(cube, index.wavelengths_nm, width_nm)
    except InputError as error:
        raise InputError(f"{index.name} is unavailable. {error}") from error
    trusted = trusted_values(means).astype(float)
    bands = dict(zip(index.wavelengths_nm, np.moveaxis(trusted, 2, 0), strict=True))
    with np.errstate(all="ignore"):
        values = index.function(bands)
        values = np.where(np.isfinite(values), values, np.nan)
        slopes = np.dstack([index.function(bands | {nm: bands[nm] + _STEP}) - values for nm in bands]) / _STEP
        return IndexMap(index, values, MapError.of(means, slopes), width_nm)
