"""Look again where stored frames looked, to see whether the scene and the white still agree with them."""

import math
from typing import NamedTuple

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe, Reading
from scanner.processing import Signals, daylight_between
from scanner.store import RawScan

_FIRST_FRAMES, _SCATTERED_FRAMES, _FEW_FRAMES, _CANDIDATES = 32, 48, 8, 64
_FRAMES_APART = 4  # nearer ones show much the same, and would agree by chance together
_TOLERANCE, _COLOUR_TOLERANCE, _LEVEL_TOLERANCE, _SIGMAS = 0.04, 0.03, 0.03, 4.0
_MATCHING_SHARE, _LEAST_CORRELATION = 0.8, 0.75  # two plots that are planted alike reach 0.6
_GAUSS_POINTS = (-0.289, 0.289)  # of a smear, from its middle; two looks there give the mean along it
_MISTIMED_SHARE = 0.15  # of the difference between those two: one sigma of a sweep's pointing
_SAME_LIGHT_S = 0.8  # after a white; the light goes on changing as it did for this long
_CLIPPING_SHARE = 0.9  # of full scale, above the dark level
_NOISE_SHARE, _DARK_SHARE = 0.05, 0.3  # of the usual brightness
LOOK_SHARE = 0.25  # of a white's exposure


class Landmarks(NamedTuple):
    """Stored frames to return to. They hold nothing of raw.h5, which Windows cannot replace while mapped."""

    records: Array
    signals: Array  # (frame, broad band), in counts per millisecond
    whites: Array  # the same, of the white before each
    light_doubt: Array  # how far the light may have been from that white's; infinite if it is not known
    ceilings: Array  # (frame, 1): the signal that saturates it
    read_noise: float

    def take(self, index: Array) -> Landmarks:
        records, signals, whites, light_doubt, ceilings = (each[index] for each in self[:-1])
        return Landmarks(records, signals, whites, light_doubt, ceilings, self.read_noise)


class Recheck(NamedTuple):
    """Signals over the white of their own time, (frame in order of time, broad band)."""

    then: Landmarks
    before: Array
    now: Array
    variance: Array  # of their difference
    dark_sigma: Array  # (broad band,); all frames share it
    bands_nm: Array

    def _in_the_earlier_light(self) -> Array:
        if np.all(self.then.light_doubt == 0):
            return self.now
        times_s, weights = self.then.records["time_s"], np.maximum(self.now.mean(axis=1), 1e-3)
        return self.now * daylight_between(self.before, self.now, times_s, self.bands_nm, weights)

    @property
    def matches(self) -> bool:
        """Whether nearly all frames look just as they did, and their mean has the same colour."""
        now = self._in_the_earlier_light()
        allowed = _TOLERANCE * np.abs(self.before) + _SIGMAS * np.sqrt(self.variance + self.dark_sigma**2)
        matching = np.all(np.abs(now - self.before) <= allowed, axis=1)
        noise = self.variance[matching].sum(axis=0) / max(matching.sum(), 1) ** 2
        return bool(matching.mean() >= _MATCHING_SHARE) and self._same_colour(now, matching, noise)

    @property
    def correlates(self) -> bool:
        """Whether scattered frames show the same pattern and mean colour, as the same plot does in wind."""
        now, every = self._in_the_earlier_light(), np.ones(len(self.now), bool)
        # A gain that was fitted to the earlier look would bring some of its pattern with it.
        first, second = (
            (each - each.mean(axis=0)) / (each.std(axis=0) + 1e-9) for each in (self.before, self.now)
        )
        noise = np.var(now - self.before, axis=0) / len(now)
        return bool(np.mean(first * second) >= _LEAST_CORRELATION) and self._same_colour(now, every, noise)

    def _same_colour(self, now: Array, counted: Array, noise: Array) -> bool:
        first, second = (each[counted].mean(axis=0) for each in (self.before, now))
        allowed = _COLOUR_TOLERANCE * np.abs(first) + (_SIGMAS - 1) * np.sqrt(noise + self.dark_sigma**2)
        return bool(np.all(np.abs(second - first) <= allowed))

    @property
    def level_differs(self) -> bool:
        """Whether the frames from known light are now brighter or darker together, beyond doubt."""
        if not (known := np.isfinite(self.then.light_doubt)).any():
            return False
        before, now = (np.maximum(each[known].mean(axis=1), 1e-4) for each in (self.before, self.now))
        changes, noise = np.log(now / before), self.variance[known].mean(axis=1) / before / now
        sigma = np.sqrt(max(noise.mean(), changes.var() * len(now) / max(len(now) - 1, 1)) / len(now))
        sigma = math.hypot(sigma, self.dark_sigma.mean() * np.mean(1 / now))
        allowed = _LEVEL_TOLERANCE + self.then.light_doubt[known].mean() + (_SIGMAS - 1) * sigma
        return bool(abs(changes.mean()) > allowed)


