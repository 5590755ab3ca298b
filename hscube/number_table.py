"""Find the table of numbers in a text file, as instruments, spreadsheets and people write it."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError

MAX_LINES = 100_000
_LINES_SNIFFED = 1_000  # well past any header
_DELIMITERS = "\t;,| "  # on a tie the earlier wins, as a comma may be a decimal mark
_NUMERIC = re.compile(r"[-+]?[.,]?\d(?:[\d.,' ]*\d)?\.?(?:e[-+]?\d+)? ?(?:%|nm)?", re.IGNORECASE)
_EMPTY = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity", "-infinity"}
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?{whole}(?:[{decimal}]\d*)?(?:e[-+]?\d+)?", re.IGNORECASE)


# By decimal mark. A lone mark is read as a decimal one before it is tried as a thousands separator.
_NOTATIONS = [
    (mark, _notation(mark, groups)) for mark, groups in ((".", "' "), (",", "' "), (".", ","), (",", "."))
]


@dataclass(frozen=True)
class NumberTable:
    """The numeric columns of a file. `headings` are empty where the file gives none."""

    headings: list[str]
    rows: list[list[str]]
    line_numbers: list[int]

    def column(self, index: int) -> Array:
        """Return one column as floats: NaN where empty, and a fraction where a cell ends in %."""
        cells = [row[index] for row in self.rows]
        texts = [cell.lower().removesuffix("nm").rstrip("% ") for cell in cells]
        filled = [text for text in texts if text not in _EMPTY]
        mark, notation = max(_NOTATIONS, key=lambda each: sum(map(bool, map(each[1].fullmatch, filled))))
        values = np.full(len(cells), np.nan)
        for row, text in enumerate(texts):
            if text in _EMPTY:
                continue
            if not (_NUMERIC.fullmatch(text) and notation.fullmatch(text)):
                raise InputError(
                    f"Line {self.line_numbers[row]} has `{cells[row][:40]}` where a number like "
                    f"0{mark}95 belongs. Correct or delete that line."
                )
            number = float(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", "."))
            values[row] = number / 100 if cells[row].endswith("%") else number
        self._refuse_ambiguous_thousands(texts)
        return values

    def _refuse_ambiguous_thousands(self, texts: list[str]) -> None:
        marked = [text for text in texts if "." in text or "," in text]
        hundreds = any(text.isdecimal() and len(text) == 3 and text != "100" for text in texts)
        if marked and hundreds and all(_MAYBE_THOUSANDS.fullmatch(text) for text in marked):
            line = self.line_numbers[texts.index(marked[0])]
            if float(marked[0].replace(",", ".")) < 100:  # a jump from hundreds down to units
                raise InputError(
                    f"Line {line} has `{marked[0]}`, which may be a decimal or thousands. "
                    "Save the file without thousands separators."
                )


def find_table(text: str) -> NumberTable:
    """Return the longest run of rows with the same two or more numeric columns, and its headings."""
    lines = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").splitlines()
    if len(lines) > MAX_LINES:
        raise InputError(f"It has {len(lines):,} lines, and the limit is {MAX_LINES:,}.")
    delimiter = max(_DELIMITERS, key=lambda each: _split(lines[:_LINES_SNIFFED], each)[2])
    rows, pattern, _ = _split(lines, delimiter)
    matching = [number for number, row in enumerate(rows) if pattern and _numeric_columns(row) == pattern]
    if len(matching) < 2:
        raise InputError(
            "It holds no table of numbers. It needs a row per wavelength, with the value beside it."
        )
    first, last = matching[0], matching[-1]
    # A mistyped first or last row still belongs to the table, and must be reported and not dropped.
    while first > 0 and pattern[0] in _numeric_columns(rows[first - 1]) and len(rows[first - 1]) > pattern[1]:
        first -= 1
    while last + 1 < len(rows) and pattern[0] in _numeric_columns(rows[last + 1]):
        last += 1
    if first > 1 and _lost_its_first_cell(rows[first - 1], rows[first], pattern):
        first -= 1
    above = [row for row in rows[:first] if any(row)]
    body = [
        number
        for number in range(first, last + 1)
        if any(rows[number]) and not lines[number].lstrip().startswith("#") and rows[number] not in above[-2:]
    ]
    # Names, and perhaps units below them. A title has another width, or an empty last column.
    heading_rows = [row for row in above[-2:] if len(row) == len(rows[matching[0]]) and row[pattern[-1]]]
    return NumberTable(
        [" ".join(row[index] for row in heading_rows).strip() for index in pattern],
        [_cells(rows[number], pattern, number + 1) for number in body],
        [number + 1 for number in body],
    )


def _lost_its_first_cell(row: list[str], below: list[str], pattern: tuple[int, ...]) -> bool:
    """Tell a row whose wavelength is mistyped from numbered headings, or a setting such as `Serial,1234`."""
    return _numeric_columns(row) == pattern[1:] and all(
        re.search("[.,]", row[index]) and len(row[index]) == len(below[index]) for index in pattern[1:]
    )


def _cells(row: list[str], pattern: tuple[int, ...], line_number: int) -> list[str]:
    if len(_numeric_columns(row)) > len(pattern) and pattern[-1] + 1 in _numeric_columns(row):
        raise InputError(f"Line {line_number} has more numbers than the others. Check its decimal marks.")
    return [row[index] if index < len(row) else "" for index in pattern]


def _numeric_columns(row: list[str]) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(row) if _NUMERIC.fullmatch(cell))


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], tuple[int, ...], int]:
    """Return the rows, their commonest set of numeric columns and how many rows have it."""
    rows = []
    for line in lines:  # one at a time, so that a stray quote in a title cannot swallow the table
        kept = line.strip() if delimiter == " " else line
        cells = next(
            csv.reader([kept[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []
        )
        rows.append([cell.strip() for cell in cells])
    patterns = Counter(pattern for pattern in map(_numeric_columns, rows) if len(pattern) >= 2)
    pattern, count = patterns.most_common(1)[0] if patterns else ((), 0)
    return rows, pattern, count
