"""Multi-band TIFF, with wavelengths and attributes where GDAL and QGIS look for them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from hscube.atomic import replacing
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats.stored_numbers import Stored, check_size, plain_attrs

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_OUR_ITEM = "hsscan_attributes"
_MAX_BANDS = 65_535  # TIFF counts the samples of a pixel in 16 bits


def write(path: Path, cube: Cube) -> None:
    bands = cube.values.shape[2]
    if bands > _MAX_BANDS:
        raise InputError(f"A TIFF holds {_MAX_BANDS:,} bands, and this cube has {bands:,}. Bin them first.")
    items = ElementTree.Element("GDALMetadata")
    ElementTree.SubElement(items, "Item", name=_OUR_ITEM).text = json.dumps(plain_attrs(cube.attrs))
    for band, nm in enumerate([] if cube.wavelengths_nm is None else cube.wavelengths_nm.tolist()):
        sample = str(band)
        ElementTree.SubElement(items, "Item", name="wavelength", sample=sample).text = str(nm)
        label = ElementTree.SubElement(items, "Item", name="DESCRIPTION", sample=sample, role="description")
        label.text = f"{nm:.2f} nm"
    tags = [(_GDAL_METADATA, "s", 0, ElementTree.tostring(items), True)]
    if cube.values.dtype.kind == "f":
        tags.append((_GDAL_NODATA, "s", 0, b"nan", True))
    with replacing(path) as temporary:
        tifffile.imwrite(
            temporary,
            cube.values if bands > 1 else cube.values[..., 0],
            photometric="minisblack",
            planarconfig="contig" if bands > 1 else None,
            metadata=None,
            extratags=tags,
        )


def read(path: Path) -> Stored:
    """Read bands stored as samples of a pixel, as planes or as pages."""
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        check_size(series.shape)
        numbers = _rows_cols_bands(series.asarray(), series.axes)
        tags = series.keyframe.tags
        items = ElementTree.fromstring(tags.valueof(_GDAL_METADATA, "<none/>")).findall("Item")
        no_data = float(tags.valueof(_GDAL_NODATA, "nan"))

    def by_band(name: str) -> list[float]:
        found = [item for item in items if item.get("name", "").lower() == name and item.get("sample")]
        return [float(item.text or "") for item in sorted(found, key=lambda item: int(item.attrib["sample"]))]

    wavelengths, factors = by_band("wavelength"), set(by_band("scale"))
    if len(factors) > 1 or any(by_band("offset")):
        raise InputError(
            "Its bands have offsets or unequal scales. Apply them with `gdal_translate -unscale`."
        )
    ours = next((item.text for item in items if item.get("name") == _OUR_ITEM), None)
    return Stored(
        numbers,
        np.array(wavelengths) if wavelengths else None,
        attrs=plain_attrs(json.loads(ours or "{}")),
        scale=1 / factors.pop() if factors else None,
        no_data=None if np.isnan(no_data) else no_data,
    )


def _rows_cols_bands(array: Array, axes: str) -> Array:
    image = np.moveaxis(array, (axes.index("Y"), axes.index("X")), (0, 1))
    if sum(length > 1 for length in image.shape[2:]) > 1:
        raise InputError(
            f"It has the axes {axes} {array.shape}, and a cube has only rows, columns and bands."
        )
    return image.reshape(*image.shape[:2], -1)
