"""Add back the part of the residual (measured minus restored) that is signal, not noise.

Three passes: rare features, fluorescence in the oxygen line, and pixels whose residual is still too large.
"""

import numpy as np
from scipy import fft, special
from scipy.ndimage import gaussian_filter

from hscube.cube import Array
from hscube.light import detected_sun
from restore.binning import Bins
from restore.decomposition import Decomposition
from restore.rare_features import FeatureSearch, ModelSummary, gaussian

_FALSE_ALARMS = 1e-4  # the chance that a pixel with only noise fails one test
_NOISE_UNCERTAINTY = 0.25  # the relative error allowed for in a pixel's noise variance
_OUTLIER_SIGMAS = 6.5
_SHAPE_VARIANCE_FACTOR = 4.0  # four things are fitted: a feature's height, centre, width and extent

# The oxygen A band. Its shape is described by the sun's own absorption and by a Gaussian core.
_LINE_NM = np.array([755.0, 772.0])
_CORE_NM, _CORE_WIDTH_NM = 760.6, 2.5
_RED_NM = 675.0
_FEWEST_BANDS = 8
_BLUR_PIXELS = 1.8


def add_back_signal(
    restored: Array,
    variance: Array,
    spectra: Array,
    parts: Decomposition,
    model: ModelSummary,
    nm: Array,
) -> None:
    """Correct `restored` and its `variance`, both (pixel, band), in place, toward the measured `spectra`."""
    noise, fine, coarse = parts.noise, Bins.fine(len(nm)), parts.bins
    weights = 1 / noise.by_band
    residual = np.subtract(spectra, restored, out=parts.centred)  # overwritten to save memory
    if parts.known is not None:
        residual[~parts.known] = 0
    gain = np.sqrt(fine.sum(weights))
    runs = Bins(fine.count, coarse.size // fine.size)
    spread = np.sqrt(noise.relative)
    whitened = fine.sum(residual, weights / fine.spread(gain))
    whitened /= runs.spread(spread)
    components = model.components / (np.sqrt(model.components**2 @ weights)[:, None] + 1e-30)
    binned_model = model._replace(components=fine.mean(components, weights))
    search = FeatureSearch(parts.images(whitened), fine.mean(nm), gain, binned_model, parts.correlation)
    for feature, height, amounts, box_std in search.take_features():
        box = feature.rows, feature.cols
        band = gaussian(nm, feature.centre_nm, feature.width_nm)
        local = coarse.spread(parts.images(spread)[box])
        missing = (height * band + amounts @ components) * local
        parts.images(restored)[box] += missing
        parts.images(residual)[box] -= missing
        parts.images(variance)[box] += (box_std * local) ** 2 * (
            _SHAPE_VARIANCE_FACTOR * band**2 / (band**2 @ weights) + np.sum(components**2, axis=0)
        )

    _keep_oxygen_filling(
        parts.images(restored), parts.images(variance), parts.images(residual), np.sqrt(noise.by_band), nm
    )

    squares = np.square(residual, out=residual)
    energy = coarse.sum(squares, weights) / noise.relative
    binned = runs.sum(whitened, gain) ** 2 / runs.sum(gain**2)
    suspects = np.flatnonzero(
        _too_large(energy.sum(axis=1), len(nm))
        | _too_large(energy.max(axis=1), coarse.size, coarse.count)
        | _too_large(binned.sum(axis=1), coarse.count)
    )
    for pixels in np.array_split(suspects, 1 + len(suspects) // 256):
        std = np.sqrt(noise.by_band * coarse.spread(noise.relative[pixels]))
        signal, kept_share = _significant_part(
            np.nan_to_num((spectra[pixels] - restored[pixels]) / std, posinf=0, neginf=0)
        )
        restored[pixels] += signal * std
        variance[pixels] += kept_share * std**2


def _too_large(energy: Array, samples: Array | int, tests: float = 1) -> Array:
    """Chi-squared test: return where `energy`, a sum of `samples` squares, is too large for unit noise."""
    return np.asarray(energy > special.chdtri(samples, _FALSE_ALARMS / tests) + _NOISE_UNCERTAINTY * samples)


def _significant_part(residual: Array) -> tuple[Array, Array]:
    """Return the signal in (pixel, band) of unit noise, and the share of the noise that comes with it.

    Single outliers are kept whole. The rest is split into octaves of its cosine transform, and each
    significant octave gets the Wiener gain 1 - samples / energy.
    """
    bands = residual.shape[1]
    outliers = np.abs(residual) > _OUTLIER_SIGMAS
    coefficients = fft.dct(np.clip(residual, -_OUTLIER_SIGMAS, _OUTLIER_SIGMAS), norm="ortho")
    starts = np.append(0, 16 * 2 ** np.arange(int(np.log2(max(bands, 16) / 12))))
    sizes = np.diff(starts, append=bands)
    energy = np.add.reduceat(coefficients**2, starts, axis=1)
    # These pixels have already failed a test, so this one allows 100 times as many false alarms.
    gains = np.where(_too_large(energy, sizes, 0.01), 1 - sizes / np.maximum(energy, sizes), 0)
    signal = fft.idct(coefficients * np.repeat(gains.astype(np.float32), sizes, axis=1), norm="ortho")
    return np.where(outliers, residual, signal), np.where(outliers, 1, (gains @ sizes / bands)[:, None])


def _keep_oxygen_filling(
    restored: Array, variance: Array, residual: Array, noise_std: Array, nm: Array
) -> None:
    """Move fluorescence in the 760 nm oxygen line from `residual` to `restored`, in place.

    It fills the line by a few percent, too little for any test to find in one pixel. So it is always
    added back, as the local least-squares fit canopy * blur(canopy * residual) / blur(canopy^2), where
    canopy is infrared minus red. The three cubes are (row, col, band), and `noise_std` is (band,).
    """
    line = slice(*np.searchsorted(nm, _LINE_NM))
    if line.start == 0 or line.stop == len(nm) or line.stop - line.start < _FEWEST_BANDS:
        return
    # Added light raises the apparent reflectance most where the sun is weakest.
    depth = np.interp(nm[line], _LINE_NM, detected_sun(_LINE_NM)) / detected_sun(nm[line]) - 1
    shapes = np.column_stack([depth, gaussian(nm[line], _CORE_NM, _CORE_WIDTH_NM)])
    shapes = np.linalg.qr(shapes / noise_std[line, None])[0].astype(np.float32)
    infrared = restored[..., line.start, None]
    red = restored[..., np.searchsorted(nm, _RED_NM), None] if nm[0] < _RED_NM else 0
    canopy = np.maximum(infrared - red, 0) + 0.1 * np.abs(infrared).mean() + 1e-15
    canopy /= canopy.max()
    blur = (_BLUR_PIXELS, _BLUR_PIXELS, 0)
    share = canopy / gaussian_filter(canopy**2, blur)
    amounts = share * gaussian_filter(canopy * (residual[..., line] / noise_std[line] @ shapes), blur)
    shapes = shapes.T * noise_std[line]
    restored[..., line] += amounts @ shapes
    residual[..., line] -= amounts @ shapes
    variance[..., line] += share * canopy / (4 * np.pi * _BLUR_PIXELS**2) * np.sum(shapes**2, axis=0)
