"""Another camera's raw counts as reflectance: (counts - dark) / (white - dark) x the panel's reflectance."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hscube import header_fields
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from hscube.formats import read_cube
from hscube.spectra import read_panel
from hscube.spectra.panel import MAX_PANEL_REFLECTANCE, MIN_PANEL_REFLECTANCE

_SPECIM_PREFIXES = ("WHITEREF_", "DARKREF_", "WHITEDARKREF_")
# As Specim, Resonon, Headwall and HySpex name it. A camera with two sensors numbers its fields.
_EXPOSURE_FIELD = re.compile(header_fields.PREFIX + r"(tint\d?|shutter|exposure.*|integration time)")
_WEAKEST_WHITE = 0.002  # of its brightest part: with less, a 12-bit sensor has under eight counts
_LEAST_SENSOR_BITS = 8
_SAME_BAND_NM = 1.0


@dataclass(frozen=True)
class References:
    """A dark may be one level in counts, and a panel one reflectance. `white_dark` is the white's own."""

    white: Path | None = None
    dark: Path | float | None = None
    panel: Path | float | None = None
    white_dark: Path | None = None
    is_line_scan: bool = False  # for sure; otherwise the references' shape tells

    @property
    def files(self) -> list[Path]:
        return [
            each for each in (self.white, self.dark, self.panel, self.white_dark) if isinstance(each, Path)
        ]

    def overridden_by(self, given: References | None) -> References:
        if given is None:
            return self
        white, white_dark = (given.white, None) if given.white else (self.white, self.white_dark)
        dark = self.dark if given.dark is None else given.dark
        return References(white, dark, given.panel, white_dark, self.is_line_scan)


def specim_capture(folder: Path) -> tuple[Path, References] | None:
    """Return the cube and references of a Specim recording's folder, or of the `capture` folder in it."""
    headers = [
        file for pattern in ("*.hdr", "capture/*.hdr") for file in folder.glob(pattern, case_sensitive=False)
    ]
    named = {file.name.upper(): file for file in sorted(headers) if not file.name.startswith(".")}
    if not any(name.startswith(_SPECIM_PREFIXES) or file.parent != folder for name, file in named.items()):
        return None
    scenes = [name for name in named if not name.startswith((*_SPECIM_PREFIXES, "REFLECTANCE_"))]
    scenes = [name for name in scenes if any(each + name in named for each in _SPECIM_PREFIXES)] or scenes
    if len(scenes) != 1:
        raise InputError(
            f"{folder} holds {len(scenes)} recordings. Give one's .hdr, with --white and --dark."
        )

    def reference(prefix: str) -> Path | None:
        found = [file for name, file in named.items() if name.startswith(prefix)]
        return named.get(prefix + scenes[0]) or (found[0] if len(found) == 1 else None)

    white, dark, white_dark = map(reference, _SPECIM_PREFIXES)
    return named[scenes[0]], References(white, dark, white_dark=white_dark, is_line_scan=True)


def read_as_reflectance(
    path: Path, references: References, wavelengths_nm: Array | None = None, variable: str | None = None
) -> Cube:
    """Read a cube of counts as reflectance with flags. What cannot be known is NaN."""
    if references.white is None or references.dark is None:
        raise InputError(
            "Raw counts need both --white and --dark. If the camera subtracts its own dark, give `--dark 0`."
        )
    counts = read_cube(path, wavelengths_nm, scale=1, variable=variable, with_noise=False)

    def reference(file: Path) -> Cube:
        return _fitting(
            read_cube(file, wavelengths_nm, scale=1, variable=variable, with_noise=False), counts, file
        )

    white = reference(references.white)
    # Only a camera that takes whole frames has a white of the scene's own size.
    frame = (
        None if references.is_line_scan or white.values.shape != counts.values.shape else white.values.shape
    )

    def dark_of(cube: Cube, given: Path | float) -> Array:
        if not isinstance(given, Path):
            return np.full((1, 1, 1), given, np.float32)
        if not np.isclose(_exposure_ratio(dark := reference(given), cube), 1, rtol=0.02):
            raise InputError(f"{given} has another exposure time than the cube that it is the dark of.")
        return _level(dark, frame)

    dark, ceiling = dark_of(counts, references.dark), _saturation_level(counts, white)
    white.values[white.values >= ceiling] = np.inf  # a mean that includes it must not count
    span = _level(white, frame) - (dark_of(white, references.white_dark) if references.white_dark else dark)
    span = _usable(span, references.white) * np.float32(_exposure_ratio(counts, white))
    gain = _panel(references.panel, counts) / span
    values = counts.values
    flags = np.zeros(values.shape, FlagBits) if counts.flags is None else counts.flags
    layers = (np.broadcast_to(layer, values.shape) for layer in (dark, gain))
    for row, own_flags, own_dark, own_gain in zip(values, flags, *layers, strict=True):
        saturated = row >= ceiling
        own_flags |= saturated * FlagBits(Flag.SATURATED) | np.isnan(own_gain) * FlagBits(Flag.NO_WHITE)
        row -= own_dark
        row *= own_gain
        row[saturated] = np.nan
    made_with = {
        "white_file": references.white,
        "dark_file": references.dark,
        "panel_calibration": references.panel,
    }
    attrs = {name: each.name if isinstance(each, Path) else each for name, each in made_with.items() if each}
    kept = {name: value for name, value in counts.attrs.items() if name != "units"}
    return replace(counts, flags=flags, attrs=header_fields.for_new_values(kept) | attrs)


