"""Save a cube's maps, as HDF5 with the formulas, as CSV with a row per pixel, or as a picture."""

from pathlib import Path

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats.hdf5 import name_axes
from hscube.text import csv_text
from scanner.analysis import THRESHOLD, VEGETATION_RULE, Analysis
from scanner.outputs.pictures import maps_png, titled_maps
from scanner.store import LoadedCube

Layer = tuple[Array, dict[str, str | float]]


def write_maps(path: Path, result: LoadedCube, analysis: Analysis) -> None:
    writers = {".h5": _write_hdf5, ".csv": _write_csv, ".png": _write_png}
    if path.suffix.lower() not in writers:
        raise InputError(f"Cannot write {path}: the extension must be {', '.join(writers)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        writers[path.suffix.lower()](temporary, result, analysis)


def _layers(analysis: Analysis) -> dict[str, Layer]:
    layers: dict[str, Layer] = {"valid": (analysis.valid.astype(np.uint8), {})}
    if analysis.plants is not None:
        layers["plants"] = analysis.plants.astype(np.uint8), {"formula": VEGETATION_RULE}
    if analysis.unusual is not None:
        layers["unusual"] = analysis.unusual.score.astype(np.float32), {"threshold": THRESHOLD}
    for name, each in analysis.indices.items():
        about = {"formula": each.index.formula, "source": each.index.source, "units": each.index.units}
        layers[name] = each.values.astype(np.float32), {**about, "band_width_nm": each.width_nm}
        if each.noise is not None:
            layers[f"{name}_noise"] = each.noise.astype(np.float32), {"units": each.index.units}
    return layers


def _write_hdf5(path: Path, result: LoadedCube, analysis: Analysis) -> None:
    with h5py.File(path, "w") as file:
        file.attrs.update(result.cube.attrs | {"scan": result.name, "source": result.source})
        file["row"], file["col"] = map(np.arange, analysis.valid.shape)
        for name, (values, attrs) in _layers(analysis).items():
            file[name] = values
            file[name].attrs.update(attrs)
            name_axes(file, name, ("row", "col"))


def _write_csv(path: Path, result: LoadedCube, analysis: Analysis) -> None:
    places = np.argwhere(np.ones_like(analysis.valid))
    columns = {"row": places[:, 0], "col": places[:, 1]}
    columns |= {name: values for name, (values, _) in _layers(analysis).items()}
    pixels = zip(*(column.ravel().tolist() for column in columns.values()), strict=True)
    rows = [dict(zip(columns, pixel, strict=True), source=result.source) for pixel in pixels]
    path.write_text(csv_text(rows), "utf-8")


def _write_png(path: Path, result: LoadedCube, analysis: Analysis) -> None:
    path.write_bytes(maps_png(titled_maps(analysis, list(analysis.indices))))
