"""Varied synthetic scenes from a library of spectra, for training where real cubes are few."""

import numpy as np
from scipy import fft, ndimage

from hscube.cube import Array


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose order of magnitude is uniform between two bounds."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def fractal_noise(rows: int, cols: int, rng: np.random.Generator, slope: float = 1.5) -> Array:
    """Return a (row, col) field of zero mean and unit variance whose amplitudes fall as frequency^-slope."""
    frequency = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(cols))
    frequency[0, 0] = np.inf
    field = fft.irfft2(fft.rfft2(rng.standard_normal((rows, cols))) * frequency**-slope, (rows, cols))
    return np.asarray(field / (field.std() + 1e-12), np.float32)


def dead_leaves(rows: int, cols: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Pile up ellipses and rectangles of all sizes. Return each pixel's shape number and its shading.

    Occlusion with power-law sizes gives the edge statistics of natural images (Lee, Mumford and
    Huang, 2001). Shape 0 is the background. Shading is positive and about 1.
    """
    size = max(rows, cols, 8)
    smallest, boxy = log_uniform(rng, size / 60, size / 5), rng.choice([0.0, 0.3, 1.0], p=[0.5, 0.35, 0.15])
    relief, common_angle = rng.uniform(0, 0.6), rng.uniform(0, np.pi)
    count = int(np.clip(rng.uniform(0.05, 0.4) * rows * cols / smallest**2, 3, 300))
    radii = np.minimum(smallest / rng.random(count) ** 0.6, size / 2)
    labels, shading = np.zeros((rows, cols), np.int32), np.ones((rows, cols), np.float32)
    for label, radius in enumerate(radii, start=1):
        row, col, stretch = rng.uniform(0, rows), rng.uniform(0, cols), log_uniform(rng, 1, 3)
        reach = 1.5 * radius * stretch
        top, left = int(max(0, row - reach)), int(max(0, col - reach))
        bottom, right = int(min(rows, row + reach + 1)), int(min(cols, col + reach + 1))
        down, across = np.arange(top, bottom)[:, None] - row, np.arange(left, right) - col
        angle = common_angle if boxy == 1 else rng.uniform(0, np.pi)  # fields and plots lie parallel
        along = (across * np.cos(angle) + down * np.sin(angle)) / (radius * stretch)
        aside = (down * np.cos(angle) - across * np.sin(angle)) * stretch / radius
        distance = np.maximum(along**2, aside**2) if rng.random() < boxy else along**2 + aside**2
        inside = distance < 1
        level, tilt, roll, bulge = relief * rng.standard_normal(4) * (0.7, 0.5, 0.5, 0.6)
        light = np.exp(level + tilt * along[inside] + roll * aside[inside] - abs(bulge) * distance[inside])
        labels[top:bottom, left:right][inside] = label
        shading[top:bottom, left:right][inside] = light
    return labels, shading


def smooth_curves(count: int, bands: int, rng: np.random.Generator) -> Array:
    """Return (count, bands) random curves of about unit variance, with a few broad swings each."""
    orders = np.arange(1, 13)
    amplitudes = rng.standard_normal((count, orders.size)) * orders ** -rng.uniform(0.8, 2)
    return np.asarray(amplitudes @ np.cos(np.pi * orders[:, None] * np.linspace(0, 1, bands)), np.float32)


def _palette(spectra: Array, rng: np.random.Generator) -> Array:
    """A few library spectra, some or all of them tinted or replaced by paint-like ones."""
    count, bands = int(log_uniform(rng, 2, 16)), spectra.shape[1]
    natural = spectra[rng.integers(len(spectra), size=count)]
    natural = natural * np.exp(rng.uniform(0, 0.3) * smooth_curves(count, bands, rng))
    paints = 0.02 + 0.8 / (
        1 + np.exp(rng.normal(0.5, 1, (count, 1)) + 2.5 * smooth_curves(count, bands, rng))
    )
    painted = rng.random((count, 1)) < rng.choice([0.0, 0.3, 1.0])
    return np.asarray(np.where(painted, paints, natural), np.float32)


def _texture(rows: int, cols: int, rng: np.random.Generator) -> Array:
    field = fractal_noise(rows, cols, rng, rng.uniform(0.5, 2.2))
    if rng.random() < 0.2:  # crop rows, veins or weave
        angle, period = rng.uniform(0, np.pi), log_uniform(rng, 4, 30)
        position = np.arange(rows)[:, None] * np.sin(angle) + np.arange(cols) * np.cos(angle)
        field = 0.4 * field + np.sin(2 * np.pi * position / period + fractal_noise(rows, cols, rng, 3))
    return field.astype(np.float32)


def synthetic_scene(spectra: Array, rows: int, cols: int, rng: np.random.Generator) -> Array:
    """Return a float32 (row, col, band) scene in 0..1, made of `spectra` (spectrum, band).

    Shapes get a material each, then texture, mixing with a second material, shadows, small spots
    and the blur of a lens. The scene is drawn at twice its size, so edge pixels are mixed.
    """
    fine = 2 * rows, 2 * cols
    labels, shading = dead_leaves(*fine, rng)
    palette, shapes = _palette(spectra, rng), labels.max() + 1
    materials = np.eye(len(palette), dtype=np.float32)
    first, second = materials[rng.integers(len(palette), size=(2, shapes))]
    mixing = log_uniform(rng, 0.02, 0.5) * (rng.standard_normal(shapes)[labels] + _texture(*fine, rng))
    share = np.minimum(np.abs(mixing), 1).astype(np.float32)[..., None]
    abundances = first[labels] * (1 - share) + second[labels] * share

    for _ in range(rng.integers(12) * (rng.random() < 0.4)):
        row, col, side = rng.integers(fine[0]), rng.integers(fine[1]), rng.integers(2, 7)
        spot = abundances[row : row + side, col : col + side]
        spot += rng.uniform(0.2, 1) * (materials[rng.integers(len(palette))] - spot)

    roughness = log_uniform(rng, 0.01, 0.4) * rng.random(shapes)[labels]
    shading = shading * np.exp(
        roughness * _texture(*fine, rng) + rng.uniform(0, 0.3) * fractal_noise(*fine, rng, 3)
    )
    if rng.random() < 0.4:
        shade = 1 / (1 + np.exp(log_uniform(rng, 2, 15) * (fractal_noise(*fine, rng, 2.5) + 0.5)))
        shading *= 1 - rng.uniform(0.4, 0.97) * shade
    abundances *= shading[..., None]

    abundances = (
        abundances[::2, ::2] + abundances[1::2, ::2] + abundances[::2, 1::2] + abundances[1::2, 1::2]
    ) / 4
    blur = log_uniform(rng, 0.25, 2.0)
    scene = ndimage.gaussian_filter(abundances, (blur, blur, 0)) @ palette
    brightest = np.percentile(scene.max(axis=2), 99) + 1e-6
    return np.asarray(np.clip(scene * (rng.uniform(0.4, 0.95) / brightest), 0, 1), np.float32)
