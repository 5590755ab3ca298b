"""Find the cube and its wavelengths among a file's named arrays. Nothing else is ever loaded."""

import json
import math
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hscube.bands import MAX_BANDS
from hscube.cube import Array
from hscube.error_parts import AXES, ErrorParts
from hscube.errors import InputError
from hscube.formats.stored_numbers import Stored, Wanted, check_size, plain_attrs, type_name
from hscube.text import MAX_TEXT_BYTES
from hscube.wavelengths import in_nanometres

CUBE_NAMES = ("reflectance", "cube", "signal")
_WAVELENGTH_NAMES = ("wavelengths_nm", "wavelength_nm", "wavelengths", "wavelength", "wl", "lambda")
# These may be other things too, so they count only where they fit a cube.
_LOOSER_NAMES = (
    "bands",
    "band",
    "wvl",
    "wv",
    "wls",
    "wave",
    "waves",
    "nm",
    "lambdas",
    "lam",
    "cwl",
    "centers",
)
_LOOSER_PARTS = ("wavelen", "band_cent", "bandcent")
_IMAGE_SIZE_NAMES = (("nrow", "ncol"), ("nrows", "ncols"), ("rows", "cols"), ("lines", "samples"), ("h", "w"))
_OWN_LAYERS = ("noise", "flags")
_MOST_PICTURE_CHANNELS = 4  # RGB and alpha
_MOST_LISTED = 8


@dataclass(frozen=True)
class Variable:
    """An array as its file declares it. `band_axis` is known where the file names its axes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[], Array]
    attrs: Callable[[], Mapping[str, Any]] = field(default=dict)
    band_axis: Callable[[], int | None] = lambda: None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind in "biuf"

    def load(self) -> Array:
        check_size(self.shape, self.dtype)
        return self.fetch()


Variables = Mapping[str, Variable]


def stored_cube(variables: Variables, wanted: Wanted, error_prefix: str) -> Stored:
    """Load the cube, with the noise, flags and parts of the error that our own files keep beside it."""
    variables = {name: _unflattened(each, variables) for name, each in variables.items()}
    lists = _wavelength_lists(variables) if wanted.wavelengths_nm is None else {}
    name = _cube_name(variables, lists, wanted)
    cube = variables[name]
    check_size(cube.shape, cube.dtype)
    attrs = {key.lower().replace(" ", "_"): value for key, value in cube.attrs().items()}
    if "scale_factor" not in cube.attrs() and "scale_factor" in attrs:
        # The CF conventions multiply by `scale_factor`, while NEON's files divide by `Scale_Factor`.
        attrs["reflectance_scale_factor"] = attrs.pop("scale_factor")
    nm = (
        wanted.wavelengths_nm if wanted.wavelengths_nm is not None else _wavelengths(name, cube, lists, attrs)
    )
    axis = _band_axis(cube, nm)

    def layer(name: str) -> Array | None:
        fits = name in variables and variables[name].shape == cube.shape
        return np.moveaxis(variables[name].load(), axis, 2) if fits else None

    noise = layer("noise") if wanted.noise else None
    error = None if noise is None else _error_parts(variables, error_prefix, cube.size)
    stored = Stored(np.moveaxis(cube.load(), axis, 2), nm, noise, layer("flags"), error=error)
    return _unpacked(stored, attrs)


def json_attrs(variables: Variables) -> dict[str, Any]:
    """Return the attributes that our own archives keep as one text."""
    text = variables.get("attrs")
    if text is None or text.dtype.kind != "U":
        return {}
    if text.size * text.dtype.itemsize > 4 * MAX_TEXT_BYTES:
        raise InputError(f"Its `attrs` are longer than the limit of {MAX_TEXT_BYTES:,} characters.")
    return plain_attrs(json.loads(text.fetch().item()))


def _unpacked(stored: Stored, attrs: Mapping[str, Any]) -> Stored:
    def numbers(name: str) -> Array | None:
        return np.ravel(attrs[name]).astype(float) if np.size(attrs.get(name, [])) else None

    markers = [numbers(name) for name in ("_fillvalue", "missing_value", "data_ignore_value")]
    no_data = [
        float(marker) for each in markers if each is not None for marker in each if not np.isnan(marker)
    ]
    scaled = replace(stored, no_data=no_data, scale=numbers("reflectance_scale_factor"))
    return scaled.with_gains(numbers("scale_factor"), numbers("add_offset"))


def _unflattened(flat: Variable, variables: Variables) -> Variable:
    """Turn bands x pixels into a cube, where the file gives the image's size. Unmixing data come so."""
    if len(flat.shape) != 2 or min(flat.shape) == 1 or not flat.is_real:
        return flat
    scalars = {name.lower(): each for name, each in variables.items() if each.size == 1 and each.is_real}
    for names in _IMAGE_SIZE_NAMES:
        if all(name in scalars for name in names):
            rows, cols = (int(scalars[name].load().item()) for name in names)
            if rows * cols in flat.shape:
                return _as_image(flat, rows, cols)
    return flat


