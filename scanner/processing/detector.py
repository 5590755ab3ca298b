"""From the detector's counts to a linear signal per millisecond."""

import numpy as np
from numpy.polynomial import polynomial

from hscube.cube import Array
from hscube.errors import InputError
from scanner.detector import SpectrometerInfo

SATURATED_SHARE = 0.98  # of full scale; a detector flattens just below it
BROAD_BANDS = 6
_BROAD_RANGE_NM = (420, 900)  # where silicon sees daylight well


class Detector:
    def __init__(self, info: SpectrometerInfo, dark: Array | None = None) -> None:
        """`dark` is a stored (2, pixel) pattern: counts at no exposure, and per millisecond."""
        self.info = info
        self.wavelengths_nm = np.array(info.wavelengths_nm)
        self.masked = np.array(info.dark_pixels, dtype=int)
        self._dark = np.zeros((2, len(self.wavelengths_nm))) if dark is None or not dark.size else dark
        self._dark = self._dark.astype(np.float32)
        self._nonlinearity = np.array(info.nonlinearity, np.float32)
        self.broad = self.pixels_within(_BROAD_RANGE_NM)
        self._broad_edges = np.linspace(0, self.broad.stop - self.broad.start, BROAD_BANDS + 1).astype(int)
        self.broad_widths = np.diff(self._broad_edges)
        self.broad_nm = self.broad_means(self.wavelengths_nm[self.broad])

    def pixels_within(self, range_nm: tuple[float, float]) -> slice:
        start, stop = np.searchsorted(self.wavelengths_nm, range_nm).tolist()
        if stop - start < BROAD_BANDS:
            raise InputError(
                f"The spectrometer covers {self.wavelengths_nm[0]:.0f}-{self.wavelengths_nm[-1]:.0f} nm, "
                f"which leaves nothing of {range_nm[0]:g}-{range_nm[1]:g} nm."
            )
        return slice(start, stop)

    def _pattern(self, exposures_ms: Array, pixels: slice | Array) -> Array:
        return np.asarray(self._dark[0, pixels] + exposures_ms[:, None] * self._dark[1, pixels])

    def offsets(self, masked_counts: Array, exposures_ms: Array) -> Array:
        """Return each frame's own, noisy, dark offset from the stored pattern, given its masked pixels."""
        if not self.masked.size:
            return np.zeros(len(masked_counts))
        return np.asarray(np.mean(masked_counts - self._pattern(exposures_ms, self.masked), axis=1))

    def signal(self, counts: Array, exposures_ms: Array, offsets: Array, pixels: slice) -> Array:
        """Return linear counts per millisecond, NaN where saturated. `counts` is (frame, those pixels)."""
        exposures_ms = exposures_ms.astype(np.float32)
        lit = counts - self._pattern(exposures_ms, pixels)
        lit -= offsets.astype(np.float32)[:, None]
        lit *= self.info.counts_scale
        lit /= polynomial.polyval(lit, self._nonlinearity) * exposures_ms[:, None]
        lit[counts >= SATURATED_SHARE * self.info.saturation_counts] = np.nan
        return np.asarray(lit)

    def broad_means(self, values: Array) -> Array:
        """Average the last axis, which covers the pixels `broad`, into a few broad bands."""
        return np.asarray(np.add.reduceat(values, self._broad_edges[:-1], axis=-1) / self.broad_widths)

    def peak_share(self, counts: Array) -> float:
        """Return how much of full scale the brightest pixel uses."""
        return float(counts[..., self.broad].max() / self.info.saturation_counts)
