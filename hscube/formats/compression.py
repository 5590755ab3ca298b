"""Small HDF5 files that any reader opens: round away the digits that are noise, then shuffle and gzip."""

from collections.abc import Callable

import deflate
import h5py
import numpy as np

from hscube.cube import Array
from hscube.error_parts import ErrorParts

_EXPONENT_BITS = np.uint32(0x7F80_0000)  # of a float32; with only these left, it is a power of two
_LEVEL = 5  # of gzip; measured on a scan, 3 is hardly faster and 6 hardly smaller
_SIGMA_DROPPED_BITS = 19  # of the 23 in a float32's fraction
_SUREST_SHARE = 0.05  # of a band's pixels

Rounding = Callable[[Array, tuple[slice, ...]], Array]  # takes a chunk's values and its place


def round_to_noise(values: Array, sigma: Array) -> Array:
    """Round each value to a multiple of q, the largest power of two that is at most sigma / 3.

    That adds a variance of q^2 / 12 <= sigma^2 / 108, and leaves zeros in the low bits. A value whose
    sigma is zero or unknown stays as it is.
    """
    values = values.astype(np.float32, copy=False)
    step = ((sigma.astype(np.float32, copy=False) / 3).view(np.uint32) & _EXPONENT_BITS).view(np.float32)
    with np.errstate(all="ignore"):
        nearest = np.rint(values / step) * step + 0  # adding zero turns -0 into 0
    return np.where(np.isfinite(nearest), nearest, values)


def rounding_of(noise: Array, error: ErrorParts | None) -> Rounding:
    """Return how to round a cube's values: never by an error that cancels between bands, as an edge's does.

    The detector's noise dithers the rounding, which then averages out of a band's mean just as it does.
    A restored cube has none, and is rounded everywhere as finely as its surest pixels need.
    """
    if error is None:
        return lambda values, place: round_to_noise(values, noise[place])
    if error.detector.level.any():
        level, shape = error.detector.level, error.detector.shape
    else:
        local = error.local.sigma
        surest = [np.quantile(each[each > 0], _SUREST_SHARE) if each.any() else 0 for each in local.T]
        level, shape = np.minimum(local, np.array(surest, np.float32)), np.ones_like(error.detector.shape)

    def rounding(values: Array, place: tuple[slice, ...]) -> Array:
        rows, cols, bands = place
        return round_to_noise(values, level[rows, cols].take(error.coarse_band_of[bands], 2) * shape[bands])

    return rounding


def round_sigma(sigma: Array) -> Array:
    """Round to five significant bits, which is within 3.2%. No sigma is known that well."""
    bits = sigma.astype(np.float32).view(np.uint32)
    bits += 1 << (_SIGMA_DROPPED_BITS - 1)
    bits &= ~np.uint32((1 << _SIGMA_DROPPED_BITS) - 1)
    return bits.view(np.float32)


def write_compressed(
    file: h5py.Group,
    name: str,
    values: Array,
    chunk: tuple[int, ...] | None = None,
    rounding: Rounding | None = None,
) -> None:
    """Write a dataset with HDF5's own shuffle and gzip filters, rounding a chunk at a time.

    libdeflate packs the chunks: it is over twice as fast as the zlib inside HDF5 for the same size.
    """
    if not values.size:  # HDF5 has no empty chunks
        file[name] = values
        return
    chunk = tuple(np.minimum(chunk or values.shape, values.shape).tolist())
    dataset = file.create_dataset(
        name, values.shape, values.dtype, chunks=chunk, shuffle=True, compression=_LEVEL
    )
    for place in dataset.iter_chunks():
        block = np.zeros(chunk, values.dtype)  # a chunk at the edge is stored at full size too
        block[tuple(map(slice, values[place].shape))] = (
            rounding(values[place], place) if rounding else values[place]
        )
        shuffled = block.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()
        dataset.id.write_direct_chunk([axis.start for axis in place], deflate.zlib_compress(shuffled, _LEVEL))
