"""Measure finished pixels again, to see whether the scene and the white still agree with them."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from hscube.cube import Array
from scanner.acquire.probe import Probe, Reading
from scanner.processing import Signals
from scanner.store import EventName, RawScan

_TOLERANCE, _SIGMAS = 0.05, 4.0
_SMEAR_SHARE = 0.3  # of the step to its neighbour, by which a swept frame may differ from one at rest
_MATCHING_SHARE = 2 / 3  # the wind moves some leaves
_SAME_LIGHT_S = 0.7  # the quickest edge of a cloud changes the light by a fifth in this time
_IN_ONE_LIGHT = 7  # successive pixels
_CLIPPING_SHARE = 0.9  # of full scale, above the dark level


class Recheck(NamedTuple):
    """Signals over the white of their own time, (pixel in order of time, broad band)."""

    before: Array
    now: Array
    tolerance: Array

    @property
    def matching(self) -> int:
        return int(np.sum(~np.any(np.abs(self.now - self.before) > self.tolerance, axis=1)))

    @property
    def is_same_scene(self) -> bool:
        return self.matching >= _MATCHING_SHARE * len(self.now)

    def in_any_light(self) -> Recheck:
        """Take out a gain that is smooth in time. Unwatched light gives one, and another scene does not."""
        gains = median_filter(self.before / np.maximum(self.now, 1e-3), (_IN_ONE_LIGHT, 1), mode="nearest")
        return Recheck(self.before, self.now * gains, self.tolerance * np.maximum(gains, 1))

    def level_differs_by(self, factor: float) -> bool:
        """Return whether most pixels are brighter, or most darker, by this factor and beyond doubt."""
        before, now = self.before.mean(axis=1), self.now.mean(axis=1)
        doubt = (self.tolerance - _TOLERANCE * np.abs(self.before)).mean(axis=1)
        brighter, darker = now > before * factor + doubt, now < before / factor - doubt
        return bool(max(brighter.mean(), darker.mean()) > 0.5)


def well_aimed(raw: RawScan) -> Array:
    """Return the scene's frames, less those from prisms that had slipped, which would match no scene."""
    return np.asarray(raw.scene[~np.isin(raw.scene["segment"], raw.segments_with(EventName.POINTING_FAILED))])


def in_known_light(raw: RawScan) -> Array:
    """Return the frames from steady light or, while there are none, those right after the opening white."""
    frames, whites = well_aimed(raw), raw.whites
    if (steady := raw.in_steady_light(frames)).any():
        return np.asarray(frames[steady])
    frames = frames[~np.isin(frames["segment"], raw.segments_with(EventName.PANEL_WAS_SHADED))]
    if not len(frames):
        return np.asarray(frames)
    first_s, whites_s = frames["time_s"][0], whites["time_s"]
    opening = np.searchsorted(whites_s, first_s) - 1
    opened_s = whites_s[opening]
    early = frames["time_s"] < opened_s + _SAME_LIGHT_S
    return np.asarray(frames[early])


def recheck(probe: Probe, raw: RawScan, frames: Array, count: int, white: Reading) -> Recheck:
    """Return to up to `count` of these stored frames, scattered, under the light of this white."""
    frames = frames[frames["exposure_ms"] == _clearest_ms(frames["exposure_ms"], white.exposure_ms)]
    index = np.unique(np.linspace(0.5, len(frames) + 0.5, count, endpoint=False).astype(int) % len(frames))
    chosen, signals, whites = frames[index], Signals(raw), raw.whites
    own_white = np.maximum(np.searchsorted(whites["time_s"], chosen["time_s"]) - 1, 0)
    white_before = _broad(signals, whites[own_white])
    brighter = probe.broad(white) / white_before

    detector, exposure_ms = probe.detector, probe.possible_ms(white.exposure_ms / 2)

    def seen_from(angles_deg: Array) -> Array:
        """Measure at these angles, scale to the earlier light, and clip as the stored frames are clipped."""
        readings = []
        for each in angles_deg:
            probe.turn(each, exposure_ms)
            readings += probe.expose(exposure_ms)
        seen = np.array([probe.signal(reading, detector.broad) for reading in readings])
        seen /= np.repeat(brighter, detector.broad_widths, axis=1)
        return detector.broad_means(_clipped(seen, signals, chosen))

    def neighbours(side: int) -> Array:
        if len(frames) >= count:
            return _broad(signals, frames[np.clip(index + side, 0, len(frames) - 1)])
        beside_deg = chosen["direction_deg"] + [
            side * raw.header.grid.pitch_deg,
            0,
        ]  # too few are stored, so look
        return seen_from(probe.risley.angles(beside_deg))

    before, now = _broad(signals, chosen), seen_from(chosen["angles_deg"])
    # A broad band's noise comes from its channels, and from the few masked pixels that give the dark.
    darks = max(detector.masked.size, 2) * len(chosen)
    sigma = signals.read_noise * np.sqrt(1 / detector.broad_widths + 1 / darks)
    tolerance = _SIGMAS * sigma * np.hypot(1 / chosen["exposure_ms"][:, None], 1 / exposure_ms / brighter)
    tolerance += _TOLERANCE * np.abs(before)
    if raw.header.mode == "sweep":
        tolerance += _SMEAR_SHARE * np.abs([neighbours(side) - before for side in (-1, 1)]).max(axis=0)
    return Recheck(before / white_before, now / white_before, tolerance / white_before)


def _clipped(signal: Array, signals: Signals, frames: Array) -> Array:
    """Clip a signal just under the frames' saturation, so that saturated values (NaN) can be compared."""
    info = signals.detector.info
    ceiling = _CLIPPING_SHARE * info.saturation_counts * info.counts_scale / frames["exposure_ms"]
    clipped = np.fmin(signal, ceiling[:, None])
    return np.asarray(clipped)


def _broad(signals: Signals, frames: Array) -> Array:
    detector = signals.detector
    return detector.broad_means(_clipped(signals.of(frames, detector.broad), signals, frames))


def _clearest_ms(exposures_ms: Array, white_ms: float) -> float:
    """Return the longest exposure that does not saturate on a white, or else the shortest."""
    return float(exposures_ms[exposures_ms <= 2 * white_ms].max(initial=exposures_ms.min()))
