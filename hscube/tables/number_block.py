"""Find the block of numbers among an instrument's header and footer. It need not have headings."""

import re
from collections import Counter
from collections.abc import Sequence

from hscube.errors import InputError
from hscube.tables.numbers import is_blank, is_number
from hscube.tables.rows import SPACES, Row, holds_joined_numbers, some_of, usual_width
from hscube.tables.table import Table, holds_units, lacks_row_name

_CELLS_TRIED = 8


def number_block(rows: Sequence[Row], separator: str, least_columns: int = 2) -> Table:
    """Return everything from the first row of numbers to the last, with the headings above it."""
    patterns = [each for each in map(_numeric_columns, some_of(rows)) if len(each) >= least_columns]
    firsts = Counter(pattern[0] for pattern in patterns)
    lead = max(firsts, key=lambda column: (firsts[column], -column), default=0)

    def is_numeric(row: Row) -> bool:
        return lead in (pattern := _numeric_columns(row)) and len(pattern) >= least_columns

    if not patterns:
        raise InputError(
            "It holds no table of numbers. It needs a row per wavelength, with the value beside it."
        )
    first = _end_of_block(rows, next(n for n in range(len(rows)) if is_numeric(rows[n])), -1, lead)
    last = _end_of_block(rows, next(n for n in reversed(range(len(rows))) if is_numeric(rows[n])), 1, lead)
    above = rows[max(first - 2, 0) : first]
    repeats = [row.cells for row in above]
    body = [row for row in rows[first : last + 1] if not row.is_comment and row.cells not in repeats]
    width = usual_width(list(filter(is_numeric, some_of(rows))))
    headings = _headings(above, body, width, separator)
    for row in body:
        if len(row.cells) != len(headings):
            _check_row(row, lead, len(headings), separator)
    return Table(headings, body)


def _numeric_columns(row: Row) -> list[int]:
    if row.is_comment:
        return []
    filled = [index for index, cell in enumerate(row.cells) if cell][:_CELLS_TRIED]
    return [index for index in filled if is_number(row.cells[index])]


def _end_of_block(rows: Sequence[Row], place: int, step: int, lead: int) -> int:
    """Go on past rows with a blank, a mistyped number or another separator: none may be dropped unseen."""
    model, end = rows[place], place
    while 0 <= (place := place + step) < len(rows):
        row = rows[place]
        if row.is_comment:
            continue
        # A lone number above the block is a year or a count of rows.
        has_lead = is_number(row.cell(lead)) and (len(row.cells) > 1 or step > 0)
        if not (has_lead or _has_other_separator(row) or _has_mistyped_lead(row, model, lead)):
            break
        end = place
    return end


def _has_other_separator(row: Row) -> bool:
    return any(map(holds_joined_numbers, row.cells[:2]))


def _has_mistyped_lead(row: Row, model: Row, lead: int) -> bool:
    """Tell such a row from numbered headings, a setting such as `Serial,1234`, and `Mean,0.98`."""
    others = [index for index in _numeric_columns(model) if index != lead]
    decimals = all(is_number(row.cell(index)) and re.search("[.,]", row.cell(index)) for index in others)
    return bool(others and decimals and (is_blank(row.cell(lead)) or re.search(r"\d", row.cell(lead))))


def _headings(above: Sequence[Row], body: Sequence[Row], width: int, separator: str) -> list[str]:
    """Return the names above the block, with their units if those have a row of their own."""
    lines = [[row.cells[0].lstrip("# "), *row.cells[1:]] for row in above]
    if lines and lacks_row_name(above[-1], body):
        return ["", *lines[-1]]
    if separator == SPACES:  # a name may hold spaces too, so only an exact fit counts
        lines = [list(filter(None, cells)) for cells in lines]
        lines = [cells if len(cells) == width else [] for cells in lines]
    if len(lines) == 2 and len(lines[0]) >= width and lines[1] and holds_units(lines[1]):
        units = lines[1] + [""] * len(lines[0])
        return [f"{name} {unit}".strip() for name, unit in zip(lines[0], units, strict=False)]
    if lines and len(lines[-1]) >= width:
        return lines[-1]
    if lines and len(lines[-1]) > 1 and separator == "," and _holds_only_digits(body):
        raise InputError(
            f"It has {len(lines[-1])} headings over {width} columns. "
            "If its decimal marks are commas, separate the columns with semicolons."
        )
    return [""] * width


def _holds_only_digits(body: Sequence[Row]) -> bool:
    return all(cell.lstrip("-").isdecimal() for row in body for cell in row.cells)


def _check_row(row: Row, lead: int, width: int, separator: str) -> None:
    if _has_other_separator(row) and not is_number(row.cell(lead)):
        raise InputError(
            f"Line {row.line} separates its numbers differently from the other lines. Correct it."
        )
    if any(map(is_number, row.cells[width:])):
        raise InputError(
            f"Line {row.line} has more numbers than the others. "
            "Check its decimal marks, or give every column a heading."
        )
    if separator == SPACES and 1 < len(row.cells) < width and not any(map(is_blank, row.cells)):
        raise InputError(
            f"Line {row.line} has fewer numbers than the others, and spaces do not show which is missing. "
            "Write NA in its place."
        )
