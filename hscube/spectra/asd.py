"""ASD's binary files, laid out as in "ASD File Format", versions 1 to 8.

`pyASDReader` is not used: importing it writes a log file into the working folder and takes over the root
logger, it reads every spectrum as doubles whatever the header says, and it hides a damaged file's errors.
"""

import re
import struct
from pathlib import Path

import numpy as np

from hscube.bands import nanometres
from hscube.cube import Array
from hscube.errors import InputError
from hscube.spectra.curve import Curve, ratio, tidy_spectrum

_HEADER_BYTES = 484
_MAX_BYTES = 2_000_000  # two spectra of the most channels that the header can count
_SIGNATURE = re.compile(rb"ASD|as[d2-9]")
# At byte 186: kind of data, time of the white, first wavelength, step, number format; then the channels.
_LAYOUT = struct.Struct("<186xBlffB4xH")
# Between the two spectra: whether a white was taken, two times, and the length of a description.
_WHITE_HEADER = struct.Struct("<hddH")
_NUMBER_FORMATS = {0: "<f4", 1: "<i4", 2: "<f8"}
_REFLECTANCE = 1


def is_asd(path: Path) -> bool:
    """Go by the content: older instruments number their files .000, .001 and so on."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    return bool(_SIGNATURE.match(start)) and b"\0" in start


def read_curves(path: Path) -> list[Curve]:
    """Return the reflectance, with the counts of the target and the white that it is the ratio of."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    try:
        kind, _, first_nm, step_nm, number_format, channels = _LAYOUT.unpack_from(data)
        if number_format not in _NUMBER_FORMATS or not step_nm > 0:
            raise InputError("Its ASD header is damaged.")
        target = np.frombuffer(data, _NUMBER_FORMATS[number_format], channels, _HEADER_BYTES)
        is_first_version = data.startswith(b"ASD")  # it holds one spectrum, as it was displayed
        white = None if is_first_version else _white_after(target, data)
    except InputError:
        raise
    except (struct.error, ValueError) as error:
        raise InputError(f"It is an ASD file that ends early, after {len(data):,} bytes.") from error
    nm = nanometres(first_nm + step_nm * np.arange(channels))
    if is_first_version and kind == _REFLECTANCE:
        return [Curve("reflectance", 1, tidy_spectrum(nm, target), "reflectance")]
    if white is None:
        return [Curve("target", 1, tidy_spectrum(nm, target), "light")]
    return [
        Curve("reflectance", 1, tidy_spectrum(nm, ratio(target, white)), "reflectance"),
        Curve("target", 2, tidy_spectrum(nm, target), "light", is_auxiliary=True),
        Curve("reference", 3, tidy_spectrum(nm, white), "light", is_auxiliary=True),
    ]


def _white_after(target: Array, data: bytes) -> Array | None:
    offset = _HEADER_BYTES + target.nbytes
    was_taken, _, _, description_bytes = _WHITE_HEADER.unpack_from(data, offset)
    if not was_taken:
        return None
    return np.frombuffer(data, target.dtype, len(target), offset + _WHITE_HEADER.size + description_bytes)
