"""Turn a scan or a cube file into another file: `hsscan convert`, and the page's downloads."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from pydantic import Field

from hscube.bands import bin_bands, crop_bands
from hscube.cube import Array, Cube, Flag
from hscube.errors import InputError
from hscube.formats import read_cube, write_cube
from hscube.formats.files import check_target, files_written
from hscube.regions import Region
from scanner.processing.results import Source, source_file
from scanner.request import Strict
from scanner.store.folder import RAW, REFLECTANCE, refuse_scan_file

_WITHOUT_FLAGS = (".hdr", ".tif", ".tiff")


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
    wavelengths_nm: Array | None = None,
    scale: float | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Write `target` in the format of its extension, and return the files written."""
    options = options or ExportOptions()
    layout = options.model_dump(include={"interleave", "data_type", "byte_order"}, exclude_none=True)
    if layout and target.suffix.lower() != ".hdr":
        raise InputError("Interleave, data type and byte order are choices for ENVI (.hdr) only.")
    refuse_scan_file(target)
    check_target(target, overwrite)
    if options.exposure_ms is None and options.quantity == "reflectance":
        # A plain change of format keeps every number exactly as it was stored.
        keep_type = not (options.bin_nm or options.blank_flagged or target.suffix.lower() == ".png")
        cube = read_cube(
            source_file(source, options.source), wavelengths_nm, scale=scale, keep_type=keep_type
        )
    elif scale is not None or wavelengths_nm is not None:
        raise InputError("Counts and single exposures have their own scale and wavelengths.")
    else:
        _require_own_white(source)
        cube = _from_raw(source, options)
    if options.region:
        cube = _crop_pixels(cube, options.region)
    if options.range_nm:
        cube = crop_bands(cube, *options.range_nm)
    if options.bin_nm:
        cube = bin_bands(cube, options.bin_nm)
    if options.blank_flagged and cube.flags is not None:
        cube = replace(cube, values=np.where(cube.flags, np.nan, cube.values))
    write_cube(target, cube, overwrite, **layout)
    if target.suffix.lower() in _WITHOUT_FLAGS and (doubtful := _doubtful_pixels(cube)):
        warn(f"{doubtful:,} pixels are flagged, which this format cannot say. See --blank-flagged.")
    return files_written(target)


def _doubtful_pixels(cube: Cube) -> int:
    """Count the pixels with numbers that look sound and are not. An extended border is near enough."""
    if cube.flags is None:
        return 0
    doubts = np.uint8(Flag.UNSTEADY_LIGHT | Flag.PANEL | Flag.POINTING | Flag.DOUBTFUL_WHITE)
    flagged = np.bitwise_or.reduce(cube.flags, axis=2) & doubts != 0
    return int(np.isfinite(cube.values[flagged]).any(axis=1).sum())


def _from_raw(folder: Path, options: ExportOptions) -> Cube:
    from scanner.processing.reflectance import compute_reflectance, compute_signals  # loads SciPy

    if not (folder / RAW).exists():
        raise InputError(
            f"Counts and single exposures come from a scan folder, and {folder} holds no raw.h5."
        )
    if options.source == "restored":
        raise InputError("Counts and single exposures are as measured: they have no restored cube.")
    if options.quantity == "reflectance":
        return compute_reflectance(folder, options.exposure_ms)
    scene, white = compute_signals(folder, options.exposure_ms)
    cube = scene if options.quantity == "scene" else white
    return replace(cube, attrs=cube.attrs | {"quantity": options.quantity})


def _require_own_white(folder: Path) -> None:
    """Refuse values that would disagree with the scan's cubes."""
    if (folder / REFLECTANCE).exists():
        with h5py.File(folder / REFLECTANCE) as file:
            if file.attrs["white_mode"] == "other":
                raise InputError(
                    f"{folder} was processed with another white, but counts and single exposures use the "
                    "scan's own. Run `hsscan process --overwrite` without --white first."
                )


def _crop_pixels(cube: Cube, region: Region) -> Cube:
    # Map coordinates name the old corner pixel, so they would misplace the part.
    attrs = {name: value for name, value in cube.attrs.items() if name != "map info"}
    return replace(cube.select(*region.within(cube)), attrs=attrs | {"region": str(region)})
