"""Turn a scan or a cube file into another file: `hsscan convert`, and the page's downloads."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hscube import header_fields
from hscube.bands import bin_bands, crop_bands
from hscube.cube import Cube, Flag, FlagBits
from hscube.describe import describe_cube, describe_spectra
from hscube.errors import InputError
from hscube.formats import files_written, write_cube
from hscube.raw_counts import References, read_as_reflectance
from hscube.regions import Region
from hscube.scale import ASSUMED_SCALE, full_scale
from scanner.analysis import Reading, camera_capture, holds_spectra, open_cube
from scanner.models import Labels, Source, Strict
from scanner.store import CubeLocation, LoadedCube, ScanFolder, locate_cube, refuse_harmful_outputs

DownloadFormat = Literal["envi", "h5", "npz", "mat", "tif", "csv", "png"]

_WITHOUT_FLAGS = (".hdr", ".tif", ".tiff")
_WITHOUT_NOISE = (*_WITHOUT_FLAGS, ".csv", ".png")


class ExportOptions(Strict):
    source: Source = "best"
    quantity: Literal["reflectance", "scene", "white"] = Field(
        default="reflectance", description="`scene` and `white` are dark-corrected counts per millisecond."
    )
    exposure_ms: float | None = Field(default=None, description="Use this exposure alone, as measured.")
    region: Region | None = None
    range_nm: tuple[float, float] | None = None
    bin_nm: float | None = Field(default=None, gt=0)
    blank_flagged: bool = Field(default=False, description="Write NaN for every flagged value.")
    interleave: Literal["bsq", "bil", "bip"] | None = None
    data_type: (
        Literal["uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"] | None
    ) = None
    byte_order: Literal["little", "big"] | None = None


def export(
    source: Path,
    target: Path,
    options: ExportOptions | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
    references: References | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Write `target` in the format of its extension, and return the files written.

    With `references`, or from a Specim recording's folder, raw counts become reflectance.
    """
    options, reading, suffix = options or ExportOptions(), reading or Reading(), target.suffix.lower()
    layout = options.model_dump(include={"interleave", "data_type", "byte_order"}, exclude_none=True)
    if layout and suffix != ".hdr":
        raise InputError("Interleave, data type and byte order are choices for ENVI (.hdr) only.")
    if capture := camera_capture(source):
        source, references = capture[0], capture[1].overridden_by(references)
    refuse_harmful_outputs(
        files_written(target), [source, *(references.files if references else [])], overwrite
    )
    if options.exposure_ms is not None or options.quantity != "reflectance":
        if reading.scale is not None or reading.wavelengths_nm is not None or references:
            raise InputError("Counts and single exposures have their own scale, wavelengths and white.")
        loaded = _from_raw(source, options)
    elif references:
        loaded = _from_counts(source, reading, references)
    else:
        # A plain change of format keeps every number exactly as it was stored.
        keep_type = not (options.bin_nm or options.blank_flagged or suffix == ".png")
        loaded = open_cube(source, options.source, reading, keep_type, suffix not in _WITHOUT_NOISE)
    cube = loaded.cube
    if loaded.problem:
        warn(loaded.problem)
    if options.region:
        cube = _crop_pixels(cube, options.region)
    if options.range_nm:
        cube = crop_bands(cube, *options.range_nm)
    if options.bin_nm:
        cube = bin_bands(cube, options.bin_nm)
    if options.blank_flagged and cube.flags is not None:
        for values, flags in zip(cube.values, cube.flags, strict=True):  # in place, to save a copy
            values[flags != 0] = np.nan
    if cube.values.dtype.kind in "iu":  # another type or format must not turn them into reflectance
        cube = cube.with_attrs({ASSUMED_SCALE: full_scale(cube.values.dtype)})
    write_cube(target, cube, overwrite, **layout)
    if suffix in _WITHOUT_FLAGS and (doubtful := _doubtful_pixels(cube)):
        warn(f"{doubtful:,} pixels are flagged, which this format cannot say. See --blank-flagged.")
    return files_written(target)


