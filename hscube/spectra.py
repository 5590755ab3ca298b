"""Single spectra: from CSV, Ocean's text files and ENVI spectral libraries."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hscube.bands import nanometres
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import envi
from hscube.number_table import NumberTable, find_table
from hscube.text import read_text

MAX_PANEL_REFLECTANCE = 1.1
MIN_PANEL_REFLECTANCE = 0.015  # the darkest standards reflect 2%

_WAVELENGTH_HEADING = re.compile(r"wave|wellenl|longu|longit|lambda|λ|\b(wl|nm|um|μm)\b|_nm\b", re.IGNORECASE)
_VALUE_HEADING = re.compile(r"r[eé]fle|value|intens|counts", re.IGNORECASE)
_ERROR_HEADING = re.compile(r"uncert|error|noise|sigma|std|\bsd\b|toler|±", re.IGNORECASE)
_OCEAN_PIXELS = re.compile(r"^Number of Pixels in [\w ]+:\s*(\d+)", re.MULTILINE)
_OCEAN_OTHER_AXIS = re.compile(r"^XAxis mode:\s*(?!Wavelength)(\w+)", re.MULTILINE)


class Spectrum(NamedTuple):
    """Values at increasing wavelengths."""

    wavelengths_nm: Array
    values: Array


def read_spectrum(path: Path | str, column: str | None = None) -> Spectrum:
    """Read one spectrum. `column`, a heading or a number from 1, chooses among several."""
    spectra = read_spectra(path)
    names = list(spectra)
    if column is None:
        likely = [name for name in names if not _ERROR_HEADING.search(name)]
        likely = [name for name in likely if _VALUE_HEADING.search(name)] or likely
    else:
        likely = [name for number, name in enumerate(names, 1) if column in (name, str(number))]
    if len(likely) != 1:
        raise InputError(
            f"{path} holds {len(names)} columns of values ({', '.join(names[:8])}). Keep or choose one, "
            "and if its decimal marks are commas, separate the columns with semicolons."
        )
    return spectra[likely[0]]


def read_spectra(path: Path | str) -> dict[str, Spectrum]:
    """Read every spectrum in a file, by name. Rows without a value are left out."""
    path = Path(path)
    try:
        if envi.is_library(path):
            names, library = envi.read_library(path)
            wavelengths_nm, columns = library.bands_nm, list(library.values[:, 0])
        else:
            wavelengths_nm, names, columns = _read_columns(read_text(path))
        counts = Counter(names)
        unique = [name if counts[name] == 1 else f"{name} {n}" for n, name in enumerate(names, 1)]
        return {name: _in_order(wavelengths_nm, values) for name, values in zip(unique, columns, strict=True)}
    except InputError as error:
        raise InputError(f"Cannot read {path} as a spectrum. {error}") from error


def read_panel(path: Path | str) -> Spectrum:
    """Read a white panel's calibration, in percent or as a fraction, and return it as a fraction."""
    wavelengths_nm, values = read_spectrum(path)
    if min(wavelengths_nm[-1], 1000) - max(wavelengths_nm[0], 400) < 100:
        raise InputError(
            f"{path} covers {wavelengths_nm[0]:g}-{wavelengths_nm[-1]:g} nm. A panel's calibration needs at "
            "least 100 nm between 400 and 1000."
        )
    fractions = values / 100 if np.median(values) > MAX_PANEL_REFLECTANCE else values
    wrong = np.flatnonzero((fractions < MIN_PANEL_REFLECTANCE) | (fractions > MAX_PANEL_REFLECTANCE))
    if wrong.size:
        raise InputError(
            f"{path} gives {values[wrong[0]]:g} at {wavelengths_nm[wrong[0]]:g} nm, which is no panel's "
            "reflectance. Give every row as a fraction (0.98), or every row in percent (98)."
        )
    return Spectrum(wavelengths_nm, fractions)


def _read_columns(text: str) -> tuple[Array, list[str], list[Array]]:
    if text.startswith("##TITLE"):
        raise InputError("It is a JCAMP-DX file. Save it from Ocean's software as tab-delimited text.")
    if text.startswith("ENVI"):
        raise InputError("It is the header of an ENVI image.")
    if axis := _OCEAN_OTHER_AXIS.search(text):
        raise InputError(f"Its axis is in {axis[1]}. Save it with the axis in wavelengths.")
    table = find_table(text)
    # More rows than pixels is no fault: OceanView splices two spectrometers under one header.
    if (pixels := _OCEAN_PIXELS.search(text)) and int(pixels[1]) > len(table.rows):
        raise InputError(f"Its header announces {pixels[1]} pixels, but it ends after {len(table.rows)}.")
    if len(table.headings) > max(len(table.rows), 8):
        raise InputError("Its wavelengths seem to run across. It needs a row per wavelength.")
    axis_index = _wavelength_column(table)
    wavelengths = table.column(axis_index)
    if np.isnan(wavelengths).any():
        raise InputError(f"Line {table.line_numbers[np.isnan(wavelengths).argmax()]} has no wavelength.")
    others = [index for index in range(len(table.headings)) if index != axis_index]
    columns = {index: table.column(index) for index in others}
    kept = [index for index in others if not _is_row_count(columns[index])] or others
    names = [table.headings[index] or f"column {index + 1}" for index in kept]
    return nanometres(wavelengths), names, [columns[index] for index in kept]


def _wavelength_column(table: NumberTable) -> int:
    if any("wavenumber" in heading.lower() for heading in table.headings):
        raise InputError("Its axis is in wavenumbers. Save it with the axis in nm.")
    named = [index for index, heading in enumerate(table.headings) if _WAVELENGTH_HEADING.search(heading)]
    return named[0] if named else int(_is_row_count(table.column(0)))


def _is_row_count(values: Array) -> bool:
    """R and pandas write their row numbers as a first column."""
    return bool(values[0] in (0, 1) and np.all(np.diff(values) == 1))


def _in_order(wavelengths_nm: Array, values: Array) -> Spectrum:
    pairs = np.unique(np.column_stack([wavelengths_nm, values])[np.isfinite(values)], axis=0)
    if len(pairs) < 2:
        raise InputError("It has fewer than two values.")
    if (repeated := np.diff(pairs[:, 0]) == 0).any():
        raise InputError(
            f"It has two different values at {pairs[repeated.argmax(), 0]:g} nm. Keep one spectrum."
        )
    return Spectrum(pairs[:, 0], pairs[:, 1])
