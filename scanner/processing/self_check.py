"""What a scan's tie lines say of it: which frames to doubt, how the light changed, and how far leaves swayed.

The closing lines are the yardstick. They count only if they agree with the opening line, since otherwise
nothing tells which of the two saw the plot.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import label, maximum_filter1d

from hscube.cube import Array, Flag, FlagBits
from scanner.geometry import DESIGN_NM, beam_width_deg
from scanner.processing.agreement import BRIGHTNESS, Agreement
from scanner.processing.crossings import Crossings, closing_ties, find_crossings
from scanner.processing.detector import Detector, looks_white
from scanner.processing.levelling import Light, daylight_between, fit_light
from scanner.processing.radiometry import Radiometry
from scanner.store import EventName, RawScan

# Sways are in pixels. The first is that of a sweep in still air, whose beam is one pixel wide.
_SWEPT_SWAY, _STEPPED_SWAY, _BEAM_PIXELS = 0.13, 0.03, (0.25, 1.25)
_KNOWN_SWAY = {"sweep": 2.0, "step": 0.5}  # times those; the sampling error has this much in it already
_HASTE_POWER, _LONE_GUST = 0.15, 1.35  # under 10 ms a sweep knows less well where it looked
# These were set so that 3 sigma hold 99% of the pixels in simulated wind.
_FEW_CROSSINGS, _MOST_MISSED, _SWAY_MARGIN = 25, 0.6, 1.3
_MAX_SWAY, _MAX_OF_USUAL_SWAY = 0.85, 4.0  # beyond this, two looks at a canopy have little in common
_MAX_LIGHT_SIGMA = 0.05
_BLIND_S = 1.0  # from the last sure reading of a hand-held white to the first tie
_BACKLASH_SHARE = 0.5  # a prism lies half of its play to either side
_SAME_WHITE = 0.03
_UNEXPLAINED_SHARE = 0.3  # of the disagreements; if the light leaves more, it was not their cause
_MARGIN_SHARE, _MARGIN_CROSSINGS = (0.04, 0.15), 5  # a trouble sets in before it shows at a crossing
_OPENING_SHARE = 0.34  # of the opening line, which may disagree
_CLEAR_SIGMAS, _BRIGHTER_SHARE = 3.0, 0.85
_DIMMEST_WHITE, _MOST_WHITE = 0.92, 0.5  # shares of the white, and of the crossings


@dataclass(frozen=True)
class SelfCheck:
    """The defaults stand for a scan that was not checked. Arrays have an entry for each scene frame."""

    crossings: int = 0
    time_s: Array = field(default_factory=lambda: np.zeros(1))
    doubts: Array = field(default_factory=lambda: np.zeros(1, FlagBits))
    worth_retaking: Array = field(default_factory=lambda: np.zeros(1, bool))
    sway: Array = field(default_factory=lambda: np.zeros(1))  # beyond what the sampling error allows for
    light: Light | None = None
    repeatability: float | None = None
    scene_repeats: bool = True
    scene_is_white: bool = False

    def flags(self, records: Array) -> Array:
        own = np.searchsorted(self.time_s, records["time_s"]).clip(0, len(self.time_s) - 1)
        return np.asarray(self.doubts[own])

    @property
    def is_anchored(self) -> bool:
        """Whether the ties saw the scan's own scene, in the light of its white."""
        return self.scene_repeats and _is_anchored(self.light)

    def sway_at(self, times_s: Array) -> Array:
        return np.asarray(np.interp(times_s, self.time_s, self.sway))


UNCHECKED = SelfCheck()


def _is_anchored(light: Light | None) -> bool:
    return not light or light.anchor_sigma <= _MAX_LIGHT_SIGMA / 2


def check_scan(raw: RawScan) -> SelfCheck:
    if not len(ties := closing_ties(raw)):
        return UNCHECKED
    radiometry = Radiometry(raw, np.empty(0), pixels=Detector(raw.spectrometer_info).broad)
    crossings = find_crossings(radiometry, ties)
    crossings = crossings.take(np.isfinite(crossings.values - crossings.tie_values).any(axis=1))
    if crossings.is_opening.all():
        return UNCHECKED
    return _Check(radiometry, ties, crossings).result()


