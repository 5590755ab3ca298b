"""Pictures of results, as PNG bytes. Figures are drawn without pyplot, so any thread may call these."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from hscube.colour import NO_DATA_RGB
from hscube.cube import Array

COLOUR_MAP = "viridis"
Limits = tuple[float, float]


def fitted_limits(values: Array) -> Limits:
    """Span the middle 96% of the values, so that a few wild ratios do not flatten the rest."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, (2, 98)) if known.size else (0.0, 1.0)
    return (float(low), float(high)) if high > low else (float(low) - 0.5, float(low) + 0.5)


def colour_scale(values: Array, limits: Limits | None = None) -> tuple[Array, Limits]:
    """Colour a (row, col) map, and return the values at the ends of the scale."""
    low, high = limits or fitted_limits(values)
    rgb = colormaps[COLOUR_MAP]((values - low) / (high - low), bytes=True)[..., :3]
    return np.where(np.isfinite(values)[..., None], rgb, NO_DATA_RGB).astype(np.uint8), (low, high)


def image_png(rgb: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, format="PNG")
    return buffer.getvalue()


def map_png(values: Array, title: str, limits: Limits | None = None) -> bytes:
    """Draw a (row, col) map with its axes and a colour bar."""
    aspect = float(np.clip(values.shape[0] / values.shape[1], 0.2, 1.2))
    figure = Figure(figsize=(6.4, 0.9 + 4.9 * aspect), layout="constrained")
    axes = figure.subplots()
    colours = colormaps[COLOUR_MAP].with_extremes(bad=tuple(np.divide(NO_DATA_RGB, 255)))
    low, high = limits or fitted_limits(values)
    image = axes.imshow(values, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    axes.set(xlabel="column (magenta: left out)" if np.isnan(values).any() else "column", ylabel="row")
    axes.set_title(title, fontsize=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    figure.colorbar(image, extend="both")
    return _png(figure)


def spectra_png(wavelengths_nm: Array, curves: Mapping[str, tuple[Array, Array | float]]) -> bytes:
    """Draw named spectra, each as (values, half-width of the band shaded around them)."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, (values, spread) in curves.items():
        axes.plot(wavelengths_nm, values, linewidth=1.2, label=name)
        axes.fill_between(wavelengths_nm, values - spread, values + spread, alpha=0.2)
    axes.set(xlabel="wavelength (nm)", ylabel="reflectance")
    axes.grid(alpha=0.3)
    axes.legend()
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
