"""The light that each frame is divided by, and each value's noise: white, flat field and panel."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator, make_interp_spline
from scipy.ndimage import uniform_filter1d

from hscube.cube import Array
from hscube.error_parts import coarse_bands, coarse_weights
from hscube.errors import HsscanError
from hscube.light import ELECTRONS_PER_COUNT
from hscube.spectra import read_panel
from scanner.processing.detector import Signals
from scanner.store import RawScan, StoredWhite


class FlatField:
    """A full-field target's gains, interpolated between its points and its broad bands."""

    def __init__(self, directions_deg: Array, gains: Array, broad_nm: Array, wavelengths_nm: Array) -> None:
        self._between = LinearNDInterpolator(directions_deg, gains)
        self._nearest = NearestNDInterpolator(directions_deg, gains)
        spread = make_interp_spline(broad_nm, np.eye(len(broad_nm)), k=1)
        self._to_channels = spread(np.clip(wavelengths_nm, broad_nm[0], broad_nm[-1])).T.astype(np.float32)

    def at(self, directions_deg: Array) -> Array:
        return np.asarray(self.in_broad_bands(directions_deg).astype(np.float32) @ self._to_channels)

    def in_broad_bands(self, directions_deg: Array) -> Array:
        gains = self._between(directions_deg)
        return np.asarray(np.where(np.isnan(gains), self._nearest(directions_deg), gains))


def panel_table(path: Path | None) -> Array:
    """Return (2, sample): wavelengths in nm, and reflectance. It is empty where there is no file."""
    if path is None:
        return np.empty(0)
    panel = read_panel(path)
    return np.array([panel.wavelengths_nm, panel.values])


_SKY_COLOUR_DEGREE = 3  # a cloud changes the light's spectrum smoothly
_WEAKEST_WHITE_SNR = 10.0  # a weaker white would put over 10% of error into every pixel of its band
_PLAUSIBLE_COUNTS_PER_ELECTRON = (0.01, 5.0)  # assumed; wide enough for any 16-bit spectrometer
_SHOT_NOISE_SMOOTHING = 15  # channels; weights that follow a value's own noise would bias a merge


