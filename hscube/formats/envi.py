"""Read ENVI: a text header beside a flat binary file."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from hscube.formats.envi_attributes import attrs_of
from hscube.formats.envi_header import INTERLEAVES, Header, data_of, header_of
from hscube.formats.stored_numbers import Stored, Wanted, check_size


def read(path: Path, wanted: Wanted) -> Stored:
    """Read an image, given its header or its data file."""
    header, data = _pair(path)
    if header.is_library:
        raise InputError(
            f"It is an ENVI spectral library of {header['lines']} spectra, not an image. "
            "`hsscan info`, `compare` and `table` read it as spectra."
        )
    if header.describes_tiff:
        from hscube.formats import tiff  # loads tifffile

        return tiff.read(data, wanted)
    return described_by(header, Stored(_numbers(header, data)), wanted)


def described_by(header: Header, stored: Stored, wanted: Wanted) -> Stored:
    """Add what a header says of an image's numbers."""
    stored = replace(_scaled(header, stored), attrs=attrs_of(header) | stored.attrs)
    if wanted.wavelengths_nm is None and stored.wavelengths_nm is None:
        stored = replace(stored, wavelengths_nm=header.wavelengths_nm())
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
    header, data = _pair(path)
    stored = _scaled(header, Stored(_numbers(header, data).transpose(0, 2, 1), header.wavelengths_nm()))
    # Whole numbers with no scale stay as they are, so that they are not taken for reflectance.
    cube = (stored.with_scale(1) if stored.scale is None else stored).to_cube(keep_type=False)
    names = [name.strip() for name in header.get("spectra names", "").split(",")]
    return names if len(names) == len(cube.values) else [str(n + 1) for n in range(len(cube.values))], cube


def _pair(path: Path) -> tuple[Header, Path]:
    if path.suffix.lower() != ".hdr":
        if header_file := header_of(path):
            return Header(header_file), path
        raise InputError(f"Its header is missing: there is no {path.stem}.hdr beside it.")
    header = Header(path)
    if data := data_of(path, header):
        return header, data
    raise InputError(
        f"Its data file is missing: there is no {path.stem}.img beside it, and no other file of that name "
        f"with {header.data_bytes.start:,} bytes."
    )


def _scaled(header: Header, stored: Stored) -> Stored:
    if (no_data := header.number("data ignore value")) is not None:
        stored = replace(stored, no_data=[*stored.no_data, no_data])
    if stored.scale is not None:  # a TIFF's own
        return stored
    # These lead from the numbers straight to reflectance, while the plain gains lead to radiance.
    gains, offsets = (header.numbers(f"data reflectance {name} values") for name in ("gain", "offset"))
    if (reflectance := stored.with_gains(gains, offsets)).scale is not None:
        return reflectance
    scale = header.number("reflectance scale factor")
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"The header's `reflectance scale factor` must be above 0, and is {scale:g}.")
    gains, offsets = (header.numbers(f"data {name} values") for name in ("gain", "offset"))
    return replace(stored, scale=scale).with_gains(gains, offsets)


def _numbers(header: Header, data: Path) -> Array:
    shape, dtype = header.shape, header.dtype
    interleave = header.get("interleave", "bsq" if shape[2] == 1 else "missing").lower()
    axes = INTERLEAVES[header.one_of("interleave", interleave, list(INTERLEAVES))]
    header.one_of("file compression", header.whole("file compression", "0"), [0])
    for name in ("major frame offsets", "minor frame offsets"):
        if np.any(header.numbers(name)):
            raise InputError(f"The header has `{name}`, and bytes between the lines are not read.")
    sizes, actual = header.data_bytes, data.stat().st_size
    if actual not in sizes:
        raise InputError(
            f"The header asks for {sizes.start} bytes, but {data.name} has {actual}. "
            + ("Copy the file again." if actual < sizes.start else "Check the header's shape and data type.")
        )
    check_size(shape, dtype)
    flat = np.fromfile(data, dtype, math.prod(shape), offset=header.whole("header offset", "0"))
    return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())
