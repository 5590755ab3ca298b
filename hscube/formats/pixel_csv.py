"""Spectra as CSV: a row per pixel and a column per band."""

from pathlib import Path

import numpy as np

from hscube.atomic import replacing
from hscube.bands import pixel_flags
from hscube.cube import Cube, Flag, FlagBits
from hscube.errors import InputError

MAX_CSV_VALUES = 50_000_000  # about 450 MB of text


def write(path: Path, cube: Cube) -> None:
    """Write `row`, `col`, `flags` and the values. Unmeasured values are `NaN`, which R reads as missing."""
    if cube.values.size > MAX_CSV_VALUES:
        raise InputError(
            f"A CSV may hold {MAX_CSV_VALUES:,} values, not {cube.values.size:,}. Crop or bin the cube."
        )
    rows, cols, bands = cube.values.shape
    if cube.wavelengths_nm is None:
        names = [f"band_{band + 1}" for band in range(bands)]
    else:
        names = [f"nm_{nm:.7g}" for nm in cube.wavelengths_nm]
    # NO_WHITE describes bands, not pixels, and its values already show as NaN.
    flags = pixel_flags(cube) & FlagBits(~Flag.NO_WHITE)
    line = "%d,%d,%d" + ",%.7g" * bands + "\n"
    with replacing(path) as temporary, temporary.open("w", encoding="ascii", newline="") as file:
        file.write(",".join(["row", "col", "flags", *names]) + "\n")
        for row, col in np.ndindex(rows, cols):
            file.write(
                (line % (row, col, flags[row, col], *cube.values[row, col].tolist())).replace("nan", "NaN")
            )
