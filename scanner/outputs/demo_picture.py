"""One picture of an interleaved scan: its shortest exposure, raw and restored, beside its longest."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hscube.colour import true_colour
from hscube.cube import Array, Cube
from scanner.analysis import compute_index
from scanner.outputs.pictures import new_figure
from scanner.store import ScanFolder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHANNEL_NM = 680.0  # chlorophyll absorbs most here, so leaves give the least signal
_SPOT_COLOURS = ("tab:cyan", "tab:orange", "tab:pink")


def draw_exposures(folder: ScanFolder, path: Path) -> None:
    from scanner.processing import measure, restore_scan  # loads SciPy

    short_ms, *_, long_ms = folder.raw().header.exposures_ms
    short, long = measure(folder, short_ms), measure(folder, long_ms).cube
    cubes = {
        f"Raw, {short_ms:g} ms": short.cube,
        f"Restored, {short_ms:g} ms": restore_scan(short),
        f"Reference, {long_ms:g} ms": long,
    }
    spots = _spots(long)
    channel = int(np.searchsorted(long.bands_nm, _CHANNEL_NM))
    brightest = np.nanpercentile(long.values[..., channel], 99.5)

    figure = new_figure(13, 8)
    colours, channels, spectra = figure.subplots(3, 3, height_ratios=(1, 1, 1.25))
    for (title, cube), colour, grey, plot in zip(cubes.items(), colours, channels, spectra, strict=True):
        colour.imshow(true_colour(cube.values, cube.bands_nm, white=None))
        colour.set(title=title, xticks=[], yticks=[])
        grey.imshow(cube.values[..., channel], cmap="gray", vmin=0, vmax=brightest)
        grey.set(xticks=[], yticks=[])
        colour.scatter(
            spots[:, 1], spots[:, 0], s=90, facecolors="none", edgecolors=_SPOT_COLOURS, linewidths=2
        )
        _plot_spectra(plot, cube, spots)
    colours[0].set_ylabel("True colour")
    channels[0].set_ylabel(f"One channel, {_CHANNEL_NM:g} nm")
    spectra[0].set_ylabel("Reflectance of the circled pixels")
    figure.savefig(path, dpi=100)


def _spots(cube: Cube) -> Array:
    """Return the (row, col) of a green, a middling and a bare pixel, away from the border."""
    ndvi = compute_index(cube, "NDVI").values[2:-2, 2:-2]
    low, high = np.nanpercentile(ndvi, [10, 80])
    nearest = [np.nanargmin(np.abs(ndvi - level)) for level in (high, (low + high) / 2, low)]
    return np.column_stack(np.unravel_index(nearest, ndvi.shape)) + 2


def _plot_spectra(axes: Axes, cube: Cube, spots: Array) -> None:
    for (row, col), colour in zip(spots, _SPOT_COLOURS, strict=True):
        axes.plot(cube.bands_nm, cube.values[row, col], color=colour, linewidth=0.7, alpha=0.85)
    axes.set(xlabel="Wavelength (nm)", xlim=cube.bands_nm[[0, -1]], ylim=(-0.1, 0.8))
