"""Scenes with a known truth, and noisy exposures of them."""

from functools import cache, lru_cache

import numpy as np
from scipy.interpolate import PchipInterpolator

from hscube.crop import crop_scene
from hscube.light import FLAME_AXIS_NM, detected_sun
from restore.training.simulated_data import noise_variance

NM = FLAME_AXIS_NM[(FLAME_AXIS_NM > 420) & (FLAME_AXIS_NM < 900)]
WHITE_10_MS = 2600 * detected_sun(NM)


@cache
def crop(rows=24, cols=32, seed=0):
    scene = crop_scene(rows, cols, seed)
    return PchipInterpolator(scene.cube.bands_nm, scene.cube.values, axis=2)(NM).astype(np.float32)


def exposed(truth, exposure_ms=10, seed=0):
    """Return an exposure and its sigma."""
    std = np.sqrt(noise_variance(truth, WHITE_10_MS * exposure_ms / 10))
    return truth + std * _unit_noise(truth.shape, seed), std


@lru_cache(maxsize=4)
def _unit_noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values, dtype=float))))


def gain_db(restored, noisy, truth):
    return 20 * np.log10(rms(noisy - truth) / rms(restored - truth))
