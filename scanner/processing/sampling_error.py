"""How far a measured pixel is from the patch that it stands for, judged by the scan's own local detail.

Each cause adds the variance |gain|^2 x (the local mean square of a difference between neighbouring pixels):

    cause                                   difference   gain
    a band is interpolated by s pixels      fourth       ALIASING x (exp(2 pi i s) - 1)
    a sweep's frames lie between the cells  fourth       SWEPT x exp(2 pi i s), along the rows
    its beam is w pixels wide, and not w0   second       BEAM x (w^2 - w0^2) / 32
    it looked d pixels beside the cell      first        d

The first is the error of a wave at one cycle a pixel, which stands for all detail too fine for the grid. The
third follows from a disc's mean, s + w^2 / 32 x (the Laplacian of s). The gains' phases say how two bands'
errors correlate. The constants were chosen to fit simulated scans of training canopies.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import correlate1d, distance_transform_edt

from hscube.cube import Array
from hscube.error_parts import LocalError
from scanner.geometry import DESIGN_NM, Risley, beam_width_deg
from scanner.processing.agreement import POINT_DETAIL, UNSEEN_DETAIL
from scanner.processing.resampling import band_sources
from scanner.store import Header

_ALIASING, _SWEPT = 0.047, 0.055  # for a beam one pixel wide
_ALIASING_POWER, _NARROWEST_BEAM = -0.7, 0.5  # both go as this power of its width, down to that width
_BEAM = 2.2  # above 1, since differences between pixels understate a sharp scene's curvature
_UNMEASURED_BEAM_SPREAD = 0.2  # assumed: how much wider such a beam may be at 400 nm than at 550
_MOTOR_STEP_DEG = 0.002  # of the beam: the rms error along one axis from rounding to whole steps
# A sweep's rms pointing error in pixels is 0.06 at 10 ms and 0.08 at 4 ms, over both axes.
_SWEPT_POINTING, _SWEPT_POINTING_POWER = 0.06, -0.3
_FURTHEST_MISS = 2.0  # pixels; beyond this a slope says nothing more
_COMPONENTS = 4  # brightness, leaf against soil, and two more; the rest is mostly noise
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16
_FIRST, _SECOND, _FOURTH = np.array([-0.5, 0, 0.5]), np.array([1.0, -2, 1]), np.array([1.0, -4, 6, -4, 1])
# Resampling mostly moves light between neighbours, so a large mean keeps only this share of the variance
# that independent errors would leave it. Fitted to boxes of 3 to 14 pixels a side.
_POOLED_SHARE = 0.08
# Each of two looks has 0.7 of the sway between them, but sigma must allow for rare, large errors too.
_OWN_SWAY, _POOLED_SWAY_SHARE = 1.0, 1.0
_CORRELATED_PIXELS = 2000


class _Cause(NamedTuple):
    difference: Array
    axis: int
    gains: list[Array]  # independent of each other; each broadcasts to (row, col, band)


def sampling_error(values: Array, variance: Array, wavelengths_nm: Array, header: Header) -> LocalError:
    """Return the error of (row, col, coarse band) values, whose detector `variance` is 0 in gaps."""
    if header.grid.points_deg:  # a point has no neighbours to judge by
        return LocalError.zero(values.shape)
    return _error_from(values, variance, _causes(wavelengths_nm, header), _POOLED_SHARE)


def sway_error(values: Array, variance: Array, sway: Array, header: Header) -> LocalError:
    """Return the error of pixels that the tie lines found to lie this far, (row, col), from a second look."""
    sway = sway[..., None].astype(np.float32)
    if header.grid.points_deg:
        return LocalError(
            POINT_DETAIL * sway * np.abs(values), *np.ones((2, values.shape[2], values.shape[2]))
        )
    # The mean square of the steps to both sides is first^2 + (second / 2)^2.
    causes = [
        _Cause(difference, axis, [_OWN_SWAY * share * sway])
        for axis in (0, 1)
        for difference, share in ((_FIRST, 1.0), (_SECOND, 0.5))
    ]
    return _error_from(values, variance, causes, _POOLED_SWAY_SHARE, UNSEEN_DETAIL**2)


def _error_from(
    values: Array, variance: Array, causes: Iterable[_Cause], pooled_share: float, unseen: float = 0.0
) -> LocalError:
    """Each pixel also gets the share `unseen` of the mean detail, for edges beyond its neighbours."""
    if not (measured := np.asarray(variance.any(axis=2))).any():
        return LocalError.zero(values.shape)
    nearest = tuple(distance_transform_edt(~measured, return_distances=False, return_indices=True))
    scene, noise = _without_most_noise(values[nearest], variance[nearest])
    total, covariance = np.zeros_like(scene), 1e-30 * np.eye(values.shape[2])
    sample = tuple(axis[:: 1 + measured.sum() // _CORRELATED_PIXELS] for axis in np.nonzero(measured))
    for difference, axis, gains in causes:
        detail = correlate1d(scene, difference, axis, mode="nearest")
        energy = detail**2 - np.float32(difference @ difference) * noise
        energy = correlate1d(correlate1d(energy, _SMOOTHING, 0), _SMOOTHING, 1)
        energy = energy.clip(0) + np.float32(unseen) * energy.mean(axis=(0, 1)).clip(0)
        total += energy * np.float32(sum(np.abs(gain) ** 2 for gain in gains))
        for gain in gains:
            errors = detail[sample] * np.broadcast_to(gain, detail.shape)[sample]
            covariance += errors.real.T @ errors.real + errors.imag.T @ errors.imag
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    return LocalError(np.sqrt(total) * measured[..., None], correlation, pooled_share * correlation)


def _without_most_noise(values: Array, variance: Array) -> tuple[Array, Array]:
    """Keep the strongest principal components. Return them with the variance of their noise."""
    sigma = np.sqrt(variance.mean(axis=(0, 1))) + np.float32(1e-12)
    whitened = (values / sigma).reshape(-1, len(sigma))
    axes = np.linalg.eigh(whitened.T.astype(float) @ whitened)[1][:, -_COMPONENTS:]
    has_values = np.asarray(variance.any(axis=(0, 1)))
    projection = (axes @ axes.T * sigma / sigma[:, None] * has_values[:, None]).astype(np.float32)
    return values @ projection, variance @ projection**2


def _causes(wavelengths_nm: Array, header: Header) -> Iterator[_Cause]:
    grid, swept = header.grid, header.mode == "sweep"
    width, aimed = (
        beam_width_deg(header.pointing, nm) / grid.pitch_deg for nm in (wavelengths_nm, DESIGN_NM)
    )
    if not header.pointing.beam_deg:
        width = width * (
            1 + _UNMEASURED_BEAM_SPREAD * np.minimum(np.abs(wavelengths_nm - DESIGN_NM) / 150, 1)
        )
    fineness = np.maximum(width, _NARROWEST_BEAM) ** _ALIASING_POWER
    pointing = _MOTOR_STEP_DEG / grid.pitch_deg
    if swept:
        by_timing = _SWEPT_POINTING * (header.exposures_ms[0] / 10) ** _SWEPT_POINTING_POWER
        pointing = np.hypot(pointing, by_timing / np.sqrt(2))
    for axis, sources in enumerate(band_sources(wavelengths_nm, grid, Risley(header.pointing))):
        sources, cells = (
            np.expand_dims(each, 1 - axis) for each in (sources, np.arange(len(sources))[:, None])
        )
        phase = np.exp(2j * np.pi * sources)
        if header.processing.register_bands:
            aliasing, miss = [_ALIASING * (phase - 1)], sources - sources.clip(0, cells.max())
        else:
            aliasing, miss = [], sources - cells
        aliasing += [_SWEPT * phase] if swept and axis == 1 else []
        yield _Cause(_FOURTH, axis, [fineness * gain for gain in aliasing])
        yield _Cause(_SECOND, axis, [_BEAM * (width**2 - aimed**2) / 32])
        yield _Cause(_FIRST, axis, [miss.clip(-_FURTHEST_MISS, _FURTHEST_MISS), np.asarray(pointing)])