def _fitting(cube: Cube, counts: Cube, path: Path) -> Cube:
    (_, cols, bands), (_, own_cols, own_bands) = counts.values.shape, cube.values.shape
    if own_bands != bands or own_cols not in (1, cols):
        raise InputError(
            f"{path} has {own_cols} columns and {own_bands} bands, and the cube has {cols} and {bands}. "
            "Take the references with the same binning and window."
        )
    nm, own_nm = counts.wavelengths_nm, cube.wavelengths_nm
    if nm is not None and own_nm is not None and np.abs(own_nm - nm).max() > _SAME_BAND_NM:
        raise InputError(f"{path} has other wavelengths than the cube. Is it from another camera?")
    return cube


def _level(reference: Cube, frame: tuple[int, ...] | None) -> Array:
    """Each column of a line-scan camera is a detector of its own, and the rows repeat its measurement."""
    if reference.values.shape == frame:
        return reference.values
    return np.asarray(reference.values.mean(axis=0, keepdims=True, dtype=np.float64), np.float32)


def _usable(span: Array, white: Path) -> Array:
    """Return white - dark, with NaN where the white is saturated or too weak."""
    known = span[np.isfinite(span)]
    if known.size < span.size / 2:
        raise InputError(f"Most of the white {white} is saturated. Take it again with a shorter exposure.")
    if np.mean(known > 0) < 0.75:
        raise InputError(f"The white {white} is no brighter than the dark. Have the two been swapped?")
    is_usable = np.isfinite(span) & (span > _WEAKEST_WHITE * np.quantile(known, 0.99))
    return np.where(is_usable, span, np.float32(np.nan))


def _saturation_level(*cubes: Cube) -> float:
    """A header does not give the sensor's bits, but a highest count of 4095 or 65535 does."""
    highest = max(float(np.fmax.reduce(cube.values, None)) for cube in cubes)
    bits = np.log2(max(highest, 0) + 1)
    return highest if bits >= _LEAST_SENSOR_BITS and bits.is_integer() else np.inf


def _exposure_ratio(cube: Cube, other: Cube) -> float:
    """Return the first's exposure time over the other's, and 1 unless both headers give it."""
    ratios = []
    for name in filter(_EXPOSURE_FIELD.fullmatch, cube.attrs.keys() & other.attrs.keys()):
        times = [re.match(r"\d+\.?\d*", str(each.attrs[name])) for each in (cube, other)]
        if times[0] and times[1] and float(times[0][0]) and float(times[1][0]):
            ratios.append(float(times[0][0]) / float(times[1][0]))
    if not np.allclose(ratios, ratios[:1], rtol=1e-3):
        raise InputError(
            "The references' exposure times differ from the cube's by another factor in each sensor."
        )
    return ratios[0] if ratios else 1.0


def _panel(panel: Path | float | None, counts: Cube) -> Array:
    if isinstance(panel, Path):
        return np.interp(counts.bands_nm, *read_panel(panel), left=np.nan, right=np.nan).astype(np.float32)
    if panel is not None and not MIN_PANEL_REFLECTANCE <= panel <= MAX_PANEL_REFLECTANCE:
        raise InputError(f"The panel's reflectance must be a fraction such as 0.99, not {panel:g}.")
    return np.full(1, panel or 1, np.float32)
