"""Scenes whose scans can be judged, and the measures that judge them."""

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.transform import resize

from hscube.crop import crop_scene
from hscube.cube import Cube, Flag
from testkit.rig import compute_reflectance

DARK, BRIGHT, BAR = 0.1, 0.9, 10


def blurred(cube: Cube, sigma_pixels: float, shape=None) -> Cube:
    """Return a scene resampled to `shape`, then blurred by a Gaussian."""
    values = cube.values.astype(np.float32)
    if shape:
        values = resize(values, shape, order=1, mode="edge", anti_aliasing=False)
    return Cube(gaussian_filter(values, (sigma_pixels, sigma_pixels, 0), mode="nearest"), cube.wavelengths_nm)


def closed_canopy(rows, cols, seed=0, sickness=0.0) -> Cube:
    """Return leaves with no soil between them. A sickness of 1 doubles their red."""
    crop = crop_scene(rows, cols, seed, fine=True).cube
    red, infrared = (crop.values[..., np.searchsorted(crop.bands_nm, nm)] for nm in (670, 800))
    leaf = np.median(crop.values[infrared > 8 * red], axis=0)
    leaf = leaf + sickness * np.interp(670, crop.bands_nm, leaf) * (1 - leaf / leaf.max())
    return Cube((infrared / np.quantile(infrared, 0.8))[..., None] * leaf, crop.bands_nm)


def within(cube, low_nm, high_nm):
    return cube.select(bands=slice(*np.searchsorted(cube.bands_nm, (low_nm, high_nm))))


def bars(rows, cols, upright=True):
    along = np.arange(cols if upright else rows) // BAR % 2 * (BRIGHT - DARK) + DARK
    picture = np.broadcast_to(along if upright else along[:, None], (rows, cols))
    return Cube(np.dstack([picture, picture]).astype(np.float32), np.array([400.0, 1000.0]))


def edges(cube, nm, upright=True):
    """Return (line, edge): how far each edge is from its true place, and its 10-90% width, in pixels."""
    picture = (within(cube, nm - 20, nm + 20).values.mean(axis=2) - DARK) / (BRIGHT - DARK)
    picture = picture if upright else picture.T
    starts = np.arange(BAR, picture.shape[1] - 3, BAR)
    profiles = picture[:, starts[:, None] + np.arange(-3, 3)]
    profiles = np.where((starts // BAR % 2)[:, None], profiles, 1 - profiles)
    # Plateaus are measured beside each edge, so that an error of level is not taken for one of place.
    outer = picture[:, starts[:, None] + np.array([-5, -4, 3, 4])]
    outer = np.where((starts // BAR % 2)[:, None], outer, 1 - outer).mean(axis=(0, 1))
    profiles = (profiles - outer[:2].mean()) / (outer[2:].mean() - outer[:2].mean())
    rising = np.maximum.accumulate(profiles, axis=2)
    widths = np.apply_along_axis(
        lambda each: np.diff(np.interp([0.1, 0.9], each, np.arange(6)))[0], 2, rising
    )
    return 3 - profiles.sum(axis=2), widths


def misses_and_flags(rig, folder, other_white=None, compute=compute_reflectance):
    """Return which pixels' mean over 450-850 nm is over 3% from the scene's, and which are flagged."""
    cube = within(compute(folder, other_white=other_white), 450, 850)
    error = cube.values.mean(axis=2) / rig.truth(folder, cube.bands_nm).mean(axis=2) - 1
    return ~(np.abs(error) <= 0.03), (cube.flags & Flag.UNSTEADY_LIGHT).any(axis=2)
