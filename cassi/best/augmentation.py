"""Varied training crops from a few real cubes: rescaled, recoloured, relit and mixed with synthetic ones.

The random ranges here are assumed. They are meant to be broad, not to match a particular camera.
"""

import numpy as np
import skimage.data
from scipy import fft, ndimage
from skimage.transform import downscale_local_mean

from cassi.cubes import cut
from hscube.cube import Array
from hscube.light import detected_sun
from hscube.synthetic import dead_leaves, log_uniform, smooth_curves, synthetic_scene

CROP = 32
_SIDE = 72  # of a synthetic scene
_MARGIN = 4  # trimmed after blurring, which wraps around the edges
_REAL_SHARE = 0.4
# Only photographs that scikit-image ships inside its package, so that nothing is downloaded.
_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")


class CropSource:
    """Draws (row, col, band) crops with a peak of about 1 or less."""

    def __init__(
        self, cubes: list[Array], wavelengths_nm: Array, synthetic: int, rng: np.random.Generator
    ) -> None:
        self._rng, self._bands = rng, len(wavelengths_nm)
        sun = detected_sun(wavelengths_nm) + 1e-3
        self._sun_lines = sun / ndimage.gaussian_filter1d(sun, 3, mode="nearest")
        self._real, self._shares = _pyramid(cubes)
        self._photos, self._photo_shares = _pyramid(
            [(getattr(skimage.data, name)() / np.float32(255)) ** 2.2 for name in _PHOTOGRAPHS]
        )
        spectra = np.array([self._real_crop(1)[0, 0] @ self._warp() for _ in range(3000)]).clip(0)
        brightness = spectra.mean(axis=1)
        spectra = spectra[brightness >= np.quantile(brightness, 0.4)]  # dark spectra are mostly noise
        self._spectra = spectra / (spectra.max(axis=1, keepdims=True) + 0.1)
        self._synthetic = [self._synthesise().astype(np.float16) for _ in range(synthetic)]

    def batch(self, count: int, side: int = CROP) -> Array:
        """Return `count` crops as float32 (count, side, side, band)."""
        return np.array([self._draw(side) for _ in range(count)], np.float32)

    def _draw(self, side: int) -> Array:
        rng = self._rng
        if rng.random() < _REAL_SHARE:
            crop = self._real_crop(side)
            if rng.random() < 0.15:  # edges between materials that never met
                crop = crop + rng.uniform(0.2, 1) * self._real_crop(side)
            recolour = self._warp() if rng.random() < 0.7 else np.eye(self._bands)
        else:
            crop = cut(self._synthetic[rng.integers(len(self._synthetic))], side, rng).astype(np.float32)
            recolour = self._warp() if rng.random() < 0.5 else np.eye(self._bands)
        crop = crop @ (recolour * self._light()).astype(np.float32)
        return np.asarray(crop * min(log_uniform(rng, 0.45, 1.9), 1.3 / (crop.max() + 1e-6)))

    def _real_crop(self, side: int) -> Array:
        return cut(self._real[self._rng.choice(len(self._real), p=self._shares)], side, self._rng)

    def _warp(self) -> Array:
        """A (band, band) matrix that slides, stretches and sometimes mirrors spectra along their axis."""
        rng, bands = self._rng, np.arange(self._bands)
        shifts = rng.normal(0, 0.07 * self._bands, 3)
        source = np.clip(bands + np.interp(bands, np.linspace(0, bands[-1], 3), shifts), 0, bands[-1])
        weights = np.maximum(0, 1 - np.abs(bands[:, None] - source))
        return np.asarray(weights[::-1] if rng.random() < 0.15 else weights)

    def _light(self) -> Array:
        """A lamp's colour, the sun's absorption lines and each band's calibration error."""
        rng = self._rng
        tint = rng.choice([0.03, 0.15, 0.4]) * smooth_curves(1, self._bands, rng)[0]
        ripple = log_uniform(rng, 0.004, 0.05) * rng.standard_normal(self._bands)
        return np.asarray(np.exp(tint + ripple) * self._sun_lines ** (rng.random() < 0.2))

    def _synthesise(self) -> Array:
        rng = self._rng
        kind = rng.random()
        if kind < 0.35:
            scene = synthetic_scene(self._spectra, _SIDE, _SIDE, rng)
        elif kind < 0.7:
            scene = self._repaint()
        else:
            labels = dead_leaves(2 * _SIDE, 2 * _SIDE, rng)[0] % 3
            cover = downscale_local_mean(np.eye(3, dtype=np.float32)[labels], (2, 2, 1))
            scene = np.sum([cover[..., layer, None] * self._repaint() for layer in range(3)], axis=0)
        return self._photograph(scene)

    def _repaint(self) -> Array:
        """Keep the shapes and shading of a photograph or a real cube, and give its colours new spectra."""
        rng = self._rng
        if rng.random() < 0.6:
            colours = cut(self._photos[rng.choice(len(self._photos), p=self._photo_shares)], _SIDE, rng)
        else:
            thirds = np.array_split(self._real_crop(_SIDE).clip(0), 3, axis=2)
            colours = np.stack([third.sum(axis=2) for third in thirds], axis=2)
        brightness = colours.mean(axis=2, keepdims=True)
        hue = ndimage.gaussian_filter(colours / (brightness + 0.1 * brightness.mean() + 1e-6), (0.6, 0.6, 0))
        hue = (hue - hue.mean(axis=(0, 1))) / (hue.std(axis=(0, 1)).mean() + 0.05)
        paints = np.array([self._paint() for _ in range(rng.integers(2, 7))], np.float32)
        affinity = hue @ rng.normal(0, log_uniform(rng, 0.2, 2), (3, len(paints))).astype(np.float32)
        shares = np.exp(affinity - affinity.max(axis=2, keepdims=True))
        paint = shares / shares.sum(axis=2, keepdims=True) @ paints
        shading = brightness / (brightness.max() + 1e-6)
        # Light in a fold reflects more than once, so its colour is deeper. A highlight stays white.
        depth = 1 + rng.uniform(0, 0.6) * (0.5 - shading)
        return np.asarray(shading * (paint + 1e-4) ** depth + rng.uniform(0, 0.3) * shading**6, np.float32)

    def _paint(self) -> Array:
        """A real spectrum, or a dye: a white base seen through a few absorption bands."""
        rng = self._rng
        if rng.random() < 0.55:
            return np.asarray(self._spectra[rng.integers(len(self._spectra))])
        centres, widths = rng.uniform(-0.15, 0.9, (2, 1)), rng.uniform(0.06, 0.25, (2, 1))
        bands = np.exp(
            -0.5 * np.abs((np.linspace(0, 1, self._bands) - centres) / widths) ** rng.uniform(2, 3)
        )
        return np.asarray(
            rng.uniform(0.01, 0.08) + rng.uniform(0.4, 0.9) * np.exp(-rng.uniform(0, 4, 2) @ bands)
        )

    def _photograph(self, scene: Array) -> Array:
        """Add what a real camera adds: focus and position that change with the band, flare and noise."""
        rng, position = self._rng, np.linspace(0, 1, self._bands, dtype=np.float32)
        if rng.random() < 0.8:
            defocus = log_uniform(rng, 0.3, 3) * np.abs(position - rng.uniform(0.2, 0.8))
            defocus += rng.uniform(0, 2.5) * (rng.random() < 0.5) * np.exp(-position / 0.07)
            variance = defocus**2 + log_uniform(rng, 0.1, 1.5) ** 2
            shift = log_uniform(rng, 0.01, 0.3) * smooth_curves(2, self._bands, rng)
            down, across = fft.fftfreq(_SIDE)[:, None, None], fft.rfftfreq(_SIDE)[:, None]
            # A Gaussian blur and a shift, in the Fourier domain.
            lens = np.exp(-2 * np.pi**2 * variance * down**2 - 2j * np.pi * down * shift[0]) * np.exp(
                -2 * np.pi**2 * variance * across**2 - 2j * np.pi * across * shift[1]
            )
            scene = fft.irfft2(fft.rfft2(scene, axes=(0, 1)) * lens, axes=(0, 1)).astype(np.float32)
        scene = scene[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        scene = scene + log_uniform(rng, 0.001, 0.02) * (1 + rng.uniform(0, 4) * np.exp(-position / 0.07))
        noise = log_uniform(rng, 3e-4, 5e-3) * (1 + rng.uniform(0, 4) * np.exp(-position / 0.1))
        grain = rng.standard_normal(scene.shape, np.float32)
        return np.asarray(scene + noise * np.sqrt(scene.clip(0) + 0.05) * grain)


def _pyramid(images: list[Array]) -> tuple[list[Array], Array]:
    """Return the images at several scales, and how often to draw from each."""
    levels, weights = [], []
    for image in images:
        for factor in (1, 2, 3):
            rows, cols = (size - size % factor for size in image.shape[:2])
            if factor == 1 or min(rows, cols) >= CROP * factor:
                levels.append(
                    downscale_local_mean(image[:rows, :cols], (factor, factor, 1)).astype(np.float32)
                )
                weights.append((rows * cols) ** 0.75 / factor)
    return levels, np.array(weights) / sum(weights)
