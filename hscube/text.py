"""Text in and out: a small file that a person saved, and CSV that R and spreadsheets read alike."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import charset_normalizer

from hscube.errors import InputError

MAX_TEXT_BYTES = 5_000_000  # fifty times a 3648-pixel spectrum
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return a file's text, whatever encoding it was saved in."""
    text = charset_normalizer.from_bytes(read_small_file(path, max_bytes)).best()
    if text is None and path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path.name} is a spreadsheet's workbook. Export the sheet as text, such as CSV.")
    if text is None:
        raise InputError(f"{path.name} is not text, and not in a binary format that is read here.")
    return str(text)


def read_small_file(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(f"{path.name} has {size:,} bytes, and the limit for a text file is {max_bytes:,}.")
    return path.read_bytes()


Cell = str | int | float | None


def csv_text(rows: Sequence[Mapping[str, Cell]]) -> str:
    """Return rows under the longest one's keys. None and NaN are empty cells, and no text is a formula."""
    text = io.StringIO()
    # Quoting all text keeps a spreadsheet that splits at semicolons from finding a formula inside a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    names = max((list(row) for row in rows), key=len)
    writer.writerow(names)
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _cell(value: Cell) -> str | int | float:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else ""
    return "" if value is None else value
