"""Pictures of results, as PNG bytes. Figures are drawn without pyplot, so any thread may call these.

matplotlib takes half a second to load, so only the functions that need it import it.
"""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from hscube.colour import NO_DATA_RGB
from hscube.cube import Array
from hscube.regions import MeanSpectrum
from scanner.analysis import THRESHOLD, Analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOUR_MAP = "viridis"
SCORE_LIMITS = (0.0, 2 * THRESHOLD)  # fixed, so that a healthy canopy's noise is not stretched into spots
_UNMAPPED_RGB = (205, 205, 205)
_MAPS_ACROSS = 4
Limits = tuple[float, float]


class TitledMap(NamedTuple):
    """A titled map, with the arguments of `colour_scale`."""

    title: str
    values: Array
    limits: Limits | None = None
    valid: Array | None = None


def fitted_limits(values: Array) -> Limits:
    """Span the middle 96% of the values, so that a few wild ratios do not flatten the rest."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, (2, 98)) if known.size else (0.0, 1.0)
    return (float(low), float(high)) if high > low else (float(low) - 0.5, float(low) + 0.5)


def colour_scale(
    values: Array, limits: Limits | None = None, valid: Array | None = None
) -> tuple[Array, Limits]:
    """Colour a (row, col) map, and return the values at the ends of the scale.

    A pixel without a value is magenta, or grey if it is `valid`: the map just does not apply to it.
    """
    from matplotlib import colormaps

    low, high = limits or fitted_limits(values)
    rgb = colormaps[COLOUR_MAP]((values - low) / (high - low), bytes=True)[..., :3]
    blank = NO_DATA_RGB if valid is None else np.where(valid[..., None], _UNMAPPED_RGB, NO_DATA_RGB)
    return np.where(np.isfinite(values)[..., None], rgb, blank).astype(np.uint8), (low, high)


def image_png(rgb: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, format="PNG")
    return buffer.getvalue()


def titled_maps(analysis: Analysis, names: Sequence[str]) -> list[TitledMap]:
    """Return the maps of the unusual pixels and of those indices in `names` that the cube has."""
    maps = []
    if analysis.unusual is not None:
        title = f"Unusual for this canopy: above {THRESHOLD:g}"
        maps.append(TitledMap(title, analysis.unusual.score, SCORE_LIMITS, analysis.valid))
    for each in (analysis.indices[name] for name in names if name in analysis.indices):
        maps.append(TitledMap(f"{each.index.name}: {each.index.responds_to}", each.values))
    return maps


def maps_png(maps: Sequence[TitledMap]) -> bytes:
    """Draw maps side by side, each with its axes and a colour bar."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.ticker import MaxNLocator

    across = min(len(maps), _MAPS_ACROSS)
    down = math.ceil(len(maps) / across)
    aspect = float(np.clip(np.divide(*maps[0].values.shape), 0.2, 1.2))
    figure = new_figure(5 * across, (0.8 + 3.7 * aspect) * down)
    for number, (title, values, limits, valid) in enumerate(maps, 1):
        axes = figure.add_subplot(down, across, number)
        rgb, (low, high) = colour_scale(values, limits, valid)
        axes.imshow(rgb, interpolation="nearest")
        axes.set(xlabel="column", ylabel="row")
        axes.set_title(title, fontsize=10)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        figure.colorbar(ScalarMappable(Normalize(low, high), COLOUR_MAP), ax=axes, extend="both")
    return _png(figure)


def spectra_png(spectra: Mapping[str, MeanSpectrum]) -> bytes:
    """Draw named spectra, each shaded to the spread of its pixels."""
    figure = new_figure(8, 3.8)
    axes = figure.subplots()
    for name, each in spectra.items():
        axes.plot(each.wavelengths_nm, each.values, linewidth=1.2, label=name)
        axes.fill_between(
            each.wavelengths_nm, each.values - each.spread, each.values + each.spread, alpha=0.2
        )
    axes.set(xlabel="wavelength (nm)", ylabel="reflectance")
    axes.grid(alpha=0.3)
    axes.legend()
    return _png(figure)


def new_figure(width_inches: float, height_inches: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
