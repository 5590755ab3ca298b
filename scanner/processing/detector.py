"""From the detector's counts to a linear signal per millisecond, with the dark taken off."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import polynomial

from hscube.cube import Array
from hscube.errors import InputError
from hscube.light import READ_NOISE_COUNTS
from scanner.models import DARK_RUNS, SpectrometerInfo
from scanner.store import FrameKind, RawScan, StoredWhite

SATURATED_SHARE = 0.98  # of full scale; a detector flattens just below it
BROAD_BANDS = 6
_BROAD_RANGE_NM = (420, 900)  # where silicon sees daylight well
_DIMMEST_WHITE, _WHITE_COLOUR = 0.8, 1.25  # a cloud's shade tints a white by less


def looks_white(shares: Array, dimmest: float = _DIMMEST_WHITE) -> Array:
    """Return whether (..., broad band) shares of the white are that white itself, as no crop or soil is."""
    least, most = shares.min(axis=-1), shares.max(axis=-1)
    is_white: Array = (least > dimmest) & (most < _WHITE_COLOUR * least)
    return is_white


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
        """Return how far each frame's masked pixels lie above the stored dark. One frame's is noisy."""
        if not self.masked.size:
            return np.zeros(len(masked_counts))
        return np.asarray(np.mean(masked_counts - self._pattern(exposures_ms, self.masked), axis=1))

    def signal(self, counts: Array, exposures_ms: Array, offsets: Array, pixels: slice) -> Array:
        """Return linear counts per millisecond, NaN where saturated. `counts` is (frame, those pixels).

        With x = (counts - dark) * scale and the unit's own polynomial P, that is x / P(x) / exposure.
        """
        exposures_ms = exposures_ms.astype(np.float32)
        lit = counts - self._pattern(exposures_ms, pixels)
        lit -= offsets.astype(np.float32)[:, None]
        lit *= self.info.counts_scale
        lit /= polynomial.polyval(lit, self._nonlinearity) * exposures_ms[:, None]
        lit[counts >= SATURATED_SHARE * self.info.saturation_counts] = np.nan
        return np.asarray(lit)

    def signal_of_run(self, counts: Array, exposure_ms: float, pixels: slice) -> Array:
        """Return that of whole frames (frame, pixel) taken in one go, which share their dark offset."""
        exposures_ms = np.full(len(counts), exposure_ms, np.float32)
        offset = self.offsets(counts[:, self.masked], exposures_ms).mean(keepdims=True)
        return self.signal(counts[:, pixels], exposures_ms, offset, pixels)

    def broad_means(self, values: Array) -> Array:
        """Average the last axis, which covers the pixels `broad`, into a few broad bands."""
        return np.asarray(np.add.reduceat(values, self._broad_edges[:-1], axis=-1) / self.broad_widths)

    def peak_share(self, counts: Array) -> float:
        """Return how much of full scale the brightest pixel uses."""
        return float(counts[..., self.broad].max() / self.info.saturation_counts)


_DARK_BLOCK_S = 120.0  # the offset drifts with temperature, and is a low polynomial over this long
_DRIFT_TERMS, _DRIFT_SIGMAS = 3, 3.0  # a term that is less clear than this is noise


class Signals:
    """A scan's frames as linear counts per millisecond, in some of the detector's pixels."""

    def __init__(self, raw: RawScan) -> None:
        self._raw = raw
        self.detector = Detector(raw.spectrometer_info, raw.corrections.dark)
        records = raw.records
        masked = raw.counts(records, self.detector.masked)
        own = self.detector.offsets(masked, records["exposure_ms"])
        # One frame's own offset is noisy enough to cap a restored cube at 40 dB, so pool them.
        self._offsets, self._mean_of = np.empty(len(records)), np.empty(len(records), int)
        was_stored = (records["kind"] == FrameKind.WHITE) & (raw.header.request.white != "panel")
        for members in _blocks(records, was_stored):
            exposure_of = np.unique(records["exposure_ms"][members], return_inverse=True)[1]
            self._offsets[members] = _drifting_means(records["time_s"][members], own[members], exposure_of)
            self._mean_of[members] = members[np.unique(exposure_of, return_index=True)[1]][exposure_of]
        # Two frames' masked pixels differ by read noise alone, with twice its variance.
        changes = np.diff(masked - self._offsets[:, None], axis=0) * self.detector.info.counts_scale
        self.read_noise = float(changes.std() / np.sqrt(2)) if changes.size > 200 else READ_NOISE_COUNTS

    def _places(self, records: Array) -> Array:
        all_s, own_s = self._raw.records["time_s"], records["time_s"]
        return np.asarray(np.searchsorted(all_s, own_s))

    @property
    def offset_noise(self) -> float:
        """One sigma of the dark offset that one frame's masked pixels give, in counts."""
        masked = self.detector.masked.size
        return float(self.read_noise / np.sqrt(masked)) if masked else 0.0

    @property
    def stored_dark_noise(self) -> float:
        """One sigma of one pixel of the stored dark, in counts."""
        return float(self.read_noise / np.sqrt(DARK_RUNS[0][1])) if self._raw.corrections.dark.size else 0.0

    def offset_error(self, records: Array, shares: Array) -> float:
        """Return one sigma of the dark's error in a weighted mean of these frames, in counts per millisecond.

        A block's frames of one exposure share one error, which is that of the mean of their own offsets.
        All frames share that of the stored dark's masked pixels.
        """
        frames, per_ms = np.bincount(self._mean_of), shares / records["exposure_ms"]
        weights = np.bincount(self._mean_of[self._places(records)], per_ms, len(frames))
        stored = (per_ms.sum() * self.stored_dark_noise) ** 2 / max(self.detector.masked.size, 1)
        own = float(weights**2 @ (1 / frames.clip(1)))
        return math.sqrt(self.offset_noise**2 * own + stored)

    def of(self, records: Array, pixels: slice) -> Array:
        offsets = self._offsets[self._places(records)]
        return self.detector.signal(
            self._raw.counts(records, pixels), records["exposure_ms"], offsets, pixels
        )

    def of_stored(self, white: StoredWhite, pixels: slice) -> Array:
        summary, detector = white.summary, self.detector
        if summary.spectrometer != detector.info.serial_number:
            raise InputError(
                f"That white is from spectrometer {summary.spectrometer}, and the scan from "
                f"{detector.info.serial_number}. A white holds for one spectrometer only."
            )
        return detector.signal_of_run(white.counts, summary.exposure_ms, pixels)

    def broad(self, records: Array) -> Array:
        return self.detector.broad_means(self.of(records, self.detector.broad))