class _Check:
    def __init__(self, radiometry: Radiometry, ties: Array, crossings: Crossings) -> None:
        self._raw, self._ties, self._crossings = radiometry.raw, ties, crossings
        self._signals = radiometry.signals
        self._bands_nm, header = radiometry.signals.detector.broad_nm, radiometry.raw.header
        beam = float(beam_width_deg(header.pointing, DESIGN_NM)) / header.grid.pitch_deg
        swept_sway = _SWEPT_SWAY / np.sqrt(np.clip(beam, *_BEAM_PIXELS))
        self._usual_sway = float(swept_sway) if header.mode == "sweep" else _STEPPED_SWAY
        dark = radiometry.signals.offset_error(ties, np.full(len(ties), 1 / len(ties)))
        self._dark_error = np.sqrt(2) * dark / radiometry.broad_white(ties).mean(axis=0)

    def _agreement(self, crossings: Crossings) -> Agreement:
        return Agreement(crossings, self._dark_error, self._usual_sway)

    def result(self) -> SelfCheck:
        raw, watched = self._raw, self._raw.header.request.white == "panel"
        light = None if watched else self._level()
        if watched and not raw.in_steady_light(raw.opening_ties).all():
            self._level_the_opening()
        crossings, agreement = self._crossings, self._agreement(self._crossings)
        opening, pixels = np.flatnonzero(crossings.is_opening), np.flatnonzero(~crossings.is_opening)
        disagreeing = agreement.disagreeing(pixels)
        is_white = bool(looks_white(crossings.values[pixels], _DIMMEST_WHITE).mean() > _MOST_WHITE)
        repeats = self._repeats(agreement, opening, pixels[~disagreeing])

        times_s = raw.scene["time_s"]
        doubted = self._frames_around(pixels, disagreeing) | is_white | (not repeats)
        unsure = light.sigma(times_s) > _MAX_LIGHT_SIGMA if light else np.zeros(len(times_s), bool)
        can_be_mended = repeats and not is_white and _is_anchored(light)
        outshining = self._frames_around(pixels, self._outshining(agreement, pixels, disagreeing))
        kept = pixels[~disagreeing] if repeats else pixels
        sway = self._unexplained_sway(agreement.sway_over_time(kept))
        return SelfCheck(
            crossings=len(pixels),
            time_s=times_s,
            doubts=doubted * FlagBits(Flag.UNCONFIRMED) | unsure * FlagBits(Flag.UNSTEADY_LIGHT),
            worth_retaking=(doubted | unsure) & ~outshining & can_be_mended,
            sway=np.interp(times_s, crossings.time_s[kept], sway),
            light=light,
            repeatability=agreement.repeatability(kept),
            scene_repeats=bool(repeats),
            scene_is_white=is_white,
        )

    def _repeats(self, agreement: Agreement, opening: Array, agreeing: Array) -> bool:
        """Return whether the closing lines saw the scene that the scan began with, holding still enough."""
        if not len(agreeing) or agreement.disagreeing(opening).sum() > _OPENING_SHARE * len(opening):
            return False
        sway = math.sqrt(np.mean(agreement.sway_over_time(agreeing) ** 2))
        holds_still = sway <= max(_MAX_SWAY, _MAX_OF_USUAL_SWAY * self._usual_sway)
        return holds_still and agreement.shows_one_pattern(opening) and agreement.colour_change(opening) <= 1

    def _unexplained_sway(self, sway: Array) -> Array:
        """Take off what the sampling error allows for. Few crossings may have missed some, so err high."""
        header = self._raw.header
        known = (
            _KNOWN_SWAY[header.mode] * self._usual_sway * max(10 / header.exposures_ms[0], 1) ** _HASTE_POWER
        )
        squares = sway**2 * (1 + min(_FEW_CROSSINGS / len(sway), _MOST_MISSED))
        # In still air too, some stretch of the crossings scatters more than the rest.
        counts = (squares.min() > known**2) | (squares > (_LONE_GUST * known) ** 2)
        excess: Array = (squares - known**2).clip(0) * counts
        # Backlash differs over the field, so the lines may miss what the check of the pointing has measured.
        found_deg = [each.values[0] for each in self._raw.events if each.name == EventName.BACKLASH_FOUND]
        backlash = _BACKLASH_SHARE * max(found_deg, default=0) / header.grid.pitch_deg
        sways: Array = (_SWAY_MARGIN * excess**0.5).clip(backlash)
        return sways

    def _disagreements(self, crossings: Crossings) -> int:
        """Count those that show in the order of either look's time."""
        agreement, by_tie = self._agreement(crossings), np.argsort(crossings.tie_time_s)
        return sum(int(agreement.disagreeing(order).sum()) for order in (np.sort(by_tie), by_tie))

    def _level(self) -> Light | None:
        """Divide the crossings by the light that they show, if that explains them, and return it."""
        raw, crossings = self._raw, self._crossings
        if not (before := self._disagreements(crossings)):
            return None
        anchor_s = float(self._ties["time_s"][0] if raw.is_tied_to_closing_white else crossings.time_s[0])
        resumed_s = raw.records["time_s"][1:][np.diff(raw.records["segment"]) > 0]
        agreement, only_drifts = self._agreement(crossings), raw.header.light.lamp
        if not (light := fit_light(crossings, agreement, self._bands_nm, anchor_s, resumed_s, only_drifts)):
            return None
        own, ties = (light.at(each, self._bands_nm) for each in (crossings.time_s, crossings.tie_time_s))
        levelled = crossings.divided(own, ties)
        if self._disagreements(levelled) > _UNEXPLAINED_SHARE * before:
            return None
        self._crossings = levelled
        return replace(light, anchor_sigma=self._anchor_sigma(light, anchor_s))

    def _anchor_sigma(self, light: Light, anchor_s: float) -> float:
        """Return how far the light at the anchor may have been from the white's."""
        raw = self._raw
        if not (raw.is_tied_to_closing_white or raw.header.light.lamp):
            return float(np.ptp(light.level))  # the stored white may have seen any of the scan's lights
        sigma = float(np.ptp(np.interp([anchor_s, anchor_s + _BLIND_S], light.knots_s, light.level)))
        first, last = np.nansum(self._signals.broad(raw.whites[[0, -1]]), axis=1)
        if raw.is_tied_to_closing_white and abs(first / last - 1) < _SAME_WHITE:
            # Whites that agree were in the sun. A scan that seems brighter had a shadow on its first tie.
            return max(sigma, float(np.median(light.level[light.level >= np.median(light.level)])))
        return sigma

    def _level_the_opening(self) -> None:
        """Take a smooth change of light out of the opening line, whose next white found the light changed."""
        crossings, agreement = self._crossings, self._agreement(self._crossings)
        opening = crossings.is_opening & agreement.known.all(axis=1)
        if opening.any():
            light = np.ones_like(crossings.values)
            weights = 1 / agreement.variance[opening, BRIGHTNESS]
            own = crossings.take(opening)
            light[opening] = daylight_between(own.values, own.tie_values, own.time_s, self._bands_nm, weights)
            self._crossings = crossings.divided(light, np.ones_like(light))

    def _outshining(self, agreement: Agreement, pixels: Array, disagreeing: Array) -> Array:
        """Mark the runs that are brighter than the ties. A shadow may lie there now, and spoil a retake."""
        sigmas, (runs, count) = agreement.sigmas[pixels, BRIGHTNESS], label(disagreeing)
        clear = (np.abs(sigmas) > _CLEAR_SIGMAS) & ~looks_white(self._crossings.values[pixels])
        clear_in_run, brighter = (
            np.bincount(runs, each, count + 1) for each in (clear, clear & (sigmas > 0))
        )
        outshines: Array = (brighter > 1) & (brighter > _BRIGHTER_SHARE * clear_in_run)
        return np.asarray(outshines.take(runs) & disagreeing)

    def _frames_around(self, pixels: Array, marked: Array) -> Array:
        """Mark the scene's frames near in time to a marked crossing, within one pass over the rows."""
        scene, crossed_s = self._raw.scene, self._crossings.time_s[pixels]
        ties_before = np.searchsorted(self._raw.ties["time_s"], scene["time_s"])
        starts = (np.diff(scene["row"], prepend=0) < 0) | (np.diff(ties_before, prepend=0) > 0)
        passes = np.cumsum(starts)
        crossed_pass = passes[scene["time_s"].searchsorted(crossed_s)]
        least, most = (share * len(pixels) for share in _MARGIN_SHARE)
        margin = round(min(max(_MARGIN_CROSSINGS, least), most))
        apart = np.arange(len(pixels)) + margin * crossed_pass  # so that no margin reaches into another pass
        spaced = np.zeros(apart[-1] + 1, bool)
        spaced[apart] = marked
        marked = maximum_filter1d(spaced, 2 * margin + 1)[apart]
        after = np.searchsorted(crossed_s, scene["time_s"])
        beside = np.clip([after - 1, after], 0, len(pixels) - 1)
        return np.asarray(np.any(marked[beside] & (crossed_pass[beside] == passes), axis=0))
