"""CSV that R and spreadsheets read alike."""

import csv
import io
import math
from collections.abc import Mapping, Sequence

Cell = str | int | float | None


def csv_text(rows: Sequence[Mapping[str, Cell]]) -> str:
    """Return rows under the first one's keys. None and NaN are empty cells, and text never runs."""
    text = io.StringIO()
    # Quoting all text keeps a spreadsheet that splits at semicolons from finding a formula inside a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([_cell(row.get(name)) for name in rows[0]] for row in rows)
    return text.getvalue()


def _cell(value: Cell) -> str | int | float:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else ""
    return "" if value is None else value