class Radiometry:
    """Reflectance = signal / (white at the frame's time x flat field) x the panel's reflectance."""

    def __init__(
        self,
        raw: RawScan,
        panel_table: Array,
        other_white: StoredWhite | None = None,
        pixels: slice | None = None,
    ) -> None:
        self.raw, self.signals, self.other_white = raw, Signals(raw), other_white
        self.pixels = pixels or self.signals.detector.pixels_within(raw.header.processing.range_nm)
        self.wavelengths_nm = self.signals.detector.wavelengths_nm[self.pixels]
        self.panel = np.ones(len(self.wavelengths_nm), np.float32)
        if panel_table.size:
            self.panel[:] = np.interp(
                self.wavelengths_nm, panel_table[0], panel_table[1], left=np.nan, right=np.nan
            )
        if other_white:
            self._fit_whites(*self._signals_of(other_white), np.ones(len(other_white.counts), bool))
        elif len(whites := raw.whites):
            signals = self.signals.of(whites, self.pixels) / self._flat(whites["direction_deg"])
            self._fit_whites(signals, whites["exposure_ms"], raw.confirmed_whites)
        elif raw.damaged_frames:
            raise HsscanError(f"{raw.path} is damaged, and has no usable white left. Try another copy of it.")
        else:
            raise HsscanError(
                "The scan has no usable white, so it has no reflectance. Resume it to take one."
            )

    def _signals_of(self, white: StoredWhite) -> tuple[Array, Array]:
        signals = self.signals.of_stored(white, self.pixels) / self._flat(
            np.array([white.summary.direction_deg])
        )
        return signals, np.full(len(signals), white.summary.exposure_ms, np.float32)

    def _fit_whites(self, signals: Array, exposures_ms: Array, confirmed: Array) -> None:
        """Fit white_i(nm) = pooled(nm) * sum_k gain_ik * L_k(nm), by least squares weighted by SNR.

        The L_k are Legendre polynomials. Pooling keeps the white's noise low, which matters because every
        pixel shares it; the gains follow the light.
        """
        saturated = np.isnan(signals)
        # A white that touched full scale as the sun came out must not blind the whole scan in those bands.
        pooled = confirmed & (saturated.sum(axis=1) <= np.median(saturated[confirmed].sum(axis=1)))
        counts = exposures_ms[pooled] @ signals[pooled]
        variance = pooled.sum() * self.signals.read_noise**2 + np.abs(counts) / ELECTRONS_PER_COUNT
        snr = counts / np.sqrt(variance)
        self.has_white = (snr >= _WEAKEST_WHITE_SNR) & np.isfinite(self.panel)
        if self.has_white.sum() <= _SKY_COLOUR_DEGREE:
            raise HsscanError("The scan's white is too dark or saturated in every band.")
        self.panel[~self.has_white] = 1
        self._spectrum = np.where(self.has_white, counts / exposures_ms[pooled].sum(), 1).astype(np.float32)
        low_nm, high_nm = self.wavelengths_nm[self.has_white][[0, -1]]
        position = np.clip(2 * (self.wavelengths_nm - low_nm) / (high_nm - low_nm) - 1, -1, 1)
        self._shapes = (legendre.legvander(position, _SKY_COLOUR_DEGREE).T * self._spectrum).astype(
            np.float32
        )
        self._pooled_noise, self._pooled_ms = (
            self.has_white / np.where(self.has_white, snr, 1),
            exposures_ms[pooled].sum(),
        )
        shapes, signals = self._shapes[:, self.has_white], signals[:, self.has_white]
        weights = (snr / self._spectrum)[self.has_white]
        design, seen = (shapes * weights).T, ~np.isnan(signals)
        self._gains = np.array(
            [
                np.linalg.lstsq(design[own], white[own])[0]
                for white, own in zip(signals * weights, seen, strict=True)
            ]
        )
        white_counts = (signals * exposures_ms[:, None])[pooled]
        misfit_counts = white_counts - (self._gains @ shapes * exposures_ms[:, None])[pooled]
        self._counts_per_electron = self._photon_transfer(misfit_counts, white_counts)

    def _photon_transfer(self, misfit_counts: Array, counts: Array) -> float:
        """Return counts per electron, g, from the whites' scatter: variance = read noise^2 + g * counts."""
        frames = len(counts)
        if frames < 4:
            return 1 / ELECTRONS_PER_COUNT
        variance = np.mean(misfit_counts**2) * frames / (frames - 1) - self.signals.read_noise**2
        return float(np.clip(variance / counts.mean(), *_PLAUSIBLE_COUNTS_PER_ELECTRON))

    @cached_property
    def coarse_weights(self) -> Array:
        """The (band, coarse band) weights of each coarse band's mean, leaving out bands with no white."""
        return np.asarray(coarse_weights(coarse_bands(self.wavelengths_nm)) * self.has_white[:, None])

    @cached_property
    def _flat_field(self) -> FlatField | None:
        corrections = self.raw.corrections
        if not corrections.flat_gains.size:
            return None
        return FlatField(
            corrections.flat_directions_deg,
            corrections.flat_gains,
            self.signals.detector.broad_nm,
            self.wavelengths_nm,
        )

    def _flat(self, directions_deg: Array) -> Array | float:
        return self._flat_field.at(directions_deg) if self._flat_field else 1.0

    def white(self, records: Array) -> Array:
        """Return what the white would have given at each frame's time and direction, per millisecond."""
        gains = (
            self._gains.mean(axis=0)[None].repeat(len(records), 0)
            if self.other_white
            else self._interpolated(self._gains, records)
        )
        return np.asarray(gains.astype(np.float32) @ self._shapes * self._flat(records["direction_deg"]))

    def broad_white(self, records: Array) -> Array:
        """Return the scan's own white in the broad bands, which `pixels` must be those of."""
        flat = self._flat_field.in_broad_bands(records["direction_deg"]) if self._flat_field else 1.0
        shapes = self.signals.detector.broad_means(self._shapes)
        return np.asarray(self._interpolated(self._gains, records) @ shapes * flat)

    def white_error(self, records: Array) -> tuple[Array, Array]:
        """Return the error that the white gives a mean over these frames, as a share of that mean.

        First comes the pooled spectrum's noise (band,), then one sigma of each smooth cause (cause, band):
        the dark under the whites, and the terms of their gains. A gain fitted to all T ms of pooled whites
        has the covariance (D^T D)^-1, with D the polynomials over the pooled noise. Whites of t_i ms that
        count by the shares w_i give sum(w_i^2 T / t_i) times that, of which the pooled noise holds 1 already.
        """
        if self.other_white:
            frames, exposure_ms = len(self.other_white.counts), self.other_white.summary.exposure_ms
            dark, excess = float(self.signals.offset_noise / np.sqrt(frames) / exposure_ms), 0.0
        else:
            whites = self.raw.whites
            shares = self._interpolated(np.eye(len(whites)), records).mean(axis=0)
            dark = self.signals.offset_error(whites, shares)
            excess = max(np.sum(shares**2 * self._pooled_ms / whites["exposure_ms"]) - 1, 0)
        polynomials = self._shapes / self._spectrum
        design = polynomials[:, self.has_white] / self._pooled_noise[self.has_white]
        terms = np.sqrt(excess) * np.linalg.solve(np.linalg.cholesky(design @ design.T), polynomials)
        return self._pooled_noise, np.vstack([dark / self._spectrum, terms]) * self.has_white

    def _interpolated(self, of_whites: Array, records: Array) -> Array:
        """Interpolate (white, quantity) numbers to the times of these frames."""
        whites, times_s = self.raw.whites, records["time_s"]
        if self.raw.is_tied_to_closing_white:
            return np.asarray(of_whites[-1:].repeat(len(records), 0))
        before = np.maximum(np.searchsorted(whites["time_s"], times_s) - 1, 0)
        after = np.minimum(before + 1, len(whites) - 1)
        # Do not interpolate across a pause. Only a hand-held closing white is always taken after one.
        linked = (whites["segment"][after] == records["segment"]) | (self.raw.header.request.white == "hand")
        times_s = np.where(linked, times_s, whites["time_s"][before])
        return np.column_stack([np.interp(times_s, whites["time_s"], each) for each in of_whites.T])

    def noise_variance(self, counts: Array) -> Array:
        return np.asarray(counts * self._counts_per_electron + self.signals.read_noise**2)

    def signal(self, records: Array) -> tuple[Array, Array]:
        """Return counts per millisecond and their variance, (frame, band); NaN where saturated."""
        signal = self.signals.of(records, self.pixels)
        exposures_ms = records["exposure_ms"][:, None]
        full_scale = self.signals.detector.info.saturation_counts
        counts = np.fmin(signal * exposures_ms, np.float32(full_scale))
        variance = self.noise_variance(np.maximum(uniform_filter1d(counts, _SHOT_NOISE_SMOOTHING, axis=1), 0))
        return signal, variance / exposures_ms**2
