"""The one rule for a cube's scale.

A scale that the user gives comes first, then the file's own. With neither, floats mean themselves, and whole
numbers may be anything: they are read with an assumed scale, and refused wherever reflectance is needed.
"""

from typing import Any

import numpy as np

from hscube.cube import Array, Cube
from hscube.errors import InputError

ASSUMED_SCALE = "assumed_scale"  # an attribute: the values are a camera's whole numbers divided by this
MAX_REFLECTANCE = 3.0  # far above any crop, and far below one in percent
_DIMMEST_SCENE = 0.008  # the brightest values of a black panel, or of water, lie well above this
_USUAL_SCALES = (100, 255, 10_000, 65_535)
_SAMPLED_VALUES = 200_000


def full_scale(dtype: np.dtype[Any]) -> int:
    """Return the scale that is assumed for a type: an unsigned type's largest number, else 1."""
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else 1


def require_scale(cube: Cube) -> None:
    """Refuse whole numbers of which nobody has said what they mean."""
    if ASSUMED_SCALE in cube.attrs:
        brightest = _brightest(_sample(cube)) * float(cube.attrs[ASSUMED_SCALE])
        raise InputError(
            f"The cube holds whole numbers up to about {brightest:,.0f} and gives no scale, so they may not "
            f"be reflectance. {_advice(brightest)}"
        )


def require_fractions(cube: Cube) -> None:
    """Refuse values that are far too large or too small for reflectance from 0 to 1."""
    sample = _sample(cube)
    brightest = _brightest(sample)
    if sample.size and np.mean(sample > MAX_REFLECTANCE) > 0.25:
        raise InputError(
            f"Reflectance runs from 0 to 1, and these values are around {np.median(sample):.4g}. "
            + _advice(brightest)
        )
    if 0 < brightest < _DIMMEST_SCENE:
        raise InputError(
            f"Reflectance runs from 0 to 1, and these values only reach {brightest:.2g}. Check the scale."
        )


def _advice(brightest: float) -> str:
    scale = next((each for each in _USUAL_SCALES if brightest <= 1.5 * each), _USUAL_SCALES[-1])
    return (
        f"If {scale:,} means 100% reflectance, add `--scale {scale}`. "
        "Raw counts need `hsscan convert` with --white and --dark."
    )


def _sample(cube: Cube) -> Array:
    """Return some of the finite values, leaving out the zeros that pad a mosaic."""
    values = cube.values[..., :: cube.values.shape[2] // 32 + 1]
    step = int(np.sqrt(values.size / _SAMPLED_VALUES)) + 1
    values = values[::step, ::step]
    return np.asarray(values[np.isfinite(values) & (values != 0)])


def _brightest(sample: Array) -> float:
    return float(np.quantile(sample, 0.999)) if sample.size else 0.0
