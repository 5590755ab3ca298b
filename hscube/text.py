"""Reading a small text file that a person saved."""

from pathlib import Path

import charset_normalizer

from hscube.errors import InputError

MAX_TEXT_BYTES = 5_000_000  # fifty times a 3648-pixel spectrum


def read_text(path: Path) -> str:
    """Return a file's text, whatever encoding it was saved in."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name} has {size:,} bytes, and the limit for a text file is {MAX_TEXT_BYTES:,}."
        )
    text = charset_normalizer.from_path(path).best()
    if text is None:
        raise InputError(f"{path.name} is not a text file. From a spreadsheet, save it as CSV.")
    return str(text)
