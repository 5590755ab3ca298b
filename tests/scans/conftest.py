import numpy as np
import pytest

from hscube.crop import crop_scene
from testkit.rig import BenchRig
from testkit.scenes import blurred


@pytest.fixture
def bench(tmp_path):
    """Return a maker of simulated rigs, each in its own folder."""
    numbers = iter(range(100))
    return lambda config=None, **simulation: BenchRig(tmp_path / str(next(numbers)), config, **simulation)


@pytest.fixture(scope="session")
def smooth_crop():
    return blurred(crop_scene(12, 16, seed=3).cube, 1.5)


class StopAfter:
    """A control that asks for a stop, or runs `action` once, at the scan's n-th look at it."""

    def __init__(self, looks, action=None):
        self.looks, self.action = looks, action

    def stop_requested(self):
        self.looks -= 1
        if self.action and self.looks == 0:
            self.action()
        return self.looks <= 0 and not self.action

    def report(self, progress):
        assert np.isfinite(progress.seconds_left)


@pytest.fixture(scope="session")
def after():
    return StopAfter