def _as_image(flat: Variable, rows: int, cols: int) -> Variable:
    def fetch() -> Array:
        spectra = flat.load().T if flat.shape[1] == rows * cols else flat.load()
        return spectra.reshape(cols, rows, -1).transpose(1, 0, 2)  # MATLAB counts pixels down the columns

    return replace(flat, shape=(rows, cols, flat.size // (rows * cols)), fetch=fetch, band_axis=lambda: 2)


def _wavelength_lists(variables: Variables) -> dict[str, Variable]:
    """Return the lists that may be wavelengths, by their names, the likeliest first."""
    names, ranks = (*_WAVELENGTH_NAMES, *_LOOSER_NAMES), {}
    for path, each in variables.items():
        name = posixpath.basename(path).lower()
        if each.is_real and 0 < each.size == max(each.shape, default=1) <= MAX_BANDS:
            if name in names:
                ranks[path] = names.index(name)
            elif any(part in name for part in _LOOSER_PARTS) and "width" not in name and "fwhm" not in name:
                ranks[path] = len(names)
    return {path: variables[path] for path in sorted(ranks, key=ranks.__getitem__)}


def _cube_name(variables: Variables, lists: Variables, wanted: Wanted) -> str:
    solid = [name for name, each in variables.items() if len(each.shape) == 3 and name not in _OWN_LAYERS]
    if wanted.variable is not None:
        named = [name for name in solid if wanted.variable.strip("/") in (name, posixpath.basename(name))]
        if len(named) != 1:
            raise InputError(f"`{wanted.variable}` is not one of its cubes: {_listed(variables, solid)}.")
        return named[0]
    if named := [name for name in CUBE_NAMES if name in solid]:
        return named[0]
    counts = {each.size for each in lists.values()}
    if wanted.wavelengths_nm is not None:
        counts = {len(wanted.wavelengths_nm)}
    real = [name for name in solid if variables[name].is_real] or solid
    fitting = [name for name in real if counts.intersection(variables[name].shape)] or real
    # An RGB picture's side may be as long as the list of wavelengths.
    likely = [name for name in fitting if variables[name].shape[2] in counts] or fitting
    if len(likely) > 1:
        likely = [name for name in fitting if not _is_picture(variables[name].shape, counts)] or fitting
    if len(likely) == 1:
        return likely[0]
    if likely:
        raise InputError(f"It holds several cubes: {_listed(variables, likely)}. Choose with --variable.")
    raise InputError(
        f"It holds {_listed(variables, list(variables))}. It needs an array of rows, columns and bands."
    )


def _is_picture(shape: tuple[int, ...], band_counts: set[int]) -> bool:
    channels = shape[2] if shape[2] <= _MOST_PICTURE_CHANNELS or not band_counts else min(shape)
    return (
        channels in (1, 3, _MOST_PICTURE_CHANNELS) and channels == min(shape) and channels not in band_counts
    )


def _listed(variables: Variables, names: list[str]) -> str:
    texts = [
        f"{name} {each.shape}" + ("" if each.is_real else f" of {type_name(each.dtype)}")
        for name in names[:_MOST_LISTED]
        for each in [variables[name]]
    ]
    return ", ".join(texts) or "nothing"


def _wavelengths(name: str, cube: Variable, lists: Variables, attrs: Mapping[str, Any]) -> Array | None:
    """Return the list that fits the cube and lies nearest to it among the file's groups."""

    def distance(path: str) -> int:
        return -len(posixpath.commonpath([name, path]))

    for path in sorted((path for path, each in lists.items() if each.size in cube.shape), key=distance):
        unit = {key.lower(): value for key, value in plain_attrs(lists[path].attrs()).items()}.get(
            "units", ""
        )
        nm = in_nanometres(np.ravel(lists[path].load()).astype(float), str(unit))
        if nm is not None and (nm.size > 2 or posixpath.basename(path).lower() in _WAVELENGTH_NAMES):
            return nm
    for key in _WAVELENGTH_NAMES:
        if np.size(attrs.get(key, [])) in cube.shape and np.asarray(attrs[key]).dtype.kind in "iuf":
            return np.ravel(attrs[key])
    for path, each in lists.items():
        if posixpath.basename(path).lower() in _WAVELENGTH_NAMES and each.size not in cube.shape:
            raise InputError(
                f"Its cube has shape {cube.shape} but `{path}` has {each.size} wavelengths. "
                "Give the right ones with --wavelengths."
            )
    return None


def _band_axis(cube: Variable, wavelengths_nm: Array | None) -> int:
    if (named := cube.band_axis()) is not None:
        return named
    if wavelengths_nm is None:
        return 2
    fitting = [axis for axis, length in enumerate(cube.shape) if length == len(wavelengths_nm)]
    if not fitting or 2 in fitting:
        return 2
    if len(fitting) > 1:
        raise InputError(
            f"Its cube has shape {cube.shape}, so either of two axes may be the {len(wavelengths_nm)} bands. "
            "Save it with the bands last."
        )
    return fitting[0]


def _error_parts(variables: Variables, prefix: str, cube_size: int) -> ErrorParts | None:
    parts = {name: variables[prefix + name] for name in AXES if prefix + name in variables}
    if len(parts) < len(AXES):
        return None
    if any(each.size > max(cube_size, 10 * MAX_BANDS) for each in parts.values()):
        raise InputError("The parts of the cube's error do not fit its noise.")
    return ErrorParts.from_arrays({name: each.load() for name, each in parts.items()})
