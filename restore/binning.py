"""Bins: runs of adjacent channels that are summed or averaged together."""

from dataclasses import dataclass

import numpy as np

from hscube.cube import Array

MOST_FINE_BINS = 640  # about 1 nm each on a FLAME, whose slit resolves about 2 nm
MOST_COARSE_BINS = 96


@dataclass(frozen=True)
class Bins:
    """Divides `bands` channels into runs of `size`. The last run may be shorter."""

    bands: int
    size: int

    @classmethod
    def fine(cls, bands: int) -> Bins:
        return cls(bands, -(-bands // MOST_FINE_BINS))

    @classmethod
    def coarse(cls, bands: int) -> Bins:
        """Each coarse bin is a whole number of fine ones."""
        fine = cls.fine(bands)
        return cls(bands, fine.size * -(-fine.count // MOST_COARSE_BINS))

    @property
    def count(self) -> int:
        return -(-self.bands // self.size)

    def sum(self, values: Array, weights: Array | None = None) -> Array:
        """Add up (..., band) within each run, with one weight for each band."""
        weights = np.ones(self.bands, np.float32) if weights is None else weights.astype(np.float32)
        flat = values.reshape(-1, self.bands)
        sums = np.empty((len(flat), self.count), np.float32)
        # Sum many runs in one matrix product, because NumPy's reductions are slow along a short axis.
        runs = max(8, 64 // self.size)
        membership = np.repeat(np.eye(runs, dtype=np.float32), self.size, axis=0)
        for first in range(0, self.count, runs):
            part = slice(first * self.size, (first + runs) * self.size)
            block = membership[: len(weights[part]), : self.count - first] * weights[part, None]
            sums[:, first : first + runs] = flat[:, part] @ block
        return sums.reshape(*values.shape[:-1], self.count)

    def mean(self, values: Array, weights: Array | None = None) -> Array:
        return np.asarray(self.sum(values, weights) / self.sum(np.ones(self.bands, np.float32), weights))

    def spread(self, binned: Array) -> Array:
        """Give each channel its run's value."""
        return np.repeat(binned, self.size, axis=-1)[..., : self.bands]
