"""Registered short and long exposures of the user's own scenes, cleaned and split for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.errors import InputError
from restore.binning import Bins
from restore.noise import noise_of

SMALLEST_SIDE = 8
MOST_VALUES = 400_000_000  # in all the short exposures: 40 scans of 45 x 90, and about 8 GB of memory
_MOVED_SIGMAS = 4.5
_BROAD_BINS = 6
_MOST_LEFT_OUT = 0.8


@dataclass(frozen=True)
class Pair:
    """Two exposures of one scene. Pairs of one `group`, a day or a site, are held out together."""

    name: str
    group: str
    short: Cube
    long: Cube

    @property
    def left_out_share(self) -> float:
        return float(np.isnan(self.long.values).all(axis=2).mean())


def cleaned(pair: Pair) -> Pair:
    """Return the pair with NaN in its target wherever it is flagged, saturated or moved by wind."""
    short, long = pair.short, pair.long
    if short.values.shape != long.values.shape or not np.allclose(short.bands_nm, long.bands_nm, atol=0.05):
        raise InputError(f"{pair.name}: the two exposures must have the same pixels and the same bands.")
    if min(short.values.shape[:2]) < SMALLEST_SIDE:
        raise InputError(f"{pair.name}: training needs at least {SMALLEST_SIDE} x {SMALLEST_SIDE} pixels.")
    if short.is_restored or long.is_restored:
        raise InputError(f"{pair.name}: training needs measured cubes, and this one has been restored.")
    spoiled = ~np.isfinite(short.values) | ~np.isfinite(long.values)
    for cube in (short, long):
        if cube.flags is None:  # without flags, take a maximum that occurs repeatedly as saturation
            at_top = cube.values == np.fmax.reduce(cube.values, None)
            spoiled |= at_top & (at_top.sum() > 3)
        else:
            spoiled |= cube.flags & ~FlagBits(Flag.PANEL | Flag.SPIKE) > 0
    spoiled |= _moved(np.where(spoiled, 0, short.values - long.values), ~spoiled)[..., None]
    result = replace(pair, long=replace(long, values=np.where(spoiled, np.float32(np.nan), long.values)))
    if result.left_out_share > _MOST_LEFT_OUT:
        raise InputError(
            f"{pair.name}: the exposures disagree or are flagged in {result.left_out_share:.0%} of the "
            f"pixels, and the limit is {_MOST_LEFT_OUT:.0%}. Both must be reflectance of the same scene."
        )
    return result


def _moved(difference: Array, known: Array) -> Array:
    """Return the pixels whose two exposures differ by more than noise over some broad band."""
    grid, bands = difference.shape[:2], difference.shape[2]
    difference, known = difference.reshape(-1, bands), known.reshape(-1, bands)
    noise, broad = noise_of(difference, known, None), Bins(bands, -(-bands // _BROAD_BINS))
    whitened = difference / np.sqrt(noise.by_band * Bins.coarse(bands).spread(noise.relative))
    sigmas = broad.sum(whitened) / np.sqrt(np.maximum(broad.sum(known), 1))
    moved = (np.abs(sigmas) > _MOVED_SIGMAS).any(axis=1).reshape(grid)
    # A gust that moved two pixels has probably moved the one between them too.
    return np.asarray(moved | ndimage.binary_closing(moved, np.ones((1, 3))))


def split(pairs: Sequence[Pair], held_out: Sequence[str] = ()) -> tuple[list[Pair], list[Pair]]:
    """Return the training pairs and the held-out ones: the named groups, or else the last fifth."""
    groups = sorted({pair.group for pair in pairs})
    if unknown := sorted(set(held_out) - set(groups)):
        raise InputError(f"Cannot hold out {unknown[0]!r}: the groups are {', '.join(groups)}.")
    held_out = held_out or groups[-max(1, len(groups) // 5) :]
    if set(held_out) == set(groups):
        raise InputError(
            f"Holding out {', '.join(held_out)} leaves nothing to learn from. Give scans from at least "
            "two days or sites, or hold out single scans with --group-by scan."
        )
    training = [pair for pair in pairs if pair.group not in held_out]
    return training, [pair for pair in pairs if pair.group in held_out]
