"""What a file holds, for `hsscan info`."""

from pathlib import Path
from typing import Any

import numpy as np

from hscube.bands import all_flags
from hscube.cube import Array, Flag
from hscube.formats import envi, read_cube
from hscube.formats.files import READERS, find_cube_file
from hscube.formats.stored_numbers import full_scale
from hscube.spectra import read_spectra


def holds_spectra(path: Path) -> bool:
    """Tell a file of single spectra from a cube or a scan folder."""
    file = find_cube_file(path).path
    return file.suffix.lower() not in READERS or envi.is_library(file)


def describe(path: Path) -> dict[str, Any]:
    """Return the facts about a cube, a scan folder or a file of spectra, ready for JSON."""
    if holds_spectra(path):
        spectra = {
            name: {"bands": len(values), "wavelengths_nm": _ends(nm), "values": _ends(values)}
            for name, (nm, values) in read_spectra(path).items()
        }
        return {"file": str(path), "spectra": spectra}
    cube = read_cube(path, keep_type=True)
    rows, cols, bands = cube.values.shape
    flags = all_flags(cube) | (0 if cube.flags is None else cube.flags)
    counts = {flag: np.count_nonzero(flags & flag) for flag in Flag}
    return {
        "file": str(find_cube_file(path).path),
        "rows": rows,
        "cols": cols,
        "bands": bands,
        "wavelengths_nm": None if cube.wavelengths_nm is None else _ends(cube.wavelengths_nm),
        "type": cube.values.dtype.name,
        "full_scale": full_scale(cube.values.dtype),
        "values": _ends(cube.values),
        "has_noise": cube.noise is not None,
        "flagged_share": {str(flag.name).lower(): n / cube.values.size for flag, n in counts.items() if n},
        "attributes": cube.attrs,
    }


def _ends(values: Array) -> list[float] | None:
    known = values[np.isfinite(values)]
    return [float(f"{end:.7g}") for end in (known.min(), known.max())] if known.size else None
