"""What a path on the command line stands for: a scan, another program's cube, or point spectra."""

from dataclasses import dataclass, replace
from pathlib import Path

from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import is_cube_file, read_cube
from hscube.raw_counts import References, specim_capture
from hscube.spectra.files import spectrum_files_in
from scanner.analysis.indices import require_reflectance
from scanner.models import Source
from scanner.store import LoadedCube, find_scans, locate_cube


@dataclass(frozen=True)
class Reading:
    """What the user says about a cube's file, where the file does not. See `read_cube`."""

    wavelengths_nm: Array | None = None
    scale: float | None = None
    variable: str | None = None


def camera_capture(path: Path) -> tuple[Path, References] | None:
    """Return the raw cube and the references, if this is the folder of another camera's recording."""
    return specim_capture(path) if path.is_dir() and not find_scans(path) else None


def holds_spectra(path: Path) -> bool:
    """Tell a file or a folder of point spectra from a cube, a scan or a folder of scans."""
    if path.is_dir():
        return not find_scans(path) and not specim_capture(path) and bool(spectrum_files_in(path))
    return path.exists() and not is_cube_file(path)


def open_cube(
    path: Path, source: Source, reading: Reading, keep_type: bool = False, with_noise: bool = True
) -> LoadedCube:
    if camera_capture(path):
        raise InputError(f"{path} holds a camera's raw counts. Make reflectance of it with `hsscan convert`.")
    location = locate_cube(path, source)
    cube = read_cube(
        location.file,
        reading.wavelengths_nm,
        scale=reading.scale,
        variable=reading.variable,
        keep_type=keep_type,
        with_noise=with_noise,
    )
    return location.loaded(cube)


def open_among_others(path: Path, source: Source, reading: Reading) -> LoadedCube:
    """Open one of a command's several cubes. A scan needs no help, and reflectance no scale."""
    if path.is_dir():
        return open_cube(path, source, Reading())
    loaded = open_cube(path, source, replace(reading, scale=None))
    if reading.scale is not None:
        try:
            require_reflectance(loaded.cube)
        except InputError:
            del loaded  # or two copies would be in memory at once
            return open_cube(path, source, reading)
    return loaded
