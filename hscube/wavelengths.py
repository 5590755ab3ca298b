"""Wavelengths as users and other programs write them down: in an option, a table or the names of bands."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hscube.bands import MAX_BANDS, WAVELENGTH_LIMITS_NM, nanometres
from hscube.cube import Array
from hscube.errors import InputError
from hscube.tables import Table
from hscube.tables.number_block import number_block
from hscube.tables.numbers import is_row_count, parse_numbers
from hscube.tables.rows import split_rows
from hscube.text import read_text

WAVELENGTH_HEADING = re.compile(
    r"wave|wellenl|longu|longitud\b|lambda|λ|cent(er|re)|(\b|_)(wv?l|nm|[uµμ]m)\b", re.IGNORECASE
)
_NANOMETRES = r"nano[ -]?met(?:er|re)s?|nm"
_MICROMETRES = r"micro[ -]?met(?:er|re)s?|microns?|[uµμ]m"
_NUMBER = r"\d+(?:\.\d*)?(?:e[-+]?\d+)?"
# A band's name with a unit, a bare number, or a name with the number behind it as ENVI adds it.
_BAND_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![\d.])({_NUMBER})[ _]?(?:{_NANOMETRES}|{_MICROMETRES})(?![a-z])",
        rf"^(?:nm_|wv?l[_ ]?|wavelength[_ =:]*)?({_NUMBER})$",
        rf"^\D.*\(({_NUMBER})\)$",
    )
]


def in_nanometres(listed: Array, written_unit: str) -> Array | None:
    """Return a file's wavelengths in nm, or None if they only count the bands. The unit is free text."""
    unit = written_unit.lower().strip(" {}[]()<>'\"")
    if unit == "index":
        return None
    if re.search(rf"(?<![a-z])(?:{_MICROMETRES})(?![a-z])", unit):
        # Some writers say micrometres of a list in nm, and no camera sees 100 micrometres.
        return listed if np.all(listed >= WAVELENGTH_LIMITS_NM[0]) else np.round(listed * 1000, 9)
    if re.search(rf"(?<![a-z])(?:{_NANOMETRES})(?![a-z])|^(?:unknown|unspecified|none|1|)$", unit):
        return None if listed.size > 2 and is_row_count(listed) else listed
    for pattern, nm_per_unit in (
        (r"m|met(er|re)s?", 1e9),
        (r"mm|millimet(er|re)s?", 1e6),
        ("angstroms?", 0.1),
    ):
        if re.fullmatch(pattern, unit):
            return np.asarray(np.round(listed * nm_per_unit, 9))
    raise InputError(f"Its wavelengths are in {written_unit}. Give them in nm with --wavelengths.")


def wavelengths_in_names(names: Sequence[str]) -> Array | None:
    """Return the wavelengths that the names of all bands hold, as in `400 Nanometers` or `Band 1 (400.5)`."""
    for has_unit, pattern in zip((True, False, False), _BAND_NAMES, strict=True):
        matches = [match[1] for name in names if (match := pattern.search(name.strip()[:200]))]
        if not names or len(set(matches)) < len(names):
            continue
        numbers = np.array(matches, float)
        low, high = WAVELENGTH_LIMITS_NM
        are_nm = np.all((numbers >= low) & (numbers <= high)) and (has_unit or np.any(np.diff(numbers) != 1))
        are_um = np.all((numbers >= low / 1000) & (numbers <= high / 1000)) and np.any(numbers % 1)
        if are_nm or are_um:
            return numbers
    return None


def wavelength_column(table: Table, numeric: Sequence[int]) -> int:
    """Choose among the numeric columns: by heading, or else the first that does not count the rows."""
    if any(re.search(r"wave ?number|cm\^?-1|1/cm", heading, re.IGNORECASE) for heading in table.headings):
        raise InputError("Its axis is in wavenumbers. Save it with the axis in nm.")
    if not numeric:
        raise InputError("It holds no column of wavelengths.")
    named = [index for index in numeric if WAVELENGTH_HEADING.search(table.headings[index])]
    candidates = [*named, *numeric]
    return next((index for index in candidates if not is_row_count(table.numbers(index))), candidates[0])


def parse_wavelengths(text: str) -> Array:
    """Read a `--wavelengths` option: FIRST:LAST:STEP, a list with commas, or a file, in nm."""
    if not re.fullmatch(r"[\d\s.,;:]*", text):
        try:
            return nanometres(_listed_in(Path(text)))
        except InputError as error:
            raise InputError(f"Cannot read the wavelengths in {text}. {error}") from error
    try:
        if ":" not in text:
            return nanometres(np.array(re.split(r"[\s,;]+", text.strip(" ,;\r\n\t")), dtype=float))
        first, last, step = map(float, text.split(":"))
        if not (step > 0 and 0 <= (last - first) / step < MAX_BANDS):
            raise ValueError(f"the range must rise, in fewer than {MAX_BANDS:,} steps")
    except ValueError as error:
        raise InputError(
            f"Cannot read the wavelengths: {str(error).rstrip('.')}. Give FIRST:LAST:STEP as in 400:700:10, "
            "a list as in 450,550.5,650, or a file of such numbers."
        ) from error
    return nanometres(np.arange(first, last + step / 1e6, step))


def _listed_in(path: Path) -> Array:
    """Read a table's column of wavelengths, or a list of them on one line or several."""
    text = read_text(path)
    if re.fullmatch(r"[\d\s.,;:]*", text) and ":" in text:
        return parse_wavelengths(text)
    rows, separator = split_rows(text)
    table = number_block(rows, separator, least_columns=1)
    numeric = [index for index in range(len(table.headings)) if table.holds_numbers(index)]
    if len(table.rows) > 1 and (any(table.headings) or is_row_count(table.numbers(numeric[0]))):
        return table.numbers(wavelength_column(table, numeric))
    cells = [(row.cell(index), row.line) for row in table.rows for index in numeric if row.cell(index)]
    if separator == "," and len(numeric) == 2 and _holds_decimals(table):
        cells = [(",".join(row.cells), row.line) for row in table.rows]
    return parse_numbers([cell for cell, _ in cells], [line for _, line in cells])


def _holds_decimals(table: Table) -> bool:
    """Tell one column with decimal commas from a list of two to a line, which would be in order."""
    steps = np.diff(np.column_stack([table.numbers(0), table.numbers(1)]).ravel())
    are_digits = all(cell.isdecimal() for row in table.rows for cell in row.cells)
    return are_digits and not (np.all(steps[np.isfinite(steps)] > 0) or np.all(steps < 0))
