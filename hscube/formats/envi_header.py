"""An ENVI header's text, and the data file that belongs to it.

The header is handled here and not by `spectral`, whose writer makes lines too long for GDAL, and whose
reader neither masks the no-data value nor accepts a header without a byte order.
"""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from hscube.header_fields import entries
from hscube.text import read_text
from hscube.wavelengths import in_nanometres, wavelengths_in_names

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".sli")
DATA_TYPES = {1: "uint8", 2: "int16", 3: "int32", 4: "float32", 5: "float64", 6: "complex64"}
DATA_TYPES |= {9: "complex128", 12: "uint16", 13: "uint32", 14: "int64", 15: "uint64"}
INTERLEAVES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # (row, col, band) in stored order
# A file of the header's name with one of these is a picture, a table or another copy, whatever its size.
_NEVER_DATA: tuple[str, ...] = (
    ".hdr",
    ".h5",
    ".hdf5",
    ".he5",
    ".nc",
    ".npz",
    ".npy",
    ".mat",
    ".tif",
    ".tiff",
    ".png",
    ".jpg",
)
_NEVER_DATA += (".csv", ".txt", ".xml", ".html", ".zip", ".log")
_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(\s*\{[^{}]*\}|.*)", re.MULTILINE)


class Header(dict[str, str]):
    """A header's fields by lower-case name, without their braces. `written` has them as they stand."""

    def __init__(self, path: Path) -> None:
        lines = [line for line in read_text(path).strip().splitlines() if not line.lstrip().startswith(";")]
        if not lines or not lines[0].upper().startswith("ENVI"):
            raise InputError(f"{path.name} is not an ENVI header: its first line must be ENVI.")
        self.written = {
            " ".join(name.split()): text.strip() for name, text in _FIELD.findall("\n".join(lines))
        }
        for name, text in self.written.items():
            if not name.isprintable():
                raise InputError(f"The header has control characters in the field {name[:40]!r}.")
            is_open = text.startswith("{") and "}" not in text
            if is_open and name.lower() != "description":
                raise InputError(f"The header's `{name}` has no closing brace. It may be cut short.")
            self[name.lower()] = text[1:].removesuffix("}").strip() if text.startswith("{") else text

    @property
    def is_library(self) -> bool:
        return "spectral library" in self.get("file type", "").lower()

    @property
    def describes_tiff(self) -> bool:
        return "tiff" in self.get("file type", "").lower()

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.whole("lines"), self.whole("samples"), self.whole("bands")

    @property
    def dtype(self) -> np.dtype[Any]:
        code = self.one_of("data type", self.whole("data type"), list(DATA_TYPES))
        order = self.one_of("byte order", self.whole("byte order", "0"), [0, 1])
        return np.dtype(DATA_TYPES[code]).newbyteorder(">" if order else "<")

    @property
    def data_bytes(self) -> range:
        """The sizes that the data file may have.

        Padding at the end is harmless, but a whole line or band too many means a wrong shape or type.
        """
        (rows, _, bands), numbers = self.shape, math.prod(self.shape) * self.dtype.itemsize
        least = self.whole("header offset", "0") + numbers
        return range(least, least + max(1, numbers // max(rows, bands, 1)))

    def one_of[T](self, name: str, value: T, allowed: list[T]) -> T:
        if value not in allowed:
            raise InputError(f"The header's `{name}` is {value}; it must be {', '.join(map(str, allowed))}.")
        return value

    def whole(self, name: str, default: str | None = None) -> int:
        text = self.get(name, default)
        if text is None or not text.isdecimal():
            raise InputError(f"The header's `{name}` must be a whole number, and is {text or 'missing'}.")
        return int(text)

    def numbers(self, name: str) -> Array | None:
        if not self.get(name):
            return None
        try:
            return np.array(self[name].replace(",", " ").split(), dtype=float)
        except ValueError as error:
            raise InputError(f"The header's `{name}` must hold numbers ({error}).") from error

    def number(self, name: str) -> float | None:
        numbers = self.numbers(name)
        if numbers is not None and numbers.size != 1:
            raise InputError(f"The header's `{name}` must be one number with a decimal point: {self[name]}.")
        return None if numbers is None else float(numbers[0])

    def listed_nm(self, name: str) -> Array | None:
        listed = self.numbers(name)
        unit = self.get("wavelength units") or self.get("wavelength unit", "")
        return None if listed is None else in_nanometres(listed, unit)

    def wavelengths_nm(self) -> Array | None:
        for name in ("wavelength", "wavelengths"):
            if (nm := self.listed_nm(name)) is not None:
                return nm
        names = entries(self.get("band names", ""))
        return wavelengths_in_names(names) if len(names) == self.shape[2] else None


def header_of(data: Path) -> Path | None:
    """Return the header that lies beside a file."""
    names = [name + suffix for name in (data.name, data.stem) for suffix in (".hdr", ".HDR")]
    if data.suffix.lower() in DATA_SUFFIXES:
        return next(iter(_existing(data, names)), None)
    # Listing the folder would be slow for each of a thousand spectra.
    return next(filter(Path.is_file, map(data.with_name, names)), None)


def data_of(path: Path, parsed: Header | None = None) -> Path | None:
    """Return a header's data file: the likeliest one of the right size, whatever its maker's extension."""
    usual = _existing(path, [path.stem + suffix for suffix in ("", *DATA_SUFFIXES)])
    with suppress(InputError):  # reading it will say what is wrong with the header
        header = parsed or Header(path)
        if header.describes_tiff:
            return next(iter(_existing(path, [path.stem + suffix for suffix in ("", ".tif", ".tiff")])), None)
        others = [
            file
            for file in sorted(path.parent.iterdir())
            if file.stem.lower() == path.stem.lower() and file.suffix.lower() not in _NEVER_DATA
        ]
        sizes = header.data_bytes
        if fitting := [file for file in usual + others if file.is_file() and file.stat().st_size in sizes]:
            return fitting[0]
    return next(iter(usual), None)


def is_data(path: Path) -> bool:
    """Tell an ENVI data file. `.dat` is also a name for text, and vendors have extensions of their own."""
    suffix = path.suffix.lower()
    if suffix in _NEVER_DATA or (suffix in DATA_SUFFIXES and suffix != ".dat"):
        return suffix in DATA_SUFFIXES
    header = header_of(path)
    if header and suffix == ".dat":
        with suppress(InputError):
            if path.stat().st_size in Header(header).data_bytes:
                return True
    return header is not None and data_of(header) == path


def _existing(beside: Path, names: list[str]) -> list[Path]:
    """Return the files of these names, in any case: a copy from Windows keeps whichever it had."""
    wanted = {name.lower() for name in names}
    files = {file.name.lower(): file for file in beside.parent.iterdir() if file.name.lower() in wanted}
    found = (
        beside.with_name(name) if beside.with_name(name).is_file() else files[name.lower()]
        for name in names
        if name.lower() in files
    )
    return [file for file in found if file.is_file()]
