"""What a cube or a file of spectra holds, for `hsscan info`. The facts are ready for JSON."""

from pathlib import Path
from typing import Any

import numpy as np

from hscube.bands import all_flags
from hscube.cube import Array, Cube, Flag
from hscube.no_data import blank_markers
from hscube.scale import full_scale
from hscube.spectra.files import OnUnusable, read_curves, read_each


def describe_spectra(path: Path, on_unusable: OnUnusable = None) -> dict[str, Any]:
    """Describe a file's spectra, or what each file of a folder has measured."""
    spectra = {}
    for file, curves in read_each(path, read_curves, on_unusable).items():
        for curve in curves:
            nm, values = curve.spectrum
            facts = {
                "number": curve.number,
                "bands": len(nm),
                "wavelengths_nm": _ends(nm),
                "values": _ends(values),
            }
            if file == path:
                spectra[curve.name] = facts
            elif not curve.is_auxiliary:
                spectra[f"{file.name}: {curve.name}"] = facts
    return {"file": str(path), "spectra": spectra}


def describe_cube(cube: Cube) -> dict[str, Any]:
    """Describe a cube that was read with `keep_type`."""
    rows, cols, bands = cube.values.shape
    counts, ends = dict.fromkeys(Flag, 0), []
    for row in range(rows):  # a row at a time needs little memory
        values = cube.values[row : row + 1].astype(np.result_type(cube.values.dtype, np.float32))
        blank_markers(values)
        own = None if cube.flags is None else cube.flags[row : row + 1]
        flags = all_flags(Cube(values, None, flags=own)) | (0 if own is None else own)
        for flag in Flag(int(np.bitwise_or.reduce(flags, axis=None))):
            counts[flag] += int(np.count_nonzero(flags & flag))
        ends += [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    return {
        "rows": rows,
        "cols": cols,
        "bands": bands,
        "wavelengths_nm": None if cube.wavelengths_nm is None else _ends(cube.wavelengths_nm),
        "type": cube.values.dtype.name,
        "full_scale": full_scale(cube.values.dtype),
        "values": _ends(np.array(ends)),
        "has_noise": cube.noise is not None,
        "flagged_share": {str(flag.name).lower(): n / cube.values.size for flag, n in counts.items() if n},
        "attributes": cube.attrs,
    }


def _ends(values: Array) -> list[float] | None:
    known = values[np.isfinite(values)]
    return [float(f"{end:.7g}") for end in (known.min(), known.max())] if known.size else None
