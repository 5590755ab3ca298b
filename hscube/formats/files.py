"""The one way in and out for cube files."""

from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from hscube.atomic import refuse_existing
from hscube.cube import Array, Cube
from hscube.errors import InputError
from hscube.formats import envi, envi_header, envi_writer
from hscube.formats.stored_numbers import Wanted

# Modules are imported on use, so that reading one format does not load every format's library.
_READ_AND_WRITTEN = {".h5": "hdf5", ".hdf5": "hdf5", ".hdr": "envi", ".npz": "npz", ".mat": "matlab"}
_READ_AND_WRITTEN |= {".tif": "tiff", ".tiff": "tiff"}
READERS = _READ_AND_WRITTEN | {".nc": "hdf5", ".nc4": "hdf5", ".he5": "hdf5"}
WRITERS = _READ_AND_WRITTEN | {".hdr": "envi_writer", ".csv": "pixel_csv", ".png": "png"}


class CubeFile(NamedTuple):
    """A cube's file, and the attributes that its folder adds to the file's own."""

    path: Path
    attrs: dict[str, Any]


def find_cube_file(path: Path) -> CubeFile:
    """Return the file that `path` stands for: itself, or the cube that a folder's owner chooses.

    This package knows no folder's layout. The entry point `hscube.folders` names the function that does.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return CubeFile(path, {})
    for owner in entry_points(group="hscube.folders"):
        return CubeFile(*owner.load()(path))
    raise InputError(f"{path} is a folder. Give the name of a cube's file.")


def cube_files_in(folder: Path) -> list[Path]:
    """Return the folder's cube files, with each ENVI cube named once, by its header."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in READERS)


def is_cube_file(path: Path) -> bool:
    """Tell a cube's file from one of point spectra, or of anything else."""
    return _reader_of(path) is not None and not envi.is_library(path)


def _reader_of(file: Path) -> str | None:
    return READERS.get(file.suffix.lower()) or ("envi" if envi_header.is_data(file) else None)


def read_cube(
    path: Path | str,
    wavelengths_nm: Array | None = None,
    *,
    scale: float | None = None,
    variable: str | None = None,
    keep_type: bool = False,
    with_noise: bool = True,
) -> Cube:
    """Read a cube file or a scan folder, as float32 with increasing wavelengths.

    `wavelengths_nm` and `scale`, the stored number that means 1, replace the file's: see `hscube.scale`.
    `variable` names the cube in a file that holds several arrays.
    With `keep_type`, unscaled numbers stay exactly as stored. Leaving out the noise halves the memory.
    """
    file, attrs = find_cube_file(Path(path))
    if not (reader := _reader_of(file)):
        raise InputError(
            f"{file} is not a cube: it needs the extension {', '.join(READERS)}, or an ENVI header beside it."
        )
    if scale is not None and not 0 < scale < float("inf"):
        raise InputError(f"The scale must be a number above 0, not {scale}.")
    if variable is not None and reader in ("envi", "tiff"):
        raise InputError(f"{file} holds one image, so there is no variable to choose.")
    read = import_module(f"hscube.formats.{reader}").read
    try:
        stored = read(file, Wanted(wavelengths_nm, variable, with_noise))
        if wavelengths_nm is not None:
            stored = replace(stored, wavelengths_nm=wavelengths_nm)
        cube: Cube = (stored.with_scale(scale) if scale else stored).to_cube(keep_type)
    except MemoryError as error:
        raise InputError(
            f"Cannot read {file}: there is not enough memory for it. Close other programs, or crop or bin it "
            "in the program that made it."
        ) from error
    except InputError as error:
        raise InputError(f"Cannot read {file}. {error}") from error
    except Exception as error:  # each library has its own dozen ways of saying that a file is damaged
        raise InputError(
            f"Cannot read {file}: it is damaged or not a {file.suffix} file ({error})."
        ) from error
    return cube.with_attrs(attrs)


def write_cube(path: Path | str, cube: Cube, overwrite: bool = False, **layout: Any) -> None:
    """Write a cube atomically. `layout` goes to the format: see `hscube.formats.envi_writer.write`."""
    path = Path(path)
    for file in files_written(path):
        refuse_existing(file, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    import_module(f"hscube.formats.{WRITERS[path.suffix.lower()]}").write(path, cube, **layout)


def files_written(path: Path) -> list[Path]:
    """Return the files that make up a cube written to `path`, or refuse a name that it cannot have."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write {path}: the extension must be {', '.join(WRITERS)}.")
    return envi_writer.files_written(path) if path.suffix.lower() == ".hdr" else [path]


def files_read(path: Path) -> list[Path]:
    """Return the files that reading `path` depends on: itself, and for ENVI the other half of its pair."""
    if not path.is_file() or _reader_of(path) != "envi":
        return [path]
    partner = envi_header.data_of(path) if path.suffix.lower() == ".hdr" else envi_header.header_of(path)
    return [path, partner] if partner else [path]
