"""The one way in for files and folders of point spectra."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hscube.errors import InputError
from hscube.formats import envi, is_cube_file
from hscube.spectra import asd, instruments
from hscube.spectra.curve import Curve, Spectrum, tidy_spectrum
from hscube.tables.rows import MAX_TABLE_BYTES
from hscube.text import read_text

_SUFFIXES = re.compile(r"\.(asd|sig|sed|jdx|dx|jcm|csv|tsv|txt|dat|sli|\d{3})", re.IGNORECASE)
_MOST_NAMED = 8

# It is told of each file in a folder that cannot be used. With none, such a file is an error.
OnUnusable = Callable[[InputError], object] | None


def read_reflectances(path: Path | str, on_unusable: OnUnusable = None) -> dict[str, Spectrum]:
    """Read the reflectance spectra of a file or a folder, as fractions, by name. Counts are refused.

    A wavelength without a value is NaN, so spectra from one table or instrument have the same wavelengths.
    A file's only spectrum has the file's name. One of several has its own, in a folder after the file's.
    """

    def of_file(file: Path) -> dict[str, Spectrum]:
        curves = [curve for curve in read_curves(file) if not curve.is_auxiliary]
        try:
            return {curve.name: curve.reflectance() for curve in curves}
        except InputError as error:
            raise InputError(f"{file}: {error}") from error

    spectra: dict[str, Spectrum] = {}
    for file, found in read_each(Path(path), of_file, on_unusable).items():
        prefix = "" if file == Path(path) else f"{file.name}: "
        spectra |= {file.name if len(found) == 1 else prefix + name: each for name, each in found.items()}
    return spectra


def read_spectra(path: Path | str) -> dict[str, Spectrum]:
    """Read every spectrum in a file, by name, whatever it measures. Rows without a value are left out."""
    return {curve.name: curve.spectrum for curve in read_curves(Path(path))}


def read_spectrum(path: Path | str, column: str | None = None) -> Spectrum:
    """Read one spectrum. `column`, a name or a number as `hsscan info` shows them, chooses among several."""
    return chosen_curve(read_curves(Path(path)), column, Path(path)).spectrum


def chosen_curve(curves: list[Curve], column: str | None, path: Path) -> Curve:
    if column is None:
        likely = [curve for curve in curves if not curve.is_auxiliary]
    else:
        likely = [curve for curve in curves if curve.name.casefold() == column.casefold()]
        likely = [curve for curve in likely if curve.name == column] or likely
        likely = likely or [curve for curve in curves if str(curve.number) == column]
    if len(likely) == 1:
        return likely[0]
    listed = ", ".join(f"{curve.number} ({curve.name})" for curve in curves[:_MOST_NAMED])
    more = f" and {len(curves) - _MOST_NAMED:,} more" if curves[_MOST_NAMED:] else ""
    lacking = "" if column is None else f"has no `{column}`. It "
    raise InputError(f"{path} {lacking}holds the spectra {listed}{more}. Keep or choose one.")


def read_each[T](path: Path, read: Callable[[Path], T], on_unusable: OnUnusable = None) -> dict[Path, T]:
    """Apply `read` to a file, or to each of a folder's files of spectra."""
    if not path.is_dir():
        return {path: read(path)}
    found = {}
    for file in spectrum_files_in(path):
        try:
            found[file] = read(file)
        except InputError as error:
            if on_unusable is None:
                raise
            on_unusable(error)
    if not found:
        raise InputError(f"{path} holds no usable file of spectra.")
    return found


def spectrum_files_in(folder: Path) -> list[Path]:
    """Return the files directly in a folder whose extension is that of spectra."""
    named = (file for file in folder.glob("[!.]*") if _SUFFIXES.fullmatch(file.suffix) and file.is_file())
    return sorted(file for file in named if not is_cube_file(file))


def is_spectrum_file(path: Path) -> bool:
    try:
        return bool(read_curves(path))
    except InputError:
        return False


def read_curves(path: Path, keep_empty: bool = False) -> list[Curve]:
    """Return a file's spectra with distinct names. The format is told by the content."""
    try:
        curves = [curve for curve in _curves_of(path) if keep_empty or len(curve.spectrum.values)]
        if all(curve.is_auxiliary or len(curve.spectrum.values) < 2 for curve in curves):
            raise InputError("It has fewer than two values.")
    except InputError as error:
        raise InputError(f"Cannot read {path} as a spectrum. {error}") from error
    counts = Counter(curve.name for curve in curves)
    return [
        curve if counts[curve.name] == 1 else replace(curve, name=f"{curve.name} {curve.number}")
        for curve in curves
    ]


def _curves_of(path: Path) -> list[Curve]:
    if not path.is_file():
        raise InputError("It is a folder." if path.is_dir() else "There is no such file.")
    if envi.is_library(path):
        names, library = envi.read_library(path)
        return [
            Curve(name, number, tidy_spectrum(library.bands_nm, values))
            for number, (name, values) in enumerate(zip(names, library.values[:, 0], strict=True), 1)
        ]
    if is_cube_file(path):
        raise InputError("It is a cube.")
    if asd.is_asd(path):
        return asd.read_curves(path)
    text = read_text(path, MAX_TABLE_BYTES)
    if re.match(r"\s*##TITLE", text, re.IGNORECASE):
        from hscube.spectra import jcamp_dx  # every command with a config loads this module

        return jcamp_dx.read_curves(text)
    return instruments.read_curves(text)