def _doubtful_pixels(cube: Cube) -> int:
    """Count the pixels that have numbers and a flag. An extended border or a spike does not count."""
    if cube.flags is None:
        return 0
    doubts = FlagBits(Flag.UNSTEADY_LIGHT | Flag.PANEL | Flag.POINTING | Flag.DOUBTFUL_WHITE | Flag.DAMAGED)
    doubts |= FlagBits(Flag.GLINT | Flag.NEGATIVE)
    flagged = np.bitwise_or.reduce(cube.flags, axis=2) & doubts != 0
    rows = zip(cube.values, flagged, strict=True)
    return sum(int(np.isfinite(values[own]).any(axis=1).sum()) for values, own in rows)


def _from_counts(path: Path, reading: Reading, references: References) -> LoadedCube:
    if path.is_dir():
        raise InputError(
            "A scan has its own white and dark. To change its white or panel, use `hsscan process`."
        )
    if reading.scale is not None:
        raise InputError("The white sets the scale of raw counts, so leave out --scale.")
    return LoadedCube(
        path.name, read_as_reflectance(path, references, reading.wavelengths_nm, reading.variable)
    )


def _from_raw(path: Path, options: ExportOptions) -> LoadedCube:
    from scanner.processing import measure  # loads SciPy

    folder = ScanFolder(path)
    if not folder.has_raw:
        raise InputError(f"Counts and single exposures come from a scan folder, and {path} holds no raw.h5.")
    if options.source == "restored":
        raise InputError("Counts and single exposures are as measured: they have no restored cube.")
    if (made := folder.results().provenance) and made.white_mode == "other":
        raise InputError(
            f"{path} was processed with another white, but counts and single exposures use the scan's own. "
            "Run `hsscan process --overwrite` without --white first."
        )
    return CubeLocation(folder.raw_file, folder).loaded(
        measure(folder, options.exposure_ms, options.quantity).cube
    )


def _crop_pixels(cube: Cube, region: Region) -> Cube:
    attrs = header_fields.for_region(cube.attrs, region.top, region.left)
    return replace(cube.select(*region.within(cube)), attrs=attrs | {"region": str(region)})


def export_download(folder: ScanFolder, scratch: Path, form: DownloadFormat, options: ExportOptions) -> Path:
    """Write one file into `scratch`: a zip for ENVI, which is two. Its name says what the values are."""
    location = locate_cube(folder.path, options.source)
    values: str = options.quantity
    if options.quantity == "reflectance":
        values = "measured" if options.exposure_ms is not None else str(folder.source_of(location.file))
    exposure = "" if options.exposure_ms is None else f"-{options.exposure_ms:g}ms".replace(".", "_")
    stem = file_stem(folder.name, Labels.from_attrs(location.label_attrs()[0]))
    target = scratch / f"{stem}-{values}{exposure}.{'hdr' if form == 'envi' else form}"
    files = export(folder.path, target, options)
    if len(files) == 1:
        return target
    with zipfile.ZipFile(target.with_suffix(".zip"), "w") as archive:  # compressing would take seconds
        for file in files:
            archive.write(file, file.name)
    return target.with_suffix(".zip")


def file_stem(scan_id: str, labels: Labels) -> str:
    """Return a name for a download, in which nothing can be taken for a path, an option or markup."""
    return "-".join(re.findall(r"[A-Za-z0-9]+", f"{labels.name[:60]} {scan_id[:60]}")) or "scan"


def describe_file(
    path: Path,
    source: Source = "best",
    reading: Reading | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Return the facts about a scan, a cube or point spectra. A scan's include its labels."""
    if holds_spectra(path):
        return describe_spectra(path, lambda error: warn(f"Left out: {error}"))
    if capture := camera_capture(path):
        path = capture[0]
    cube = open_cube(path, source, reading or Reading(), keep_type=True).cube
    return {"file": str(locate_cube(path, source).file), **describe_cube(cube)}
