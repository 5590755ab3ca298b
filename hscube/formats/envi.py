"""ENVI: a text header beside a flat binary file.

The header is handled here and not by `spectral`, whose writer makes lines too long for GDAL, and whose
reader neither masks the no-data value nor accepts a header without a byte order.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from hscube.atomic import replacing_together
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from hscube.formats.stored_numbers import Stored, check_size, full_scale, plain_attrs
from hscube.text import read_text

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".sli")
DATA_TYPES = {1: "uint8", 2: "int16", 3: "int32", 4: "float32", 5: "float64", 6: "complex64"}
DATA_TYPES |= {9: "complex128", 12: "uint16", 13: "uint32", 14: "int64", 15: "uint64"}
INTERLEAVES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # (row, col, band) in stored order
_NM_PER_UNIT = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1000, "µm": 1000, "μm": 1000}
_NM_PER_UNIT |= {"micron": 1000, "micrometer": 1000, "micrometre": 1000, "unknown": 1, "": 1}
_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(?:\s*\{([^{}]*)\}|(.*))", re.MULTILINE)
_MAP_FIELDS = ("map info", "projection info", "coordinate system string")
_OUR_FIELD = "hsscan attributes"
_BANDS_AT_ONCE = 128


class Header(dict[str, str]):
    """A header's fields by lower-case name, without their braces."""

    def __init__(self, path: Path) -> None:
        lines = [line for line in read_text(path).strip().splitlines() if not line.lstrip().startswith(";")]
        if not lines or not lines[0].upper().startswith("ENVI"):
            raise InputError(f"{path.name} is not an ENVI header: its first line must be ENVI.")
        for name, listed, single in _FIELD.findall("\n".join(lines)):
            if single.startswith("{") and name.strip().lower() != "description":
                raise InputError(f"The header's `{name.strip()}` has no closing brace. It may be cut short.")
            self[" ".join(name.lower().split())] = (listed or single).strip()

    @property
    def is_library(self) -> bool:
        return "spectral library" in self.get("file type", "").lower()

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


def read(path: Path) -> Stored:
    """Read an image, given its header or its data file."""
    header, stored = _read_any(path)
    if header.is_library:
        raise InputError(
            f"It is an ENVI spectral library of {header['lines']} spectra, not an image. "
            "`hsscan info` and `hsscan compare` read it as spectra."
        )
    good_bands = header.numbers("bbl")
    if good_bands is None or good_bands.all():
        return stored
    if good_bands.size != stored.numbers.shape[2]:
        raise InputError(f"It has {stored.numbers.shape[2]} bands but {good_bands.size} entries in `bbl`.")
    flags = np.where(good_bands == 0, Flag.NO_WHITE, 0).astype(FlagBits)
    return replace(stored, flags=np.tile(flags, (*stored.numbers.shape[:2], 1)))


def is_library(path: Path) -> bool:
    """Tell whether `path` is the header or the data of a spectral library."""
    return path.suffix.lower() == ".sli" or (path.suffix.lower() == ".hdr" and Header(path).is_library)


def read_library(path: Path) -> tuple[list[str], Cube]:
    """Return a spectral library's names, and its spectra as the rows of a one-column cube."""
    header, stored = _read_any(path)
    cube = replace(stored, numbers=stored.numbers.transpose(0, 2, 1)).to_cube(keep_type=False)
    names = [name.strip() for name in header.get("spectra names", "").split(",")]
    return names if len(names) == len(cube.values) else [str(n + 1) for n in range(len(cube.values))], cube


def _read_any(path: Path) -> tuple[Header, Stored]:
    if path.suffix.lower() == ".hdr":
        header, data = Header(path), _partner(path, "data file", f"{path.stem}.img")
    else:
        header, data = Header(_partner(path, "header", f"{path.stem}.hdr")), path
    scale = header.number("reflectance scale factor")
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"The header's `reflectance scale factor` must be above 0, and is {scale:g}.")
    attrs = {name: header[name] for name in _MAP_FIELDS if name in header}
    attrs |= plain_attrs(json.loads(unquote(header.get(_OUR_FIELD, "%7B%7D").replace("\n", ""))))
    no_data = header.number("data ignore value")
    return header, Stored(_numbers(header, data), _wavelengths(header), None, None, attrs, scale, no_data)


