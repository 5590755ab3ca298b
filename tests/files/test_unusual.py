from dataclasses import replace

import numpy as np
import pytest

from hscube.crop import crop_scene
from hscube.cube import Flag
from hscube.errors import InputError
from scanner.analysis.canopy import vegetation_mask
from scanner.analysis.unusual import unusual_pixels


def noisy(cube, sigma=0.004):
    values = np.random.default_rng(0).normal(cube.values, sigma).astype(np.float32)
    return replace(cube, values=values, noise=values * 0 + sigma, flags=np.zeros(values.shape, np.uint8))


@pytest.mark.parametrize("seed", [100, 101, 102])
def test_finds_the_lesions_and_not_shade_or_leaf_edges(seed):
    scene = crop_scene(30, 40, seed)
    found = unusual_pixels(noisy(scene.cube)).mask
    assert found[scene.lesions].mean() > 0.9
    assert (found & ~scene.lesions).sum() < 0.01 * scene.leaves.sum()


def test_the_plant_mask_follows_the_leaves():
    scene = crop_scene(30, 40)
    plants = vegetation_mask(noisy(scene.cube))
    assert plants[scene.leaves & ~scene.lesions].mean() > 0.99
    assert (plants == scene.leaves).mean() > 0.85


def test_noise_alone_is_not_unusual():
    scene = crop_scene(30, 40)
    leaf = scene.cube.values[scene.leaves].mean(axis=0)
    sigma = np.where(np.arange(30) < 5, 0.03, 0.004)[:, None, None]  # five rows under a cloud
    cube = noisy(replace(scene.cube, values=np.tile(leaf, (30, 40, 1))), sigma)
    assert unusual_pixels(cube).mask.mean() < 0.002


def test_flagged_pixels_get_no_score():
    cube = noisy(crop_scene(30, 40).cube)
    cube.flags[:3], cube.flags[3] = Flag.PANEL, Flag.UNSTEADY_LIGHT
    assert np.isnan(unusual_pixels(cube).score[:4]).all()


def test_too_few_plants_are_refused():
    with pytest.raises(InputError, match="needs 50 pixels of plants"):
        unusual_pixels(crop_scene(5, 5).cube)
