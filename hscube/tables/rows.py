"""Split a text into rows of cells, by the separator that suits it best.

`csv.Sniffer` cannot choose: an instrument's header or a decimal comma misleads it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hscube.errors import InputError
from hscube.tables.numbers import is_blank, is_number

MAX_TABLE_BYTES = 30_000_000  # 1,500 spectra of 2,151 bands
MAX_LINES = 100_000
MAX_CELLS = 5_000_000
SPACES = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = ("\t", ";", "|", SPACES, ",")  # on a tie the earlier wins, as a comma may be a decimal mark
_LINES_TRIED, _CHARACTERS_TRIED = 80, 200
_LINES_IN_A_CELL = 20  # so that a stray quote in a title cannot swallow the table
_JOINED_NUMBERS = re.compile(r"[-+.,\deE%]*\d[.%]?(?:[\s;,|]+[-+]?\.?\d[-+.\deE%]*)+[\s;,|]*")


class Row(NamedTuple):
    """A line's cells, stripped, without the empty ones at its end. Lines count from 1."""

    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""

    @property
    def is_comment(self) -> bool:
        """`#N/A` is a spreadsheet's blank, and no comment."""
        return self.cells[0].startswith(("#", "//", "```")) and not is_blank(self.cells[0])


def split_rows(text: str) -> tuple[list[Row], str]:
    """Return the rows that are not empty, and their separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n\x1a\0")  # DOS ends files with \x1a
    if (count := text.count("\n") + 1) > MAX_LINES:
        raise InputError(f"It has {count:,} lines, and the limit is {MAX_LINES:,}.")
    lines = text.split("\n")
    sample = [line[:_CHARACTERS_TRIED] for line in some_of(list(filter(str.strip, lines)))]
    separator = max(_SEPARATORS, key=lambda each: _fitness(list(_rows(sample, each)), each))
    if separator != SPACES and text.count(separator) > MAX_CELLS:
        raise InputError(f"It has over {MAX_CELLS:,} cells, which is the limit.")
    return list(_rows(lines, separator)), separator


def some_of[T](lines: Sequence[T]) -> Sequence[T]:
    """Return lines from all over a file, enough to judge its layout by."""
    return lines[:: len(lines) // _LINES_TRIED + 1]


def holds_joined_numbers(cell: str) -> bool:
    """Tell a cell of several numbers, which a wrong separator leaves, from a number or a text."""
    return len(cell) < _CHARACTERS_TRIED and bool(_JOINED_NUMBERS.fullmatch(cell)) and not is_number(cell)


def usual_width(rows: Sequence[Row]) -> int:
    """Return the commonest number of cells, and on a tie the smaller."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], -width))


def _fitness(rows: list[Row], separator: str) -> float:
    """Count the rows of equal width, and twice those that fall into clean numbers."""
    numeric = [
        row
        for row in rows
        if sum(map(is_number, row.cells)) > 1 and not any(map(holds_joined_numbers, row.cells))
    ]
    if separator == SPACES:  # every sentence has spaces, so only numbers count, after at most one label
        return 3 * sum(all(is_number(cell) or is_blank(cell) for cell in row.cells[1:]) for row in numeric)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    # A single column may end each line with a separator.
    return 2 * len(numeric) + max(widths.values(), default=any(is_number(row.cells[0]) for row in rows) / 2)


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    index = 0
    while index < len(lines):
        line, used = lines[index], 1
        if '"' in line:
            cells, used = _quoted_cells(lines[index : index + _LINES_IN_A_CELL], separator)
        else:
            cells = line.split(None if separator == SPACES else separator)
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(index + 1, cells)
        index += used


def _quoted_cells(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Return the cells of the row that begins at the first line, and how many lines it takes."""
    ended = (f"{' '.join(line.split()) if separator == SPACES else line}\n" for line in lines)
    with suppress(csv.Error):
        reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num
    alone = [lines[0][: csv.field_size_limit()]]
    return next(csv.reader(alone, delimiter=separator, skipinitialspace=True)), 1
