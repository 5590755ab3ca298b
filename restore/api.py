"""The public functions: restore arrays and cubes, and score the methods on a scan's own exposures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.error_parts import ErrorParts, LocalError, coarse_means, coarse_weights
from hscube.errors import InputError
from hscube.plausibility import flag_implausible
from restore.defects import Repair, repaired
from restore.denoiser import load_denoiser, one_thread
from restore.methods import METHODS
from restore.scores import Scores, scores
from restore.solver.frames import Frames as Frames
from restore.solver.solve import shipped_network
from restore.solver.solve import solve as solve

MAX_BANDS = 16_384
_LARGEST_VALUE = 1e12  # squares must fit float32; larger numbers are "no data" marks
# Measured on canopies with simulated noise: the denoiser's errors in two bands correlate by about
# exp(-distance / reach), and in a box's mean they fall as if this many pixels shared each.
_ERROR_REACH_NM, _PIXELS_SHARING_ERROR = 100.0, 2.5
UNMEASURED = FlagBits(Flag.MISSING | Flag.SATURATED | Flag.NO_WHITE)

Weights = Path | str | None


def denoise(
    cube: ArrayLike,
    wavelengths_nm: ArrayLike,
    method: str | None = None,
    weights: Weights = None,
    *,
    keep_defects: bool = False,
) -> Array:
    """Return `cube` (row, col, band) restored, as float32. Its noise is estimated from the cube itself.

    Column stripes and stuck values are removed first, unless `keep_defects` is set.
    """
    denoiser, (values, nm) = load_denoiser(method, weights), _checked(cube, wavelengths_nm)
    return denoiser(_repair(values, keep_defects).values, nm, None)[0]


def estimate(
    cube: ArrayLike,
    wavelengths_nm: ArrayLike,
    noise_std: ArrayLike | None = None,
    method: str | None = None,
    weights: Weights = None,
    *,
    keep_defects: bool = False,
) -> tuple[Array, Array]:
    """Return `cube` (row, col, band) restored as by `denoise`, and one sigma of each value's error.

    `noise_std` is one sigma of the input, in any shape that broadcasts to the cube's.
    Values that are not finite were not measured: they come back as NaN, and do not disturb the others.
    """
    denoiser, (values, nm) = load_denoiser(method, weights), _checked(cube, wavelengths_nm)
    noise = None if noise_std is None else _noise_map(noise_std, values)
    repair = _repair(values, keep_defects)
    restored, sigma = denoiser(repair.values, nm, noise, with_sigma=True)
    repair.widen(sigma)
    return restored, sigma


@one_thread()
def _repair(values: Array, keep_defects: bool) -> Repair:
    return Repair(values) if keep_defects else repaired(values)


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
    if cube.flags is None or not any(
        np.isfinite(values[flags & UNMEASURED > 0]).any()
        for values, flags in zip(cube.values, cube.flags, strict=True)
    ):
        return cube.values
    return np.where(cube.flags & UNMEASURED > 0, np.float32(np.nan), cube.values)


def restore_cube(
    cube: Cube, method: str | None = None, weights: Weights = None, *, keep_defects: bool = False
) -> Cube:
    """Remove the detector's noise from a cube. The result's `noise` is again one sigma of the whole error.

    Its local error is the cube's own plus the denoiser's, and what all pixels share stays. A scan's
    reflectance is checked again by `flag_implausible`. One spectrometer measured all its pixels, so
    it has no stripes or stuck values to look for.
    """
    denoiser = load_denoiser(method, weights)
    values, nm = _checked(measured_values(cube), cube.bands_nm)
    attrs = cube.attrs | {"method": denoiser.method, "weights_sha256": denoiser.weights_sha256}
    if cube.error is None:
        restored, sigma = estimate(values, nm, cube.noise, method, weights, keep_defects=keep_defects)
        flags = np.isnan(restored) * FlagBits(Flag.MISSING) if cube.flags is None else cube.flags
        return Cube(restored, cube.wavelengths_nm, sigma, flags, attrs)
    restored, sigma = denoiser(values, nm, cube.error.detector_sigma, with_sigma=True)
    error = _restored_error(cube.error, restored, sigma, nm)
    for row, own in enumerate(sigma):  # in place, since a layer can take hundreds of megabytes
        np.sqrt(own**2 + cube.error.local_sigma(row) ** 2 + error.shared.variance(restored[row]), out=own)
    result = Cube(restored, cube.wavelengths_nm, sigma, cube.flags, attrs, error)
    return result if "units" in attrs else flag_implausible(result)


def _restored_error(measured: ErrorParts, restored: Array, denoiser_sigma: Array, nm: Array) -> ErrorParts:
    """Put the denoiser's error in the place of the detector's.

    A denoiser keeps the mean of all pixels, and so that mean's noise, which every pixel then shares.
    """
    weights, detector = coarse_weights(measured.coarse_band_of), measured.detector
    sigma = np.sqrt([coarse_means(row**2, weights) for row in denoiser_sigma])
    correlation = np.exp(-np.abs(np.subtract.outer(nm @ weights, nm @ weights)) / _ERROR_REACH_NM)
    # As a share of the value: the root of the sum of variances, over the sum of the pixels.
    totals = np.sum([np.abs(coarse_means(row, weights)) for row in restored], axis=(0, 1))
    of_mean = np.sqrt(np.sum(detector.level**2, axis=(0, 1))) / np.where(totals > 0, totals, np.inf)
    white = np.hypot(measured.shared.white, of_mean[measured.coarse_band_of] * detector.shape)
    return ErrorParts(
        measured.coarse_band_of,
        replace(detector, level=np.zeros_like(sigma)),
        measured.local + LocalError(sigma, correlation, _PIXELS_SHARING_ERROR * correlation),
        replace(measured.shared, white=white.astype(np.float32)),
    )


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
    shipped_network()
    denoise(np.random.default_rng(0).random((8, 8, 32)), np.arange(400, 432))
