"""Multi-band TIFF, with wavelengths and attributes where GDAL and QGIS look for them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile

from hscube.atomic import replacing
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats.envi import described_by
from hscube.formats.envi_header import Header, data_of, header_of
from hscube.formats.stored_numbers import Stored, Wanted, check_size, plain_attrs
from hscube.tables.numbers import is_number, parse_numbers
from hscube.text import read_small_file
from hscube.wavelengths import in_nanometres, wavelengths_in_names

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


def read(path: Path, wanted: Wanted) -> Stored:
    """Read bands stored as samples of a pixel, as planes or as pages."""
    with tifffile.TiffFile(path) as file:
        series = _image_series(file)
        rows, cols = series[0].keyframe.imagelength, series[0].keyframe.imagewidth
        check_size((rows, cols, sum(each.size for each in series) // (rows * cols)), series[0].dtype)
        numbers = _stacked(series)
        tags = series[0].keyframe.tags
        metadata = _Metadata(numbers.shape[2], tags.valueof(_GDAL_METADATA, "<none/>"), path)
        no_data = float(tags.valueof(_GDAL_NODATA, "nan"))
        labels = (file.imagej_metadata or {}).get("Labels") or [_page_name(each.keyframe) for each in series]
    nm = wanted.wavelengths_nm if wanted.wavelengths_nm is not None else metadata.wavelengths_nm()
    if nm is None and len(labels) == numbers.shape[2]:
        nm = wavelengths_in_names(labels)
    stored = Stored(numbers, nm, attrs=metadata.attrs, no_data=[] if np.isnan(no_data) else [no_data])
    return _with_sidecar(
        stored.with_gains(metadata.numbers("scale", 1), metadata.numbers("offset", 0)), path, wanted
    )


class _Metadata:
    """What GDAL says of each band, in its tag or in an .aux.xml file beside the image."""

    def __init__(self, bands: int, tag: str, path: Path) -> None:
        self._bands: list[dict[str, str]] = [{} for _ in range(bands)]
        self.attrs: dict[str, Any] = {}
        for item in ElementTree.fromstring(tag).findall("Item"):
            if item.get("name") == _OUR_ITEM:
                self.attrs = plain_attrs(json.loads(item.text or "{}"))
            elif item.get("sample"):
                self._bands[int(item.attrib["sample"])][item.get("name", "").lower()] = item.text or ""
        if (beside := path.with_name(f"{path.name}.aux.xml")).is_file():
            for band in ElementTree.fromstring(read_small_file(beside)).findall("PAMRasterBand"):
                texts = {each.get("key", each.tag).lower(): each.text or "" for each in band.iter()}
                if 0 < int(band.attrib["band"]) <= bands:
                    self._bands[int(band.attrib["band"]) - 1] |= texts

    def numbers(self, name: str, default: float) -> Array:
        return np.array([band.get(name) or default for band in self._bands], float)

    def wavelengths_nm(self) -> Array | None:
        for name, unit in (
            ("wavelength", self._bands[0].get("wavelength_units", "")),
            ("central_wavelength_um", "um"),
        ):
            if all(band.get(name) for band in self._bands):
                texts = [band[name] for band in self._bands]
                if not all(map(is_number, texts)):
                    return wavelengths_in_names(texts)
                return in_nanometres(parse_numbers(texts, range(1, len(texts) + 1)), unit)
        return wavelengths_in_names([band.get("description", "") for band in self._bands])


def _with_sidecar(stored: Stored, path: Path, wanted: Wanted) -> Stored:
    """Add what an ENVI header beside the image says. That of another copy lends only its wavelengths."""
    if not (file := header_of(path)):
        return stored
    try:
        header = Header(file)
        fits = header.shape == stored.numbers.shape
    except InputError:  # some other program's .hdr
        return stored
    if fits and (header.describes_tiff or data_of(file) in (None, path)):
        return described_by(header, stored, wanted)
    if fits and stored.wavelengths_nm is None:
        return replace(stored, wavelengths_nm=header.wavelengths_nm())
    return stored


def _image_series(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Return the images of the largest size: no thumbnail, overview or mask. Each may be one band."""
    images = [each for each in file.series if not each.keyframe.is_mask]
    pixels = max(each.keyframe.imagelength * each.keyframe.imagewidth for each in images)
    images = [each for each in images if each.keyframe.imagelength * each.keyframe.imagewidth == pixels]
    if len({(each.shape, each.dtype) for each in images}) > 1 or (len(images) > 1 and images[0].ndim > 2):
        # A colour picture of the scene may lie beside the bands.
        images = [each for each in images if each.keyframe.photometric != tifffile.PHOTOMETRIC.RGB] or images
    if len({each.dtype for each in images}) > 1 or sum(
        each.keyframe.samplesperpixel > 1 for each in images[1:]
    ):
        raise InputError(f"It holds {len(images)} images that are not the bands of one cube. Save one alone.")
    return images


def _stacked(series: list[tifffile.TiffPageSeries]) -> Array:
    images = [_rows_cols_bands(_pixels(each), each.axes) for each in series]
    if len(images) == 1:
        return images[0]
    return np.concatenate([image.transpose(2, 0, 1) for image in images]).transpose(1, 2, 0)


def _pixels(series: tifffile.TiffPageSeries) -> Array:
    """LERC keeps NaN as a mask beside each tile's numbers, which tifffile passes over."""
    pixels = series.asarray()
    if series.keyframe.compression != tifffile.COMPRESSION.LERC or pixels.dtype.kind != "f":
        return pixels
    keyframe, handle = series.keyframe, series.keyframe.parent.filehandle
    for page, planes in zip(series.pages, pixels.reshape(-1, *keyframe.shaped), strict=True):
        assert page is not None
        for index, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
            handle.seek(offset)
            packed = handle.read(size)
            if packed and (masks := imagecodecs.lerc_decode(packed, masks=True)[1]) is not None:
                _, (plane, depth, top, left, _), (_, rows, cols, _) = keyframe.decode(None, index)
                tile = planes[plane, depth, top : top + rows, left : left + cols]
                valid = np.moveaxis(masks.reshape(-1, *masks.shape[-2:]), 0, 2)[: len(tile), : tile.shape[1]]
                np.copyto(tile, np.nan, where=~valid)
    return pixels


def _page_name(page: tifffile.TiffPage) -> str:
    return str(page.tags.valueof("PageName") or page.description)


def _rows_cols_bands(array: Array, axes: str) -> Array:
    image = np.moveaxis(array, (axes.index("Y"), axes.index("X")), (0, 1))
    if sum(length > 1 for length in image.shape[2:]) > 1:
        raise InputError(
            f"It has the axes {axes} {array.shape}, and a cube has only rows, columns and bands."
        )
    return image.reshape(*image.shape[:2], -1)