def partners(path: Path) -> list[Path]:
    """Return the files that may be a header's data, or a data file's header, the likeliest first."""
    if path.suffix.lower() == ".hdr":
        names = [path.stem + suffix for suffix in ("", *DATA_SUFFIXES)]
    else:
        names = [f"{path.name}.hdr", f"{path.stem}.hdr"]
    files = {file.name.lower(): file for file in path.parent.iterdir() if file.is_file()}
    return [
        path.with_name(name) if path.with_name(name).is_file() else files[name.lower()]
        for name in names
        if name.lower() in files
    ]


def _partner(path: Path, what: str, usual_name: str) -> Path:
    if found := partners(path):
        return found[0]
    raise InputError(f"Its {what} is missing: there is no {usual_name} beside it.")


def _numbers(header: Header, data: Path) -> Array:
    shape = [header.whole(name) for name in ("lines", "samples", "bands")]
    code, order = header.whole("data type"), header.whole("byte order", "0")
    interleave = header.get("interleave", "bsq" if shape[2] == 1 else "missing").lower()
    for name, value, allowed in (
        ("data type", code, DATA_TYPES),
        ("byte order", order, (0, 1)),
        ("interleave", interleave, INTERLEAVES),
        ("file compression", header.whole("file compression", "0"), (0,)),
    ):
        if value not in allowed:
            raise InputError(f"The header's `{name}` is {value}; it must be {', '.join(map(str, allowed))}.")
    dtype = np.dtype(DATA_TYPES[code]).newbyteorder(">" if order else "<")
    offset = header.whole("header offset", "0")
    expected, actual = offset + math.prod(shape) * dtype.itemsize, data.stat().st_size
    # Padding at the end is harmless, but a whole line or band too many means a wrong shape or type.
    if not expected <= actual < expected + max(1, (expected - offset) // max(shape[0], shape[2], 1)):
        raise InputError(
            f"The header asks for {expected} bytes, but {data.name} has {actual}. "
            + ("Copy the file again." if actual < expected else "Check the header's shape and data type.")
        )
    check_size(shape)
    axes = INTERLEAVES[interleave]
    flat = np.fromfile(data, dtype, math.prod(shape), offset=offset)
    return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())


def _wavelengths(header: Header) -> Array | None:
    listed = header.numbers("wavelength")
    unit = header.get("wavelength units", "").lower().removesuffix("s")
    if listed is None or unit == "index":
        return None
    if unit not in _NM_PER_UNIT:
        raise InputError(f"Its wavelengths are in {header['wavelength units']}; they must be in nm or um.")
    return listed * _NM_PER_UNIT[unit]


def files_written(path: Path) -> list[Path]:
    if path.with_suffix("").is_file():
        raise InputError(
            f"Cannot write {path}: readers would take the file {path.stem} for its data. Choose another name."
        )
    return [path, path.with_suffix(".img")]


