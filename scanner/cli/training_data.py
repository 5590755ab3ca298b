"""Find what the train commands learn from, and read it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hscube.bands import crop_bands
from hscube.cube import Array
from hscube.errors import InputError
from hscube.formats import read_cube
from restore.paper.dataset import simulated_pairs
from restore.training.pairs import MOST_VALUES, Pair, cleaned
from scanner.processing import measure_cube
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
                measure_cube(folder, each) for each in (short_ms or min(exposures_ms), max(exposures_ms))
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


def read_library(path: Path) -> Array:
    """Return (spectrum, band) from the `reflectance` of an .npz file."""
    try:
        with np.load(path) as file:
            spectra = np.asarray(file["reflectance"], np.float32)
    except Exception as error:  # numpy and zipfile have many ways of saying that a file is not theirs
        raise InputError(f"{path} is not an .npz file with `reflectance` in it ({error}).") from error
    if spectra.ndim != 2 or min(spectra.shape) < 2 or not np.isfinite(spectra).all():
        raise InputError(f"{path} must hold at least two spectra (spectrum, band), without gaps.")
    return spectra
