"""A table with a row of headings, whose cells stay text until they are asked for as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hscube.cube import Array
from hscube.errors import InputError
from hscube.tables.numbers import is_blank, is_number, parse_numbers
from hscube.tables.rows import MAX_TABLE_BYTES, Row, split_rows, usual_width
from hscube.text import read_text

_CELLS_TRIED = 50
_UNIT = re.compile(
    r"|-+|%|[nuµμcm]?m|[mk]?g|[a-zµμ]{1,4}/[a-z]{1,3}\^?[2²]?|counts|units?|[(\[].*[)\]]", re.IGNORECASE
)


@dataclass(frozen=True)
class Table:
    """Columns are given by heading, in any case, or by index from 0. A heading may be empty."""

    headings: list[str]
    rows: list[Row]

    @property
    def line_numbers(self) -> list[int]:
        return [row.line for row in self.rows]

    def text(self, column: int | str) -> list[str]:
        """Return a column as it was written: `007` and `NA` stay as they are."""
        index = self._index(column)
        return [row.cell(index).replace("\N{NO-BREAK SPACE}", " ") for row in self.rows]

    def numbers(self, column: int | str) -> Array:
        """Return a column as floats: NaN where blank, and a fraction where a cell ends in %."""
        return parse_numbers(self.text(column), self.line_numbers)

    def holds_numbers(self, column: int | str) -> bool:
        """Tell whether a column is mostly numbers, apart from its blanks."""
        filled = [cell for cell in self.text(column) if not is_blank(cell)][:_CELLS_TRIED]
        return 2 * sum(map(is_number, filled)) >= len(filled) > 0

    def _index(self, column: int | str) -> int:
        if isinstance(column, int):
            return column
        found = [
            index for index, heading in enumerate(self.headings) if heading.casefold() == column.casefold()
        ]
        found = [index for index in found if self.headings[index] == column] or found
        if len(found) != 1:
            listed = ", ".join(self.headings[:20])
            raise InputError(f"It has {len(found) or 'no'} columns named `{column}`, among {listed}.")
        return found[0]


def read_table(path: Path | str) -> Table:
    """Read a table under its headings. Titles above them, comments and empty rows are passed over."""
    try:
        rows, _ = split_rows(read_text(Path(path), MAX_TABLE_BYTES))
        if not rows:
            raise InputError("It is empty.")
        return table_under(rows, _heading_place(rows))
    except InputError as error:
        raise InputError(f"Cannot read {path} as a table. {error}") from error


def _heading_place(rows: Sequence[Row]) -> int:
    """Find the first row that is as wide as the table. A title is narrower."""
    width = usual_width([row for row in rows if len(row.cells) > 1] or rows)
    place = next(place for place, row in enumerate(rows) if len(row.cells) >= width)
    return place - 1 if place and lacks_row_name(rows[place - 1], rows[place:]) else place


def lacks_row_name(heading: Row, body: Sequence[Row]) -> bool:
    """Tell whether this is R's `write.table`, whose headings begin at the second column."""
    is_numbered = all(row.cells[0] == str(number) for number, row in enumerate(body, 1))
    return is_numbered and len(heading.cells) == usual_width(body) - 1


def holds_units(cells: Sequence[str]) -> bool:
    return all(map(_UNIT.fullmatch, cells))


def table_under(rows: Sequence[Row], place: int) -> Table:
    """Return the table whose headings are `rows[place]`."""
    heading, below = rows[place], rows[place + 1 :]
    headings = ["", *heading.cells] if below and lacks_row_name(heading, below) else heading.cells
    if below and len(headings) > 1 and holds_units(below[0].cells):
        below = below[1:]
    # A plot may be named #12, so only a line that is no full row is a comment.
    body = [
        row
        for row in below
        if row.cells != heading.cells and not (row.is_comment and len(row.cells) == 1 < len(headings))
    ]
    if long := next((row for row in body if len(row.cells) > len(headings)), None):
        raise InputError(
            f"Line {long.line} has {len(long.cells)} cells under {len(headings)} headings. "
            "Check its decimal marks, and put text that holds a separator in quotes."
        )
    return Table(headings, body)