def write(
    path: Path, cube: Cube, interleave: str = "bsq", data_type: str | None = None, byte_order: str = "little"
) -> None:
    """Write `path` and its .img. `data_type` is a NumPy name; by default the values keep theirs."""
    numbers, packing = _pack(cube.values, data_type)
    rows, cols, bands = numbers.shape
    fields: dict[str, Any] = {"samples": cols, "lines": rows, "bands": bands, "header offset": 0}
    fields["file type"] = "ENVI Standard"
    fields["data type"] = {name: code for code, name in DATA_TYPES.items()}[numbers.dtype.name]
    fields |= {"interleave": interleave, "byte order": int(byte_order == "big"), **packing}
    for name in _MAP_FIELDS:
        if name in cube.attrs:
            fields[name] = "{" + re.sub(r"[{}\s]+", " ", str(cube.attrs[name])) + "}"
    if cube.wavelengths_nm is not None:
        fields |= {"wavelength units": "Nanometers", "wavelength": _wrapped(cube.wavelengths_nm.tolist())}
    if not (good_bands := _good_bands(cube)).all():
        fields["bbl"] = _wrapped(good_bands.astype(int).tolist())
    # Percent-encoding keeps a user's braces and line breaks from becoming header fields.
    encoded = quote(json.dumps(plain_attrs(cube.attrs), separators=(",", ":")), safe=':"[]')
    fields[_OUR_FIELD] = "{" + "\n".join(re.findall(".{1,100}", encoded)) + "}"
    stored_type = numbers.dtype.newbyteorder(">" if byte_order == "big" else "<")
    # The data is renamed first, so a new header never points at missing data.
    with replacing_together(path.with_suffix(".img"), path) as (data, header):
        with data.open("wb") as file:
            for slab in _slabs(numbers, interleave):
                file.write(np.ascontiguousarray(slab, stored_type).data)
        header.write_text(
            "ENVI\n" + "".join(f"{name} = {value}\n" for name, value in fields.items()), "utf-8"
        )


def _good_bands(cube: Cube) -> Array:
    good = np.zeros(cube.values.shape[2], bool)
    for row, values in enumerate(cube.values):
        known = np.isfinite(values) if cube.flags is None else cube.flags[row] & FlagBits(Flag.NO_WHITE) == 0
        good |= known.any(axis=0)
        if good.all():
            break
    return good


def _slabs(numbers: Array, interleave: str) -> Iterator[Array]:
    """Yield the file's numbers in order, in parts that can be transposed within the processor's cache."""
    stored = numbers.transpose(INTERLEAVES[interleave])
    if interleave != "bsq" or stored.flags.c_contiguous:
        yield from stored
        return
    for start in range(0, len(stored), _BANDS_AT_ONCE):
        bands = stored[start : start + _BANDS_AT_ONCE]
        slab = np.empty(bands.shape, bands.dtype)
        for row in range(len(numbers)):
            slab[:, row] = bands[:, row]
        yield slab


def _wrapped(values: list[float]) -> str:
    # GDAL drops a header line of more than 10,000 characters without a word.
    lines = (", ".join(map(str, values[start : start + 8])) for start in range(0, len(values), 8))
    return "{\n " + ",\n ".join(lines) + "}"


def _pack(values: Array, data_type: str | None) -> tuple[Array, dict[str, int]]:
    """Return the numbers to store, and the header fields that turn them back into values."""
    dtype = np.dtype(data_type or (values.dtype if values.dtype.name in DATA_TYPES.values() else "float32"))
    one = full_scale(values.dtype)
    if dtype == values.dtype:
        return values, {}
    if dtype.kind == "f":
        return (values if one == 1 else values / one).astype(dtype), {}
    limits = np.iinfo(dtype)
    if values.dtype.kind != "f" and limits.min <= int(values.min()) and int(values.max()) <= limits.max:
        return values.astype(dtype), {"reflectance scale factor": one}
    values = values.astype(np.float64) / one
    scale = 200 if dtype.itemsize == 1 else 10_000  # both leave room for glints above 1
    # Readers hold the no-data value as a float, so it stays within a float's exact whole numbers.
    low, no_data = max(limits.min, -(2**53)), min(limits.max, 2**53)
    scaled = np.rint(values * scale)
    if ((scaled < low) | (scaled >= no_data)).any():
        raise InputError(
            f"The values run from {np.nanmin(values):.4g} to {np.nanmax(values):.4g}, but {dtype.name} holds "
            f"{low / scale:g} to {(no_data - 1) / scale:g}. Choose a signed or wider type, or float32."
        )
    numbers = np.nan_to_num(scaled, nan=no_data).astype(dtype)
    return numbers, {"reflectance scale factor": scale, "data ignore value": no_data}
