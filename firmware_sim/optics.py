"""The simulator's own ray trace, so that an error in the scanner's pointing shows as a wrong cube."""

from math import cos, radians, sin

import numpy as np

from hscube.cube import Array

Vector = tuple[Array | float, Array | float, Array | float]
ALONG_THE_AXIS: Vector = (0.0, 0.0, 1.0)


def bk7_index(wavelengths_nm: Array) -> Array:
    square = (wavelengths_nm / 1000) ** 2
    terms = (
        1.03961212 / (square - 0.00600069867)
        + 0.231792344 / (square - 0.0200179144)
        + 1.01046945 / (square - 103.560653)
    )
    return np.asarray(np.sqrt(1 + square * terms))


def _refract(ray: Vector, normal: Vector, ratio: Array) -> tuple[Array, Array, Array]:
    cosine = ray[0] * normal[0] + ray[1] * normal[1] + ray[2] * normal[2]
    along = ratio * cosine
    push = np.sqrt((1 - ratio * ratio) + along * along) - along
    return (
        ratio * ray[0] + push * normal[0],
        ratio * ray[1] + push * normal[1],
        ratio * ray[2] + push * normal[2],
    )


def trace(
    angles_deg: Array, wedge_deg: float, index: Array, ray: Vector = ALONG_THE_AXIS
) -> tuple[Array, Array]:
    """Return (u, v) in degrees, each (sample, ...), for the prisms' angles (sample, 2).

    The two flat faces between the prisms are parallel, so together they leave the ray as it was.
    """
    angles = np.radians(angles_deg % 360).astype(index.dtype)
    tilt, upright = sin(radians(wedge_deg)), cos(radians(wedge_deg))
    across, up = tilt * np.cos(angles), tilt * np.sin(angles)
    inside = _refract(ray, (across[:, :1], up[:, :1], upright), 1 / index)
    x, y, _ = _refract(inside, (-across[:, 1:], -up[:, 1:], upright), index)
    sine = np.sqrt(x * x + y * y) + 1e-12
    degrees_per_sine = np.arcsin(sine) / sine * (180 / np.pi)
    return x * degrees_per_sine, y * degrees_per_sine
