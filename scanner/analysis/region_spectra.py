"""The spectrum of a pixel or a box: as JSON, as CSV, and beside a point spectrometer's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import BaseModel, Field

from hscube.bands import bin_bands
from hscube.comparison import compare
from hscube.cube import Flag
from hscube.errors import InputError
from hscube.regions import Region, mean_spectrum
from hscube.spectra import Spectrum
from hscube.spectra.files import chosen_curve, read_curves
from hscube.text import csv_text
from scanner.analysis.views import json_numbers, source_of
from scanner.models import Source
from scanner.store import ScanFolder, cached_cube


class RegionSpectrum(BaseModel):
    """Band by band. A flagged value is left out, and a band with none left is null."""

    source: Source
    model: str | None
    flags: list[str] = Field(description="The flags in the region. In a mean, `spike` leaves no value out.")
    wavelengths_nm: list[float]
    values: list[float | None]
    noise: list[float | None] = Field(description="One sigma of the mean's whole error.")
    spread: list[float | None] = Field(description="The standard deviation among the pixels.")
    pixels: list[int] = Field(description="How many were averaged.")


class Agreement(BaseModel):
    """A scan's spectrum and a reference, where both have values."""

    source: Source
    nsad: float
    bias: float = Field(description="The mean of the scan's values minus the reference's.")
    reference_was_percent: bool
    wavelengths_nm: list[float]
    values: list[float]
    reference: list[float]


def spectrum_of(folder: ScanFolder, source: Source, region: Region, bin_nm: float | None) -> RegionSpectrum:
    cube = cached_cube(folder, source)
    cube = cube.select(*region.within(cube))
    mean = mean_spectrum(bin_bands(cube, bin_nm) if bin_nm else cube, Region.whole(cube))
    assert cube.flags is not None and mean.noise is not None  # a scan's cubes have both
    flags = Flag(int(np.bitwise_or.reduce(cube.flags, axis=None)))
    return RegionSpectrum(
        source=source_of(cube),
        model=cube.restored_by,
        flags=[str(flag.name).lower() for flag in flags],
        wavelengths_nm=mean.wavelengths_nm.round(4).tolist(),
        values=json_numbers(mean.values),
        noise=json_numbers(mean.noise),
        spread=json_numbers(mean.spread),
        pixels=mean.pixels.tolist(),
    )


def spectrum_json(folder: ScanFolder, source: Source, region: Region, bin_nm: float | None) -> str:
    return spectrum_of(folder, source, region, bin_nm).model_dump_json()


def spectrum_csv(folder: ScanFolder, source: Source, region: Region, bin_nm: float | None) -> str:
    mean = spectrum_of(folder, source, region, bin_nm)
    names = ("wavelength_nm", "reflectance", "noise", "spread", "pixels")
    bands = zip(mean.wavelengths_nm, mean.values, mean.noise, mean.spread, mean.pixels, strict=True)
    return csv_text([dict(zip(names, band, strict=True)) | {"source": mean.source} for band in bands])


def agreement(
    folder: ScanFolder, source: Source, region: Region, file: bytes, column: str | None
) -> Agreement:
    cube = cached_cube(folder, source)
    mean = mean_spectrum(cube, region)
    both = compare(Spectrum(mean.wavelengths_nm, mean.values), _read_upload(file, column))
    return Agreement(
        source=source_of(cube),
        nsad=both.nsad,
        bias=both.bias,
        reference_was_percent=both.reference_was_percent,
        wavelengths_nm=json_numbers(both.wavelengths_nm),
        values=json_numbers(both.measured),
        reference=json_numbers(both.reference),
    )


def _read_upload(file: bytes, column: str | None) -> Spectrum:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "reference.txt")
        path.write_bytes(file)
        try:
            return chosen_curve(read_curves(path), column, path).with_gaps
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the file")) from error
