"""A finished scan, loaded with what must be said beside any number taken from it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import cube_file, read_cube
from scanner.processing.verdict import Verdict, stored_verdict
from scanner.request import Labels
from scanner.store.folder import REFLECTANCE, RESTORED, holds_scan, read_labels

Source = Literal["best", "measured", "restored"]
_FILES = {"measured": REFLECTANCE, "restored": RESTORED}


@dataclass(frozen=True)
class Result:
    """`name` is the folder's or the file's; the user's own name for the scan is in `labels`."""

    name: str
    cube: Cube
    labels: Labels
    verdict: Verdict | None

    @property
    def source(self) -> str:
        return "restored" if self.cube.is_restored else "measured"

    @property
    def model(self) -> str:
        return str(self.cube.attrs.get("method", ""))


def source_file(path: Path, source: Source = "best") -> Path:
    """Return the cube file meant by a path: a scan folder's restored or measured cube, or the file itself."""
    if source == "best":
        return cube_file(path)
    if not path.is_dir():
        raise InputError(f"{path} is not a scan folder, so there is no {source} cube to choose.")
    if not (path / _FILES[source]).exists():
        raise InputError(f"{path} has no {source} cube. Run `hsscan process` on it.")
    return path / _FILES[source]


def load_result(path: Path, source: Source = "best") -> Result:
    """Load a scan folder or any cube file."""
    file = source_file(path, source).resolve()
    cube = read_cube(file)
    in_scan = file.name in _FILES.values()
    labels = read_labels(file.parent) if in_scan else Labels()
    return Result(file.parent.name if in_scan else file.name, cube, labels, stored_verdict(cube.attrs))


def scans_under(path: Path) -> list[Path]:
    """Return a scan or a cube file itself, or the scans in a folder of scans or a daemon's data folder."""
    if not path.is_dir() or holds_scan(path):
        return [path]
    scans = sorted(folder for folder in (*path.glob("*/"), *path.glob("scans/*/")) if holds_scan(folder))
    if not scans:
        raise InputError(f"There is no scan in {path}.")
    return scans


def file_stem(result: Result) -> str:
    """Return a name for a download, in which nothing can be taken for a path, an option or markup."""
    words = re.findall(r"[A-Za-z0-9]+", f"{result.labels.name[:60]} {result.name[:60]}")
    return "-".join(words) or "scan"
