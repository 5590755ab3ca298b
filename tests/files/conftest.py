from typing import NamedTuple

import numpy as np
import pytest

from hscube.cube import Cube, Flag
from scanner.cli.main import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def hsscan(capsys):
    def command(*arguments):
        capsys.readouterr()
        return Outcome(run([str(each) for each in arguments]), *capsys.readouterr())

    return command


@pytest.fixture
def cube():
    """A small cube with everything that a file can lose."""
    rng = np.random.default_rng(0)
    values = rng.random((4, 5, 31), np.float32)
    flags = np.zeros(values.shape, np.uint8)
    values[1, 2], flags[1, 2] = np.nan, Flag.MISSING
    attrs = {"site": "Zürich }\nbands = 9 <b>&", "pitch_deg": 0.2, "exposures_ms": [10.0, 50.0]}
    return Cube(values, np.linspace(400.123, 1000.456, 31), values / 100, flags, attrs)
