"""Cubic resampling that carries noise and flags along."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from hscube.cube import Array, Flag

VOID = Flag.MISSING | Flag.SATURATED  # these values hold 0 until the cube is finished, then NaN
_TAINTING_WEIGHT = 0.05  # a doubtful value that counts for less cannot spoil its neighbour


class Layers(NamedTuple):
    values: Array
    variance: Array
    flags: Array


class Spline:
    """The weights of the cubic spline through values at `knots`, with half its slope past its ends."""

    def __init__(self, knots: Array) -> None:
        self._knots = knots
        self._basis = make_interp_spline(knots, np.eye(len(knots)), k=min(3, len(knots) - 1))

    def weights(self, targets: Array, smear: float = 0.0) -> Array:
        """Return (target, knot). Each value is taken to be the mean over a width of `smear`."""
        inside = np.clip(targets, self._knots[0], self._knots[-1])
        # Half way between holding the end's value, which suits a rough scene, and following a smooth one.
        mirrored = np.clip(inside - np.clip(targets - inside, -1, 1), self._knots[0], self._knots[-1])
        weights = 1.5 * self._basis(inside) - 0.5 * self._basis(mirrored)
        if smear and self._basis.k == 3:
            weights -= smear**2 / 24 * self._basis(inside, nu=2)
        weights = weights.astype(np.float32)
        weights[np.abs(weights) < 1e-6] = 0  # their squares would be subnormal, which is slow
        return np.asarray(weights)


def resample(weights: Array, source: Layers) -> Layers:
    """Apply (target, source) weights along the first axis."""
    shape = (len(weights), *source.values.shape[1:])
    values, variance, flags = (layer.reshape(len(layer), -1) for layer in source)
    new_values, new_variance = weights @ values, weights**2 @ variance
    new_flags = flags[weights.argmax(axis=1)]
    present = Flag(int(np.bitwise_or.reduce(flags, axis=None)))
    for flag in present & ~VOID:
        tainted = np.abs(weights) @ (flags & np.uint8(flag) > 0).astype(np.float32) > _TAINTING_WEIGHT
        new_flags |= tainted * np.uint8(flag)
    if present & VOID:
        void = (flags & np.uint8(VOID) > 0).astype(np.float32)
        own = new_flags & np.uint8(VOID) == 0
        scale = own / np.maximum(1 - weights @ void, 0.1)
        new_values *= scale
        new_variance *= scale**2
        new_flags |= (own & (np.abs(weights) @ void > _TAINTING_WEIGHT)) * np.uint8(Flag.EXTENDED)
    return Layers(*(layer.reshape(shape) for layer in (new_values, new_variance, new_flags)))
