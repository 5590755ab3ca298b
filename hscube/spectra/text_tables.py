"""Spectra in a text table: a column each, as spectrometers write them, or a row each, as databases do."""

import re
from dataclasses import replace

import numpy as np

from hscube.bands import WAVELENGTH_LIMITS_NM, nanometres
from hscube.cube import Array
from hscube.errors import InputError
from hscube.spectra.curve import Curve, tidy_spectrum
from hscube.tables import Table
from hscube.tables.number_block import number_block
from hscube.tables.numbers import is_blank, is_lone_number, is_number, is_row_count, parse_numbers
from hscube.tables.rows import Row, split_rows
from hscube.tables.table import table_under
from hscube.wavelengths import WAVELENGTH_HEADING, wavelength_column

_ERROR_HEADING = re.compile(
    r"uncert|unsicher|incert|error|noise|sigma|std|\bsd\b|toler|±|\+/-|\bk ?= ?\d|^u\b", re.IGNORECASE
)
_LIGHT_HEADING = re.compile(r"radiance|\bir?rad\b|\brad\b|counts|\bdn\b|absorbance", re.IGNORECASE)
_REFLECTANCE_HEADING = re.compile(r"r[eé]fle", re.IGNORECASE)
_VALUE_HEADING = re.compile(r"value|intens|counts", re.IGNORECASE)
_BOOKKEEPING_HEADING = re.compile(r"spread|pixels|fwhm|(band|chan(nel)?|pixel|index)\W*(no|nr)?\W*", re.I)
# R puts an X before a number, and our own CSV has nm_.
_BAND_HEADING = re.compile(
    r"(?:[xrbw]|nm|wv?l|wave[a-z]*|band|refl[a-z]*)?[_. ]?(\d.*?)[_ ]?(?:nm|[uµμ]m)?", re.IGNORECASE
)
_TOTAL = re.compile(r"(grand )?(total|sum)", re.IGNORECASE)  # a spreadsheet's last row
_LOWEST_BAND_NM = 180.0  # air absorbs what lies below, so smaller headings number plots or bands
_FEWEST_BANDS_ACROSS = 3
_HEADER_ROWS = 60
_CELLS_TRIED = 200


def read_curves(text: str) -> list[Curve]:
    rows, separator = split_rows(text)
    for place, row in enumerate(rows[:_HEADER_ROWS]):
        if _runs_across(row, rows[place + 1 :]):
            return _curves_across(table_under(rows, place), row.line)
        if sum(map(is_number, row.cells[:2])) == 2:  # a block of numbers has begun
            break
    table = number_block(rows, separator)
    if separator == ",":
        _refuse_split_decimals(table)
    return curves_down(table)


def curves_down(table: Table) -> list[Curve]:
    """Return the columns of values. One with a heading is numbered among them, any other as in the file."""
    numeric = [index for index in range(len(table.headings)) if table.holds_numbers(index)]
    axis = wavelength_column(table, numeric)
    wavelengths = table.numbers(axis)
    if np.isnan(wavelengths).any():
        raise InputError(f"Line {table.line_numbers[np.isnan(wavelengths).argmax()]} has no wavelength.")
    nm = nanometres(wavelengths)
    columns = {index: table.numbers(index) for index in numeric if index != axis}
    kept = [index for index, values in columns.items() if not is_row_count(values)] or list(columns)
    all_named = all(table.headings[index] for index in kept)
    curves = []
    for number, index in enumerate(kept, 1):
        name = table.headings[index] or f"column {index + 1}"
        is_light = _LIGHT_HEADING.search(name) and not _REFLECTANCE_HEADING.search(name)
        spectrum = tidy_spectrum(nm, columns[index])
        curves.append(
            Curve(name, number if all_named else index + 1, spectrum, "light" if is_light else "unstated")
        )
    main = {curve.number for curve in _likeliest(curves)}
    curves = [replace(curve, is_auxiliary=curve.number not in main) for curve in curves]
    gaps = tidy_spectrum(nm, np.full(len(nm), np.nan))
    blank = [
        name for index, name in enumerate(table.headings) if name and all(map(is_blank, table.text(index)))
    ]
    return curves + [Curve(name, 0, gaps, is_auxiliary=True) for name in blank]


def _likeliest(curves: list[Curve]) -> list[Curve]:
    """Return those that are what was measured, by their headings."""
    measured = [
        curve
        for curve in curves
        if not (_ERROR_HEADING.search(curve.name) or _BOOKKEEPING_HEADING.fullmatch(curve.name))
    ]
    for heading in (_REFLECTANCE_HEADING, _VALUE_HEADING):
        if named := [curve for curve in measured if heading.search(curve.name)]:
            return named
    return measured or curves


