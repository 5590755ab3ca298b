"""Find what the train commands learn from, and read it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hscube.bands import crop_bands
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import cube_files_in, read_cube
from restore.paper.dataset import simulated_pairs
from restore.training.canopy_scenes import CanopySource, read_photograph, turned
from restore.training.pairs import MOST_VALUES, Pair, cleaned
from scanner.processing import measure
from scanner.store import find_cubes, find_scans


def cube_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files, with each folder replaced by the cubes in it."""
    return [file for path in paths for file in (find_cubes(path) if path.is_dir() else [path])]


def scan_pairs(paths: Sequence[Path], group_by: str, short_ms: float | None = None) -> Iterator[Pair]:
    """Pair each interleaved scan's shortest exposure, or `short_ms`, with its longest."""
    for path in paths:
        scans = {folder: folder.raw() for folder in find_scans(path) if folder.has_raw}
        usable = {
            folder: raw
            for folder, raw in scans.items()
            if raw.done.any()
            and (short_ms or min(raw.header.exposures_ms)) in sorted(raw.header.exposures_ms)[:-1]
        }
        if not usable:
            wanted = f"{short_ms:g} ms and a longer one" if short_ms else "a short and a long one"
            raise InputError(
                f"{path} holds no scan with two exposures, {wanted}. Scan with --exposures 10,50,200."
            )
        for folder, raw in usable.items():
            exposures_ms = raw.header.exposures_ms
            groups = {
                "day": raw.header.started_utc[:10],
                "site": folder.labels().site,
                "scan": folder.name,
            }
            if not groups[group_by]:
                raise InputError(f"{folder.path} has no site. Label it, or use --group-by day.")
            cubes = (
                measure(folder, each).cube for each in (short_ms or min(exposures_ms), max(exposures_ms))
            )
            yield Pair(str(folder.path), groups[group_by], *cubes)


def file_pairs(files: Iterable[tuple[Path, Path]], group_by: str) -> Iterator[Pair]:
    """Cubes carry no day or site, so the folder that the short one lies in stands for it."""
    for short, long in files:
        group = short.stem if group_by == "scan" else short.resolve().parent.name
        yield Pair(str(short), group, read_cube(short), read_cube(long))


def gathered(pairs: Iterable[Pair]) -> list[Pair]:
    """Clean the pairs, and refuse more than fit in memory."""
    kept: list[Pair] = []
    for pair in pairs:
        if pair.short.values.size + sum(each.short.values.size for each in kept) > MOST_VALUES:
            raise InputError(
                f"{pair.name} takes the data past the limit of {MOST_VALUES:,} values. Give fewer scans."
            )
        kept.append(cleaned(pair))
    return kept


def paper_pairs(
    paths: Sequence[Path], range_nm: tuple[float, float], crops: int, seed: int
) -> Iterator[Pair]:
    """Yield scans' own pairs, and simulated exposures of clean cubes, within `range_nm`."""
    rng = np.random.default_rng(seed)
    for path in paths:
        if any(folder.has_raw for folder in find_scans(path)):
            for pair in scan_pairs([path], "scan"):
                yield replace(
                    pair, short=crop_bands(pair.short, *range_nm), long=crop_bands(pair.long, *range_nm)
                )
        else:
            for file in cube_files([path]):
                yield from simulated_pairs(file.stem, read_cube(file), range_nm, crops, rng)


def _array_in(path: Path, name: str) -> Array:
    try:
        with np.load(path) as file:
            return np.asarray(file[name], np.float32)
    except Exception as error:  # numpy and zipfile have many ways of saying that a file is not theirs
        raise InputError(f"{path} is not an .npz file with `{name}` in it ({error}).") from error


def canopy_sources(folder: Path, library: Path, hold_out: Sequence[str]) -> tuple[CanopySource, CanopySource]:
    """Return the scenes that the solver learns from, and those of the held-out photographs."""
    files = sorted(folder.glob("*.jpg"))
    if not set(hold_out) < {file.stem for file in files}:
        raise InputError(f"--hold-out must name some, but not all, of the .jpg photographs in {folder}.")
    spectra, spectra_nm = read_library(library), _array_in(library, "wavelengths_nm")
    if spectra_nm.shape != spectra.shape[1:] or not (np.diff(spectra_nm) > 0).all():
        raise InputError(f"The `wavelengths_nm` in {library} must increase, with one for each band.")
    cubes = [read_cube(file) for file in cube_files_in(folder)]
    learnt, held_out = (
        [read_photograph(file) for file in files if (file.stem in hold_out) == held] for held in (False, True)
    )
    source = CanopySource.of(
        [each for photograph in learnt for each in turned(photograph)], cubes, spectra, spectra_nm
    )
    return source, replace(source, photographs=held_out)


def read_library(path: Path) -> Array:
    """Return (spectrum, band) from the `reflectance` of an .npz file."""
    spectra = _array_in(path, "reflectance")
    if spectra.ndim != 2 or min(spectra.shape) < 2 or not np.isfinite(spectra).all():
        raise InputError(f"{path} must hold at least two spectra (spectrum, band), without gaps.")
    return spectra
