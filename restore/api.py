"""The public functions: restore arrays and cubes, and score the methods on a scan's own exposures."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from restore.denoiser import load_denoiser
from restore.methods import METHODS
from restore.scores import Scores, scores

MAX_BANDS = 16_384
_LARGEST_VALUE = 1e12  # squares must fit float32; larger numbers are "no data" marks
UNMEASURED = FlagBits(Flag.MISSING | Flag.SATURATED | Flag.NO_WHITE)

Weights = Path | str | None


def denoise(
    cube: ArrayLike, wavelengths_nm: ArrayLike, method: str | None = None, weights: Weights = None
) -> Array:
    """Return `cube` (row, col, band) restored, as float32. Its noise is estimated from the cube itself."""
    return load_denoiser(method, weights)(*_checked(cube, wavelengths_nm), None)[0]


def estimate(
    cube: ArrayLike,
    wavelengths_nm: ArrayLike,
    noise_std: ArrayLike | None = None,
    method: str | None = None,
    weights: Weights = None,
) -> tuple[Array, Array]:
    """Return `cube` (row, col, band) restored, and one sigma of each restored value's error.

    `noise_std` is one sigma of the input, in any shape that broadcasts to the cube's.
    Values that are not finite were not measured: they come back as NaN, and do not disturb the others.
    """
    values, nm = _checked(cube, wavelengths_nm)
    noise = None if noise_std is None else _noise_map(noise_std, values)
    restored, sigma = load_denoiser(method, weights)(values, nm, noise, with_sigma=True)
    return restored, sigma


def _checked(cube: ArrayLike, wavelengths_nm: ArrayLike) -> tuple[Array, Array]:
    values, nm = _numbers(cube, "cube"), _numbers(wavelengths_nm, "wavelengths")
    Cube(values, nm)  # refuses shapes that do not fit
    if len(nm) > MAX_BANDS:
        raise InputError(f"The cube has {len(nm):,} bands, and the limit for restoration is {MAX_BANDS:,}.")
    if not (np.isfinite(nm).all() and (np.diff(nm) >= 0).all()):
        raise InputError("The wavelengths must be numbers that increase from band to band.")
    if not max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) <= _LARGEST_VALUE:
        values = np.where(np.abs(values) <= _LARGEST_VALUE, values, np.float32(np.nan))
    return values, nm


def _numbers(given: ArrayLike, name: str) -> Array:
    try:
        return np.asarray(given, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers ({error}).") from error


def _noise_map(noise_std: ArrayLike, values: Array) -> Array:
    given = _numbers(noise_std, "noise")
    try:
        noise = np.broadcast_to(given, values.shape)
    except ValueError as error:
        raise InputError(
            f"The noise has shape {given.shape}, which does not fit the cube's {values.shape}."
        ) from error
    if (~((given >= 0) & (given <= _LARGEST_VALUE)) & np.isfinite(values)).any():
        raise InputError("The noise must be a finite number, 0 or more, for every measured value.")
    return noise


def measured_values(cube: Cube) -> Array:
    """Return the cube's values, with NaN wherever its flags say that nothing was measured."""
    if cube.flags is not None and (void := (cube.flags & UNMEASURED > 0) & np.isfinite(cube.values)).any():
        return np.where(void, np.float32(np.nan), cube.values)
    return cube.values


def restore_cube(cube: Cube, method: str | None = None, weights: Weights = None) -> Cube:
    """Restore a cube with the help of its noise map and flags. The result's `noise` is its own sigma."""
    denoiser = load_denoiser(method, weights)
    values, sigma = estimate(measured_values(cube), cube.bands_nm, cube.noise, method, weights)
    flags = np.isnan(values) * FlagBits(Flag.MISSING) if cube.flags is None else cube.flags
    attrs = cube.attrs | {"method": denoiser.method, "weights_sha256": denoiser.weights_sha256}
    return Cube(values, cube.wavelengths_nm, sigma, flags, attrs)


def compare_exposures(short: Cube, long: Cube, weights: Weights = None) -> dict[str, Scores]:
    """Score the short exposure against the long one: `raw`, and restored by `hs-dncnn` and by `default`.

    `weights` replace the shipped ones of the method that they were trained for.
    """
    if short.values.shape != long.values.shape:
        raise InputError(f"The exposures differ in shape: {short.values.shape} and {long.values.shape}.")
    owner = None if weights is None else check_weights(weights)
    reference = measured_values(long)
    results = {"raw": scores(measured_values(short), reference)}
    for name in ("hs-dncnn", "default"):
        own = weights if load_denoiser(name).method == owner else None
        results[name] = scores(restore_cube(short, name, own).values, reference)
    return results


def check_weights(weights: Path | str) -> str:
    """Return the method that a weights file was trained for, or refuse the file."""
    refusals = []
    for method in METHODS:
        try:
            return load_denoiser(method, weights).method
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def warm_up() -> None:
    """Load torch and the default's weights, so that the first real cube does not wait for them."""
    denoise(np.random.default_rng(0).random((8, 8, 32)), np.arange(400, 432))
