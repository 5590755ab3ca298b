"""The one way in and out for cube files."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from hscube.atomic import refuse_existing
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats.envi import DATA_SUFFIXES

# Modules are imported on use, so that reading one format does not load every format's library.
_READ_AND_WRITTEN = {".h5": "hdf5", ".hdf5": "hdf5", ".hdr": "envi", ".npz": "npz", ".mat": "matlab"}
_READ_AND_WRITTEN |= {".tif": "tiff", ".tiff": "tiff"}
READERS = _READ_AND_WRITTEN | dict.fromkeys(DATA_SUFFIXES, "envi")
WRITERS = _READ_AND_WRITTEN | {".csv": "pixel_csv", ".png": "png"}
SCAN_CUBES = ("restored.h5", "reflectance.h5")


def cube_file(path: Path) -> Path:
    """Return the file that `path` stands for: itself, or a scan folder's best cube."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return path
    for name in SCAN_CUBES:
        if (path / name).exists():
            return path / name
    raise InputError(
        f"{path} holds no {' or '.join(SCAN_CUBES)}. If it is a scan, run `hsscan process` on it."
    )


def read_cube(
    path: Path | str,
    wavelengths_nm: Array | None = None,
    *,
    scale: float | None = None,
    keep_type: bool = False,
) -> Cube:
    """Read a cube file or a scan folder, as float32 with increasing wavelengths.

    Unsigned integers are divided by their full scale unless the file gives a scale of its own.
    `wavelengths_nm` and `scale`, the stored number that means 1, replace the file's.
    With `keep_type`, unscaled numbers stay exactly as stored.
    """
    file = cube_file(Path(path))
    if file.suffix.lower() not in READERS:
        raise InputError(f"{file} is not a cube: the extension must be {', '.join(_READ_AND_WRITTEN)}.")
    if scale is not None and not 0 < scale < float("inf"):
        raise InputError(f"The scale must be a number above 0, not {scale}.")
    reader = import_module(f"hscube.formats.{READERS[file.suffix.lower()]}")
    try:
        stored = reader.read(file)
        if wavelengths_nm is not None:
            stored = replace(stored, wavelengths_nm=wavelengths_nm)
        if scale:
            stored = replace(
                stored, scale=scale, noise=None if stored.noise is None else stored.noise / scale
            )
        cube: Cube = stored.to_cube(keep_type)
    except InputError as error:
        raise InputError(f"Cannot read {file}. {error}") from error
    except Exception as error:  # each library has its own dozen ways of saying that a file is damaged
        raise InputError(
            f"Cannot read {file}: it is damaged or not a {file.suffix} file ({error})."
        ) from error
    return cube


def write_cube(path: Path | str, cube: Cube, overwrite: bool = False, **layout: Any) -> None:
    """Write a cube atomically. `layout` goes to the format: see `hscube.formats.envi.write`."""
    path = Path(path)
    check_target(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    import_module(f"hscube.formats.{WRITERS[path.suffix.lower()]}").write(path, cube, **layout)


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse, before any work, a path that `write_cube` would refuse."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write {path}: the extension must be {', '.join(WRITERS)}.")
    for file in files_written(path):
        refuse_existing(file, overwrite)


def files_written(path: Path) -> list[Path]:
    """Return the files that make up a cube written to `path`."""
    return [path, path.with_suffix(".img")] if path.suffix.lower() == ".hdr" else [path]
