"""Find a detector's hot, dead and stuck values, and replace them with what the pixel's other bands predict.

A lesion spans several bands or several pixels. A hot value is alone in both, and far from any other.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hscube.cube import Array
from restore.defects.statistics import column_means, main_shapes, quantile_down, robust_sigma, some_pixels

_SUSPECT_SIGMAS, _CLEAR_SIGMAS = 4.5, 7.0
_CLEAR_SHARE = 0.25  # of the scene's brightness: no plant differs this much in one band alone
_SHOULDER = 0.15  # a feature is wider than a band if its neighbours have this share of its height
_MOST_ALIKE_NEIGHBOURS = 2  # of eight; each pixel of a 2 x 2 lesion has three
_FEWEST_AT_A_LEVEL = 4
_DEAD_SPREAD = 0.25  # a dead element varies down its column by less than this share of its neighbours
_FEWEST_ROWS = 8  # with a value, to show that an element is dead
_ROWS_SAMPLED, _PIXELS_SAMPLED, _PIXELS_MODELLED = 24, 128, 2000
_MOST_SHAPES, _FILLING_STEPS = 12, 6
_FEWEST_SHARING = 20
_BANDS_AROUND = np.array([(0, band) for band in range(-30, 31)])
_BESIDE = np.array([(0, 0, band) for band in (-2, -1, 1, 2)])
_AROUND = np.array([(row, col, 0) for row in (-1, 0, 1) for col in (-1, 0, 1) if row or col])

Places = tuple[Array, ...]  # rows, columns and bands


class Replacements(NamedTuple):
    places: Places
    values: Array
    sigma: Array


def replacements(values: Array) -> Replacements | None:
    """Return what belongs in the place of the stuck values of (row, col, band), if it has any."""
    means = column_means(values)
    sample = some_pixels(values.shape, _PIXELS_SAMPLED)
    brightness = float(np.quantile(quantile_down(np.abs(values[sample]), 0.9), 0.75))
    if not brightness:
        return None
    noise = np.pad(robust_sigma(_peaks(values[sample] - means[sample[1]])), 1, "edge") + 1e-6 * brightness
    noise = np.maximum(noise, ndimage.uniform_filter1d(noise, 9) / 2)  # a band of gaps shows too little
    dead = _dead(values, means, noise, brightness)
    if dead is None and not _has_tall_peak(values, means, noise, brightness):
        return None
    dead = np.zeros(values.shape, bool) if dead is None else dead
    peaks = np.pad(_peaks(values - means), [(0, 0), (0, 0), (1, 1)])
    hot = _suspects(peaks[..., 1:-1], noise) & ~dead
    for _ in range(2):  # the first model lacks the suspects' neighbouring bands too, so a second confirms
        model = _filled(values, dead | hot)
        hot = _hot(values, np.where(dead, 0, values - model), peaks, hot, noise, brightness)
        if not (stuck := (dead | hot) & np.isfinite(values)).any():
            return None
    places = np.nonzero(stuck)
    neighbours_sigma = robust_sigma(_nearby(values, places, _AROUND) - model[places])
    # Where the pixel has no other band, only its neighbours say what it held.
    sigma = np.where(stuck.all(axis=2)[places[:2]], neighbours_sigma, noise[places[2]])
    return Replacements(places, model[places], sigma)


def _peaks(spectra: Array) -> Array:
    """Return how far each inner band stands above the mean of its two neighbours."""
    peaks = spectra[..., 2:] + spectra[..., :-2]
    peaks *= -0.5
    peaks += spectra[..., 1:-1]
    return np.asarray(peaks)


def _has_tall_peak(values: Array, means: Array, noise: Array, brightness: float) -> bool:
    """The quick test that spares a sound cube all other work. An end band shows at half its height."""
    limit = np.maximum(_CLEAR_SIGMAS * noise[1:-1], _CLEAR_SHARE / 2 * brightness)
    shared = _peaks(means)
    for row in values:
        peaks = _peaks(row)
        peaks -= shared
        if not (is_tall := np.abs(peaks, out=peaks) > limit).any():
            continue
        # A bright pixel, or one under a cloud, is noisier than the rest in the bands around, too.
        cols, bands = np.nonzero(is_tall)
        around = _nearby(peaks, (cols, bands), _BANDS_AROUND)
        if np.any(peaks[cols, bands] > _CLEAR_SIGMAS * robust_sigma(around)):
            return True
    return False


def _suspects(peaks: Array, noise: Array) -> Array:
    """Mark the peaks that most of the surrounding pixels lack."""
    limit = _SUSPECT_SIGMAS * noise[1:-1]
    inner = np.abs(peaks) > limit
    places = np.nonzero(inner)
    usual = quantile_down(_nearby(peaks, places, _AROUND), 0.5)
    inner[places] = np.abs(peaks[places] - usual) > limit[places[2]]
    return np.pad(inner, [(0, 0), (0, 0), (1, 1)], "edge")


def _dead(values: Array, means: Array, noise: Array, brightness: float) -> Array | None:
    """Mark what does not answer to light: an element all down its column, or a pixel in all its bands."""
    elements, pixels = _dead_elements(values, means, noise), _dead_pixels(values, brightness)
    return elements | pixels[..., None] if elements.any() or pixels.any() else None


def _dead_elements(values: Array, means: Array, noise: Array) -> Array:
    rows = values[:: -(-len(values) // _ROWS_SAMPLED)]
    spread = np.fmax.reduce(rows) - np.fmin.reduce(rows)
    padded = np.pad(spread, 1)
    along, across = np.fmax(padded[1:-1, 2:], padded[1:-1, :-2]), np.fmax(padded[2:, 1:-1], padded[:-2, 1:-1])
    is_still = spread < _DEAD_SPREAD * np.minimum(along, across)
    if not is_still.any():
        return np.asarray(is_still)
    is_still &= np.count_nonzero(np.isfinite(rows), axis=0) >= _FEWEST_ROWS
    stands_out = np.pad(np.abs(_peaks(means)), [(0, 0), (1, 1)], "edge") > _SUSPECT_SIGMAS * noise
    return np.asarray(is_still & stands_out)


def _dead_pixels(values: Array, brightness: float) -> Array:
    """A masked or saturated area is flat too, so only lone pixels and lines count."""
    first = values[..., 0]
    flat = (first == values[..., -1]) & ((first == 0) | (first >= brightness))
    flat[flat] = (values[flat] == first[flat][:, None]).all(axis=1)
    alike = ndimage.convolve(flat.astype(int), np.ones((3, 3), int), mode="constant") - 1
    is_area = ndimage.binary_propagation(flat & (alike > _MOST_ALIKE_NEIGHBOURS), np.ones((3, 3)), flat)
    return np.asarray(flat & ~is_area)


def _nearby(layer: Array, places: Places, shifts: Array) -> Array:
    """Return (shift, place): what lies at these shifts from each place, and NaN outside the layer."""
    shifted = [own + shifts[:, axis, None] for axis, own in enumerate(places)]
    inside = np.all(
        [(each >= 0) & (each < length) for each, length in zip(shifted, layer.shape, strict=True)], axis=0
    )
    return np.where(inside, layer[tuple(each * inside for each in shifted)], np.float32(np.nan))


def _filled(values: Array, doubted: Array) -> Array:
    """Return a model of the cube that the doubted values have no part in.

    They start as the median of the bands beside them, or else of the pixels around. Projecting each pixel
    onto the scene's main spectra, again and again, then leads them to what its other bands predict. Each
    column keeps its own mean, stripes included.
    """
    places = np.nonzero(doubted)
    filled = np.where(doubted, np.float32(np.nan), values)
    guesses = np.full(len(places[0]), np.nan, np.float32)
    for shifts in (_AROUND, 2 * _BESIDE, _BESIDE):
        nearby = _nearby(filled, places, shifts)
        guesses = np.where(np.isnan(nearby).all(axis=0), guesses, quantile_down(nearby, 0.5))
    filled[places] = guesses
    unknown, model = doubted | np.isnan(filled), filled
    for step in range(_FILLING_STEPS):
        means = np.nan_to_num(column_means(filled))
        centred = filled - means
        if step == 0:
            np.nan_to_num(centred, copy=False)
        if step % 3 == 0:
            shapes = _common_shapes(centred)
        model = centred @ shapes.T @ shapes
        model += means
        np.copyto(filled, model, where=unknown)
    return model


def _common_shapes(centred: Array) -> Array:
    """Return the spectra that many pixels share. A model that knew a lesion would hide its extent."""
    spectra = centred[some_pixels(centred.shape, _PIXELS_MODELLED)]
    shapes = main_shapes(spectra, min(_MOST_SHAPES, spectra.shape[1] // 4, len(spectra) // 8))
    energies = (spectra @ shapes.T).astype(float) ** 2
    # If n pixels have a shape alike, (sum of energies)^2 / (sum of their squares) is n.
    least = min(_FEWEST_SHARING, len(spectra) // 8)
    return np.asarray(shapes[energies.sum(axis=0) ** 2 > least * np.sum(energies**2, axis=0)])


def _hot(
    values: Array, errors: Array, peaks: Array, suspects: Array, noise: Array, brightness: float
) -> Array:
    """Judge the suspects by their errors against the model."""
    places = np.nonzero(suspects)
    error, sigma = errors[places], noise[places[2]]
    size, sign = np.abs(error), np.sign(error)

    far_left, left, right, far_right = ~(
        sign * _nearby(errors, places, _BESIDE) > _SHOULDER * size + 2 * sigma
    )
    # Two hot values may lie side by side.
    is_narrow = (left & (right | far_right)) | (right & far_left)  # each says that the error there is low
    around = np.fmax(*(sign * _nearby(layer, places, _AROUND) for layer in (errors, peaks)))
    alike = np.count_nonzero(around > size / 2, axis=0)
    # A pixel under a cloud, or unlike all others, fits the model badly in every band.
    misfit = np.maximum(robust_sigma(np.moveaxis(errors / noise, 2, 0)), 1)[places[:2]]
    is_tall = size > np.maximum(_CLEAR_SIGMAS * sigma * misfit, _CLEAR_SHARE * brightness)
    found = is_tall & is_narrow & (alike <= _MOST_ALIKE_NEIGHBOURS)
    # Values stick at a few levels, such as 0 and full scale. Once a level is known, less evidence will do.
    for side in (sign > 0, sign < 0):
        if (clear := values[places][found & side]).size >= _FEWEST_AT_A_LEVEL:
            level = np.median(clear)
            scatter = float(robust_sigma(clear - level))
            is_extreme = scatter == 0 or abs(level) <= scatter or level >= brightness
            is_there = (np.abs(values[places] - level) <= 4 * scatter) & (scatter <= 2 * sigma)
            found |= side & is_extreme & is_there & (size > 3 * sigma)
    # Whatever the model says, the value must stand out from the pixel's own bands.
    stands_out = np.sum(sign * (values[places] - _nearby(values, places, _BESIDE)) > size / 2, axis=0) > 0
    hot = np.zeros(values.shape, bool)
    hot[places] = found & stands_out
    return hot
