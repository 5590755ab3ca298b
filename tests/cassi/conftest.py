import numpy as np
import pytest

from hscube.cube import Cube
from hscube.formats import write_cube
from hscube.synthetic import smooth_curves, synthetic_scene


@pytest.fixture(scope="session")
def make_scene():
    def make(rows, cols, bands=31, seed=0):
        rng = np.random.default_rng(seed)
        scene = synthetic_scene(0.3 * np.exp(0.5 * smooth_curves(20, bands, rng)), rows, cols, rng)
        return scene / scene.max()

    return make


@pytest.fixture(scope="session")
def train_folder(tmp_path_factory, make_scene):
    folder = tmp_path_factory.mktemp("train")
    for seed in range(3):
        write_cube(folder / f"{seed}.npz", Cube(make_scene(40, 64, seed=seed), np.arange(400.0, 701.0, 10.0)))
    return folder
