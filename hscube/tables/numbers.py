"""Cells as numbers, in any of the notations that spreadsheets use."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError

_NUMBER = re.compile(
    r"[-+]?[.,]?\d(?:[.,]?\d|[' ](?=\d{3}(?!\d))\d)*\.?(?:e[-+]?\d+)? ?(?:%|nm)?", re.IGNORECASE
)
_PLAIN_CHARACTERS = re.compile(r"[-+.\deE]*", re.ASCII)
_BLANKS = {
    "",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "-nan",
    "null",
    "none",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
}
_BLANKS |= {"inf", "+inf", "-inf", "infinity", "-infinity"}
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?{whole}(?:[{decimal}]\d*)?(?:e[-+]?\d+)?", re.IGNORECASE)


# By decimal mark. A lone mark is read as a decimal one before it is tried as a thousands separator.
_NOTATIONS = [
    (mark, _notation(mark, groups)) for mark, groups in ((".", "' "), (",", "' "), (".", ","), (",", "."))
]


def _typed(cell: str) -> str:
    """Replace typographic spaces, signs and apostrophes with those of a keyboard."""
    if cell.isascii():
        return cell
    plain = unicodedata.normalize("NFKC", cell)
    return plain.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_typed(cell)))


def is_lone_number(cell: str) -> bool:
    """Tell whether `parse_numbers` can read a cell by itself. A date such as 1.6.2026 only looks numeric."""
    return is_number(cell) and any(notation.fullmatch(_typed(cell)) for _, notation in _NOTATIONS)


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def is_row_count(values: Array) -> bool:
    """Tell whether these are 0, 1, 2... or 1, 2, 3..., as R and pandas write before each row."""
    return bool(values[0] in (0, 1) and np.all(np.diff(values) == 1))


def parse_numbers(cells: Sequence[str], line_numbers: Sequence[int]) -> Array:
    """Return cells of one notation as floats: NaN where blank, and a fraction where a cell ends in %."""
    values = _plain_numbers(cells)
    if values is None:
        values = _written_numbers(cells, line_numbers)
    if (np.abs(values) > 100).any():
        _refuse_ambiguous_thousands(cells, line_numbers)
    return values


def _plain_numbers(cells: Sequence[str]) -> Array | None:
    """Convert what programs write, some thirty times as fast as `_written_numbers`."""
    if _PLAIN_CHARACTERS.fullmatch("".join(cells)):
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells], float)
    return None


def _written_numbers(cells: Sequence[str], line_numbers: Sequence[int]) -> Array:
    texts = {
        place: _typed(cell).lower().removesuffix("nm").rstrip("% ")
        for place, cell in enumerate(cells)
        if not is_blank(cell)
    }
    mark, notation = max(_NOTATIONS, key=lambda each: sum(map(bool, map(each[1].fullmatch, texts.values()))))
    grouping = str.maketrans(mark, ".", "' .,".replace(mark, ""))
    values = np.full(len(cells), np.nan)
    for place, text in texts.items():
        if not (_NUMBER.fullmatch(text) and notation.fullmatch(text)):
            raise InputError(
                f"Line {line_numbers[place]} has `{cells[place][:40]}` where a number like "
                f"0{mark}95 belongs. Correct or delete that line."
            )
        values[place] = float(text.translate(grouping)) / (100 if cells[place].endswith("%") else 1)
    return values


def _refuse_ambiguous_thousands(cells: Sequence[str], line_numbers: Sequence[int]) -> None:
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if not marked or not all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
        return
    hundreds = any(cell.isdecimal() and len(cell) == 3 and cell != "100" for cell in cells)
    if hundreds and float(marked[0].replace(",", ".")) < 100:  # a jump from hundreds down to units
        raise InputError(
            f"Line {line_numbers[cells.index(marked[0])]} has `{marked[0]}`, which may be a decimal or "
            "thousands. Save the file without thousands separators."
        )