def _blocks(records: Array, was_stored: Array) -> Iterator[Array]:
    """Yield the places of each stretch of frames. A stored white dates from another time, so it is alone."""
    for segment in np.unique(records["segment"]):
        in_segment = records["segment"] == segment
        stored, own = np.flatnonzero(in_segment & was_stored), np.flatnonzero(in_segment & ~was_stored)
        times_s: Array = records["time_s"][own]
        count = 1 + int((times_s[-1] - times_s[0]) // _DARK_BLOCK_S) if own.size else 1
        yield from (each for each in (stored, *np.array_split(own, count)) if each.size)


def _drifting_means(times_s: Array, offsets: Array, exposure_of: Array) -> Array:
    """Fit offset = each exposure's own mean + one drift in time, of the terms that noise cannot explain."""
    span = (times_s - times_s.mean()) / (np.ptp(times_s) + 1e-6)
    means = np.eye(exposure_of.max() + 1)[exposure_of]
    spare = len(offsets) - means.shape[1] - _DRIFT_TERMS
    powers = np.vander(span, 1 + _DRIFT_TERMS * (spare > _DRIFT_TERMS), increasing=True)[:, 1:]
    axes = np.linalg.qr(np.hstack([means, powers]))[0]  # each term is independent of those before it
    sizes = axes.T @ offsets
    noise = np.linalg.norm(offsets - axes @ sizes) / np.sqrt(max(spare, 1))
    kept = (np.arange(len(sizes)) < means.shape[1]) | (np.abs(sizes) > _DRIFT_SIGMAS * noise)
    return np.asarray(axes @ (sizes * kept))