def first_landmarks(raw: RawScan) -> Landmarks | None:
    """Return the scan's first frames. They say which plot it is of, whatever slipped afterwards."""
    frames = np.concatenate([raw.opening_ties, _clearest(raw)[:_FIRST_FRAMES]])[:_FIRST_FRAMES]
    if (
        len(raw.opening_ties) and not raw.well_aimed(frames).all()
    ):  # the slip most likely came after that line
        frames = frames[: len(raw.opening_ties)]
    return _landmarks(raw, frames) if len(frames) else None


def scattered_landmarks(raw: RawScan) -> Landmarks | None:
    """Return frames from all over the scan, if it has enough of them, and from steady light if it can."""
    frames = _clearest(raw)
    for some in (frames[_light_doubt(raw, Signals(raw), frames) == 0], frames):
        if len(some) >= _FRAMES_APART * _SCATTERED_FRAMES:
            return _landmarks(raw, _spread(some, _SCATTERED_FRAMES))
    return None


def flat_landmarks(raw: RawScan) -> Landmarks | None:
    """Return a few frames from known light. They differ little from the next, so wind changes them least."""
    frames, signals = np.concatenate([raw.opening_ties, _clearest(raw)]), Signals(raw)
    doubts = _light_doubt(raw, signals, frames)
    frames = frames[doubts == 0] if np.any(doubts == 0) else frames[np.isfinite(doubts)]
    if not len(frames):
        return None
    candidates, steps = _with_steps(raw, signals, frames)
    return candidates.take(np.sort(np.argsort(steps)[:_FEW_FRAMES]))


