"""The simulator's own ray trace, so that an error in the scanner's pointing shows as a wrong cube."""

from math import cos, radians, sin

import numpy as np

from hscube.cube import Array

Vector = tuple[Array | float, Array | float, Array | float]
ALONG_THE_AXIS: Vector = (0.0, 0.0, 1.0)


def bk7_index(wavelengths_nm: Array) -> Array:
    """Sellmeier's equation with N-BK7's coefficients: n^2 = 1 + sum B l^2 / (l^2 - C), with l in um."""
    square = (wavelengths_nm / 1000) ** 2
    terms = (
        1.03961212 / (square - 0.00600069867)
        + 0.231792344 / (square - 0.0200179144)
        + 1.01046945 / (square - 103.560653)
    )
    return np.asarray(np.sqrt(1 + square * terms))


def trace(
    angles_deg: Array, wedge_deg: float, index: Array, ray: Vector = ALONG_THE_AXIS
) -> tuple[Array, Array]:
    """Return the direction (u, v) in degrees, each (sample, ...), for the prisms' angles (sample, 2).

    Snell's law for a unit ray s at a face with normal N, from index n to n', is
    n' s' = n s + push N, where push = sqrt(n'^2 - n^2 + c^2) - c and c = n s.N.
    It is applied at the two slanted faces. The flat faces between the prisms are parallel, and cancel.
    """
    angles = np.radians(angles_deg % 360).astype(index.dtype)
    tilt, upright = sin(radians(wedge_deg)), cos(radians(wedge_deg))
    across, up = tilt * np.cos(angles), tilt * np.sin(angles)
    entry, leaving = (across[:, :1], up[:, :1], upright), (-across[:, 1:], -up[:, 1:], upright)
    glass = index * index - 1
    cosine = _dot(ray, entry)
    entry_push = np.sqrt(cosine * cosine + glass) - cosine
    cosine = _dot(ray, leaving) + entry_push * _dot(entry, leaving)
    leaving_push = np.sqrt(cosine * cosine - glass) - cosine
    x, y = (ray[axis] + entry_push * entry[axis] + leaving_push * leaving[axis] for axis in (0, 1))
    sine = np.sqrt(x * x + y * y) + 1e-12
    degrees_per_sine = np.arcsin(sine) / sine * (180 / np.pi)
    return x * degrees_per_sine, y * degrees_per_sine


def _dot(a: Vector, b: Vector) -> Array | float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
