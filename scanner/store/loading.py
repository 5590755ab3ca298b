"""Load the cube that a path stands for, with what must be said beside any number taken from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache, cached

from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import read_cube
from hscube.formats.files import CubeFile, cube_files_in
from scanner.models import Labels, Source, Verdict
from scanner.store.folder import ScanFolder, file_signature, find_scans

_CACHE_BYTES = 600_000_000  # six cubes of 45 x 90 pixels


@dataclass(frozen=True)
class LoadedCube:
    """`name` is the scan's id or the file's name; the user's own name for the scan is in `labels`."""

    name: str
    cube: Cube
    problem: str = ""  # something is wrong with the scan, but not with these values

    @property
    def labels(self) -> Labels:
        return Labels.from_attrs(self.cube.attrs)

    @property
    def verdict(self) -> Verdict | None:
        return Verdict.from_attrs(self.cube.attrs)

    @property
    def source(self) -> Source:
        return "restored" if self.cube.is_restored else "measured"


class CubeLocation(NamedTuple):
    file: Path
    scan: ScanFolder | None  # the scan whose own cube the file is

    def label_attrs(self) -> tuple[dict[str, str | float], str]:
        """Return the scan's id and labels as attributes, and the problem if its labels cannot be read."""
        if not self.scan:
            return {}, ""
        try:
            return self.scan.labels().as_attrs(self.scan.name), ""
        except InputError as error:
            return Labels().as_attrs(self.scan.name), f"The labels are left out. {error}"

    def loaded(self, cube: Cube) -> LoadedCube:
        """Join the file's cube, or one computed from the same scan, to the scan's labels."""
        attrs, problem = self.label_attrs()
        return LoadedCube(self.scan.name if self.scan else self.file.name, cube.with_attrs(attrs), problem)


def locate_cube(path: Path, source: Source = "best") -> CubeLocation:
    """Find the cube meant by a scan's folder or by any file. A scan's outdated cube is refused either way."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        return CubeLocation(ScanFolder(path).cube_file(source), ScanFolder(path))
    if source != "best":
        raise InputError(f"{path} is not a scan folder, so there is no {source} cube to choose.")
    if (scan := ScanFolder.owning(path)) and (own := scan.source_of(path.resolve())):
        return CubeLocation(scan.cube_file(own), scan)
    return CubeLocation(path, None)


def cube_of_folder(path: Path) -> CubeFile:
    """Tell `hscube.formats.read_cube` which cube a folder stands for. pyproject.toml registers this."""
    location = locate_cube(path)
    return CubeFile(location.file, location.label_attrs()[0])


def load_cube(path: Path, source: Source = "best") -> LoadedCube:
    location = locate_cube(path, source)
    return location.loaded(read_cube(location.file))


def cached_cube(folder: ScanFolder, source: Source) -> Cube:
    """Return a scan's cube for the page, which looks at it again and again. It must not be changed."""
    file = folder.cube_file(source)
    return _unpacked(file, file_signature(file))


def _cache_weight(cube: Cube) -> int:
    """However large they are, two cubes fit: the page shows the measured and the restored one together."""
    layers = (cube.values, cube.noise, cube.flags)
    return min(sum(layer.nbytes for layer in layers if layer is not None), _CACHE_BYTES // 2)


@cached(LRUCache(_CACHE_BYTES, _cache_weight))
def _unpacked(file: Path, signature: object) -> Cube:
    return read_cube(file)


def find_cubes(folder: Path) -> list[Path]:
    """Return a folder's processed scans and its cube files, or the folder itself if it is a scan."""
    scans = find_scans(folder)
    if scans == [ScanFolder(folder)]:
        return [folder]
    if found := sorted([*(scan.path for scan in scans if scan.results().cubes), *cube_files_in(folder)]):
        return found
    raise InputError(f"{folder} holds no cube file and no processed scan.")