def sharpest_edges(raw: RawScan) -> Array:
    """Return the prism angles of the frames that differ most from the next, down and along the rows."""
    signals, chosen = Signals(raw), []
    for frames in filter(len, (raw.opening_ties, _clearest(raw))):
        candidates, steps = _with_steps(raw, signals, frames)
        chosen.append(candidates.records["angles_deg"][np.sort(np.argsort(steps)[-_FEW_FRAMES // 2 :])])
    return np.concatenate(chosen)


def _with_steps(raw: RawScan, signals: Signals, frames: Array) -> tuple[Landmarks, Array]:
    """Return some of the frames, and how much the brightness changes across each."""
    places = _spread(np.arange(len(frames)), _CANDIDATES)
    beside = np.clip(places + np.array([[-1], [0], [1]]), 0, len(frames) - 1)
    around = [_landmarks(raw, frames[each], signals) for each in beside]
    levels = np.array([(each.signals / each.whites).mean(axis=1) for each in around])
    # A dark frame's changes are mostly noise, so it counts as neither flat nor steep.
    usual = max(float(np.median(levels)), 1e-4)
    return around[1], np.asarray(
        (np.ptp(levels, axis=0) + _NOISE_SHARE * usual) / (levels[1].clip(0) + _DARK_SHARE * usual)
    )


def recheck(probe: Probe, then: Landmarks, white: Reading) -> Recheck:
    """Return to these frames under the light of this white, and see what each of them would see now."""
    detector, records = probe.detector, then.records
    exposure_ms = probe.possible_ms(LOOK_SHARE * white.exposure_ms)
    brighter = probe.broad(white) / then.whites
    smears_deg: Array = records["turn_deg"][:, 1] - records["turn_deg"][:, 0]
    counts, pairs = [], []
    for middle_deg, smear_deg in zip(records["angles_deg"], smears_deg, strict=True):
        shares = _GAUSS_POINTS if smear_deg.any() else (0.0,)
        for share in shares:
            probe.turn(middle_deg + share * smear_deg, exposure_ms)
            counts.append(probe.expose(exposure_ms)[0].counts)
        pairs.append((len(counts) - len(shares), len(counts) - 1))
    gains = np.repeat(brighter, detector.broad_widths, axis=1)
    signals = np.nan_to_num(detector.signal_of_run(np.array(counts), exposure_ms, detector.broad), nan=np.inf)
    first, second = (
        detector.broad_means(np.fmin(signals[each] / gains, then.ceilings)) / then.whites
        for each in np.transpose(pairs)
    )
    then_ms: Array = records["exposure_ms"][:, None]
    read_noise: Array = then.read_noise * np.hypot(1 / then_ms, 1 / exposure_ms / brighter) / then.whites
    variance = read_noise**2 / detector.broad_widths + (_MISTIMED_SHARE * (first - second)) ** 2
    # The dark offset comes from the few masked pixels, averaged over at least these frames.
    dark_sigma = read_noise.mean(axis=0) / math.sqrt(max(detector.masked.size, 2) * len(records))
    before, now = then.signals / then.whites, (first + second) / 2
    return Recheck(then, before, now, variance, dark_sigma, detector.broad_nm)


def _landmarks(raw: RawScan, frames: Array, signals: Signals | None = None) -> Landmarks:
    """Signals are clipped just under saturation, so that saturated ones (NaN) can be compared."""
    signals, info = signals or Signals(raw), raw.spectrometer_info
    detector = signals.detector
    ceilings = _CLIPPING_SHARE * info.saturation_counts * info.counts_scale / frames["exposure_ms"][:, None]
    clipped = detector.broad_means(np.fmin(signals.of(frames, detector.broad), ceilings))
    whites = _broad_whites(signals, raw.whites[_white_before(raw, frames)])
    return Landmarks(
        frames, clipped, whites, _light_doubt(raw, signals, frames), ceilings, signals.read_noise
    )


def _broad_whites(signals: Signals, whites: Array) -> Array:
    full_scale = signals.detector.info.saturation_counts / whites["exposure_ms"][:, None]
    return signals.detector.broad_means(np.fmin(signals.of(whites, signals.detector.broad), full_scale))


def _white_before(raw: RawScan, frames: Array) -> Array:
    whites_s, times_s = raw.whites["time_s"], frames["time_s"]
    following = np.searchsorted(whites_s, times_s)
    return np.maximum(following - 1, 0)


def _light_doubt(raw: RawScan, signals: Signals, frames: Array) -> Array:
    """Light is known between two whites that agree, and briefly after the opening ones, by their trend."""
    doubts, whites = np.full(len(frames), np.inf), raw.whites
    if raw.header.request.white != "panel" or not len(frames):
        return doubts
    earlier: Array = whites["time_s"] < frames["time_s"][0]
    opening = whites[earlier][-3:]
    if len(opening) > 1 and np.all(opening["segment"] == frames["segment"][0]):
        first, last = _broad_whites(signals, opening[[0, -1]]).sum(axis=1)
        rate = abs(np.log(last / first)) / np.ptp(opening["time_s"])
        since_s = frames["time_s"] - opening["time_s"][-1]
        doubts = np.where(since_s < _SAME_LIGHT_S, 2 * rate * since_s + _LEVEL_TOLERANCE / 3, np.inf)
    return np.where(raw.in_steady_light(frames), 0, doubts)


def _clearest(raw: RawScan) -> Array:
    """Return the scene's frames of the longest exposure that a white would not saturate, if any."""
    planned_ms = np.float32(raw.header.exposures_ms)
    chosen_ms = planned_ms[planned_ms <= 2 * raw.whites["exposure_ms"].max(initial=0)].max(
        initial=planned_ms[0]
    )
    is_chosen: Array = raw.scene["exposure_ms"] == float(chosen_ms)
    return np.compress(is_chosen, raw.scene)


def _spread(frames: Array, count: int) -> Array:
    return np.asarray(frames[np.unique((np.arange(count) + 0.5) * len(frames) // count).astype(int)])
