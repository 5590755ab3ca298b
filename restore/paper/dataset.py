"""Make the paper's kind of data from any clean cube: 30 x 40 pixels of a FLAME at 10 and 200 ms."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from hscube.cube import Cube
from hscube.errors import InputError
from hscube.light import FLAME_AXIS_NM, detected_sun
from restore.paper.choices import GRID
from restore.training.pairs import Pair
from restore.training.simulated_data import expose, sampled

WHITE_PEAK_COUNTS_PER_MS = 57.5  # gives the paper's 19 dB at 10 ms
_END_SLACK_NM = 5.0  # an end band is about this wide


def simulated_pairs(
    name: str, cube: Cube, range_nm: tuple[float, float], count: int, rng: np.random.Generator
) -> list[Pair]:
    """Return `count` exposed crops of `cube`. They form one group, so that they are held out together."""
    own_nm = cube.bands_nm
    if own_nm[0] - _END_SLACK_NM > range_nm[0] or own_nm[-1] + _END_SLACK_NM < range_nm[1] or len(own_nm) < 2:
        raise InputError(
            f"{name} covers {own_nm[0]:g}-{own_nm[-1]:g} nm, not all of {range_nm[0]:g}-{range_nm[1]:g} nm."
        )
    nm = FLAME_AXIS_NM[(range_nm[0] <= FLAME_AXIS_NM) & (range_nm[1] >= FLAME_AXIS_NM)]
    values = np.nan_to_num(cube.values)
    gain = 0.9 / (np.percentile(values[..., own_nm <= range_nm[1] + 100], 99.5) + 1e-12)
    pairs = []
    for _ in range(count):
        spectra = PchipInterpolator(own_nm, gain * sampled(values, GRID, rng), axis=2)
        scene = np.clip(spectra(np.clip(nm, own_nm[0], own_nm[-1])), 0, 1).astype(np.float32)
        short, long = (
            Cube(expose(scene, ms * WHITE_PEAK_COUNTS_PER_MS * detected_sun(nm), rng), nm) for ms in (10, 200)
        )
        pairs.append(Pair(name, name, short, long))
    return pairs
