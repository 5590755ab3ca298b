"""Give back whatever the model left out that is too large to be noise."""

import numpy as np
from scipy import fft, special

from hscube.cube import Array
from restore.binning import Bins
from restore.decomposition import Decomposition
from restore.oxygen import keep_filling
from restore.rare import FeatureSearch, Model, gaussian

_FALSE_ALARMS = 1e-4  # of a pixel, in each test
_NOISE_DOUBT = 0.25  # a pixel's noise variance is known no better than this
_OUTLIER_SIGMAS = 6.5
_SHAPE_DOUBT = 4.0  # a feature's place, width and extent are as uncertain as its height


def give_back(
    restored: Array,
    variance: Array,
    spectra: Array,
    parts: Decomposition,
    model: Model,
    nm: Array,
) -> None:
    """Correct `restored` and its `variance`, both (pixel, band), in place, toward the measured `spectra`."""
    noise, fine, coarse = parts.noise, Bins.fine(len(nm)), parts.bins
    weights = 1 / noise.by_band
    residual = np.subtract(spectra, restored, out=parts.centred)  # its work is done, and it is large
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
            _SHAPE_DOUBT * band**2 / (band**2 @ weights) + np.sum(components**2, axis=0)
        )

    keep_filling(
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
    """Tell where a sum of so many squared unit normals is significant."""
    return np.asarray(energy > special.chdtri(samples, _FALSE_ALARMS / tests) + _NOISE_DOUBT * samples)


def _significant_part(residual: Array) -> tuple[Array, Array]:
    """Return the signal in (pixel, band) of unit noise, and the share of the noise that comes with it.

    Lone outliers are kept whole, and each octave of the rest gets its Wiener gain if it stands out.
    """
    bands = residual.shape[1]
    outliers = np.abs(residual) > _OUTLIER_SIGMAS
    coefficients = fft.dct(np.clip(residual, -_OUTLIER_SIGMAS, _OUTLIER_SIGMAS), norm="ortho")
    starts = np.append(0, 16 * 2 ** np.arange(int(np.log2(max(bands, 16) / 12))))
    sizes = np.diff(starts, append=bands)
    energy = np.add.reduceat(coefficients**2, starts, axis=1)
    # These pixels are suspect already, so less proof will do.
    gains = np.where(_too_large(energy, sizes, 0.01), 1 - sizes / np.maximum(energy, sizes), 0)
    signal = fft.idct(coefficients * np.repeat(gains.astype(np.float32), sizes, axis=1), norm="ortho")
    return np.where(outliers, residual, signal), np.where(outliers, 1, (gains @ sizes / bands)[:, None])
