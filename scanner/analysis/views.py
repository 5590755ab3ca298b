"""The ways to look at a scan: as colours, or as a map of one number for each pixel."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from hscube.bands import band_means, covers, trusted_values
from hscube.colour import FALSE_COLOUR_NM
from hscube.cube import Array, Cube
from hscube.regions import Region
from hscube.uncertainty import MapError
from scanner.analysis.canopy import VEGETATION_RULE, valid_pixels, vegetation_mask
from scanner.analysis.indices import BAND_WIDTH_NM, INDICES, available_indices, compute_index
from scanner.analysis.unusual import unusual_pixels
from scanner.models import Source, Strict
from scanner.store import ScanFolder, cached_cube


class View(BaseModel):
    name: str
    kind: Literal["colour", "band", "mask", "score", "index"]
    title: str
    meaning: str


class Views(BaseModel):
    """What can be shown of a scan."""

    sources: list[Source]
    model: str | None = Field(description="The method that restored it.")
    range_nm: tuple[float, float]
    views: list[View]


class ViewOptions(Strict):
    source: Source = "best"
    nm: float = Field(670, gt=0, description="The centre of the view `band`.")
    width_nm: float = Field(BAND_WIDTH_NM, ge=0.1, le=200, description="Of a band, also within an index.")


class MapValues(BaseModel):
    """Rows of pixels, null where a pixel is left out. Noise is one sigma of the whole error."""

    view: View
    source: Source
    width_nm: float
    mean: float | None
    mean_noise: float | None
    values: list[list[float | None]]
    noise: list[list[float | None]] | None


class MapLayer(NamedTuple):
    values: Array
    error: MapError | None = None


_GAPS = "Magenta: left out."
_ALL = (
    View(name="true", kind="colour", title="True colour", meaning="Magenta: not measured."),
    View(name="false", kind="colour", title="False colour", meaning="Infrared as red, so leaves are red."),
    View(name="band", kind="band", title="One band", meaning=f"Reflectance. {_GAPS}"),
    View(name="vegetation", kind="mask", title="Vegetation", meaning=f"Yellow: {VEGETATION_RULE}. {_GAPS}"),
    View(
        name="unusual",
        kind="score",
        title="Unusual pixels",
        meaning=f"The scale's upper half is unusual for this canopy. Grey: no canopy. {_GAPS}",
    ),
    *(
        View(name=name, kind="index", title=name, meaning=f"{index.formula}: {index.responds_to}. {_GAPS}")
        for name, index in INDICES.items()
    ),
)
VIEWS = {view.name: view for view in _ALL}


def views_of(folder: ScanFolder) -> Views:
    cube = cached_cube(folder, "best")
    nm = cube.bands_nm
    indices = available_indices(nm)
    possible = {
        "true": all(covers(nm, each, BAND_WIDTH_NM) for each in (450, 600)),
        "false": all(covers(nm, each, BAND_WIDTH_NM) for each in FALSE_COLOUR_NM),
        "band": True,
        **dict.fromkeys(("vegetation", "unusual"), "NDVI" in indices),
        **dict.fromkeys(indices, True),
    }
    return Views(
        sources=list(folder.results().cubes),
        model=cube.restored_by,
        range_nm=(nm[0], nm[-1]),
        views=[view for view in _ALL if possible.get(view.name)],
    )


def layer_of(cube: Cube, view: View, look: ViewOptions) -> MapLayer:
    """Return a view that is no colour, as (row, col) with NaN where a pixel is left out."""
    if view.kind == "band":
        band = band_means(cube, [look.nm], look.width_nm)
        return MapLayer(trusted_values(band)[..., 0], MapError.of(band, np.ones(1)))
    if view.kind == "mask":
        return MapLayer(np.where(valid_pixels(cube), vegetation_mask(cube), np.nan))
    if view.kind == "score":
        return MapLayer(unusual_pixels(cube).score)
    index = compute_index(cube, view.name, look.width_nm)
    return MapLayer(index.values, index.error)


def map_json(folder: ScanFolder, view: View, look: ViewOptions, region: Region | None) -> str:
    cube = cached_cube(folder, look.source)
    box = (region or Region.whole(cube)).within(cube)
    if view.kind in ("band", "index"):  # a pixel's value needs no other pixel
        values, error = layer_of(cube.select(*box), view, look)
    else:
        values, error = layer_of(cube, view, look).values[box], None
    known = np.isfinite(values)
    return MapValues(
        view=view,
        source=source_of(cube),
        width_nm=look.width_nm,
        mean=values[known].mean() if known.any() else None,
        mean_noise=error.sigma_of_mean(known) if error and known.any() else None,
        values=json_numbers(values),
        noise=json_numbers(np.where(known, error.sigma, np.nan)) if error else None,
    ).model_dump_json()


def source_of(cube: Cube) -> Source:
    return "restored" if cube.is_restored else "measured"


def json_numbers(values: Array) -> list[Any]:
    """Round away the digits that float32 never had, which halves the JSON. Pydantic writes NaN as null."""
    return list(values.astype(float).round(7).tolist())