def _refuse_split_decimals(table: Table) -> None:
    """Refuse `400,0,97`, where one comma separates and the other is a decimal mark."""
    if len(table.headings) < 3 or any(table.headings):
        return
    cells = [cell.lstrip("-") for row in table.rows for cell in row.cells]
    has_fractions = any(re.fullmatch(r"0\d+", cell) for cell in cells) or set(table.text(1)) <= {"0", "1"}
    if has_fractions and all(map(str.isdecimal, cells)):
        raise InputError("Its decimal marks seem to be commas, so separate the columns with semicolons.")


def _numbers_in(cells: list[str]) -> dict[int, str]:
    matches = {index: _BAND_HEADING.fullmatch(cell[:40]) for index, cell in enumerate(cells)}
    return {index: match[1] for index, match in matches.items() if match and is_lone_number(match[1])}


def _bands_in(cells: list[str]) -> dict[int, float]:
    """Return the wavelengths among these headings by column, or nothing if they are other numbers."""
    numbers = {index: float(parse_numbers([text], [0])[0]) for index, text in _numbers_in(cells).items()}
    highest = WAVELENGTH_LIMITS_NM[1]
    in_nm = {index: nm for index, nm in numbers.items() if _LOWEST_BAND_NM <= nm <= highest}
    in_um = {index: um for index, um in numbers.items() if _LOWEST_BAND_NM <= 1000 * um <= highest}
    bands = in_nm or ({} if all(um.is_integer() for um in in_um.values()) else in_um)
    # A few others may be there, such as traits named R1 and R2.
    return bands if len(bands) >= max(_FEWEST_BANDS_ACROSS, 0.9 * len(numbers)) else {}


def _runs_across(heading: Row, below: list[Row]) -> bool:
    """Tell whether a row names wavelengths. Plots' numbers look alike, so the first column counts too."""
    bands = _bands_in(heading.cells[:_CELLS_TRIED])
    if not bands or not below or len(below[0].cells) <= min(bands):
        return False
    steps = np.diff(list(bands.values()))
    if max(np.mean(steps > 0), np.mean(steps < 0)) < 0.9:
        return False
    corner, leads = heading.cells[0], [row.cells[0] for row in below[:_CELLS_TRIED]]
    leads_are_bands = all(map(is_number, leads)) and len(leads) > 1 and bool(_bands_in(leads * 2))
    if not leads_are_bands:
        return 0 not in bands or not is_number(corner) or len(bands) == len(heading.cells[:_CELLS_TRIED])
    if not corner:
        raise InputError(
            "Both its first row and its first column may be wavelengths. In the first cell, write "
            "`wavelength` if they run down, or `sample` if they run across."
        )
    return not (is_number(corner) or WAVELENGTH_HEADING.search(corner))


def _curves_across(table: Table, heading_line: int) -> list[Curve]:
    if not (bands := _bands_in(table.headings)):
        raise InputError("Only some of its numbered headings are wavelengths. Rename the others.")
    _refuse_lost_bands(table, bands, heading_line)
    nm = nanometres(np.array(list(bands.values())))
    curves = []
    for number, (name, row) in enumerate(zip(_row_names(table, bands), table.rows, strict=True), 1):
        cells = row.cells + [""] * (len(table.headings) - len(row.cells))
        values: Array = parse_numbers([cells[index] for index in bands], [row.line] * len(bands))
        curves.append(Curve(name or f"spectrum {number}", number, tidy_spectrum(nm, values)))
    return curves[:-1] if curves[1:] and _TOTAL.fullmatch(curves[-1].name) else curves


def _refuse_lost_bands(table: Table, bands: dict[int, float], heading_line: int) -> None:
    """Refuse values among or beside the bands whose heading is blank, or a mistyped wavelength."""
    first, last = min(bands), max(bands)
    for index in range(max(first - 1, 0), min(last + 2, len(table.headings))):
        heading = table.headings[index]
        is_doubtful = is_blank(heading) or re.search(r"\d[\d.,]{2}", heading)
        if index not in bands and is_doubtful and any(map(_is_decimal, table.text(index))):
            raise InputError(
                f"Line {heading_line} has `{heading[:40]}` over column {index + 1}, which may be a band. "
                "Give it a wavelength without thousands separators, or a name without numbers."
            )


def _is_decimal(cell: str) -> bool:
    return is_number(cell) and not cell.isdecimal()


def _row_names(table: Table, bands: dict[int, float]) -> list[str]:
    """Name the rows by our own export's pixel, or else by the first column that tells them apart."""
    if table.headings[:2] == ["row", "col"]:
        return [f"pixel {row.cell(0)},{row.cell(1)}" for row in table.rows]
    others = [index for index in range(len(table.headings)) if index not in bands]
    labels = [table.text(index) for index in sorted(others, key=lambda index: not table.headings[index])]
    # A trait's decimals tell rows apart too, but name none.
    labels = [cells for cells in labels if not any(map(_is_decimal, cells))]
    distinct = [cells for cells in labels if all(cells) and len(set(cells)) == len(cells)]
    return next(iter(distinct + labels), [""] * len(table.rows))
