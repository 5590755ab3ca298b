"""Point the rig and take single frames."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from hscube.cube import Array
from scanner.acquire.heartbeat import Heartbeat
from scanner.devices import Angles, Rig
from scanner.geometry import Risley, nearest_turn
from scanner.models import Pointing
from scanner.processing import SATURATED_SHARE, Detector

GLANCE_MS = 10.0
_GLANCE_COUNTS, _LONGEST_GLANCE_MS = 500.0, 200.0
_HARMLESS_LATENCY_MS = 4.0  # a move's end is reported about this late anyway, so no wait is needed
_OFFSET_MEMORY = 50  # frames
_HOMING_MS = 30_000.0


class Reading(NamedTuple):
    counts: Array
    exposure_ms: float
    middle_s: float  # on the rig's clock
    angles_deg: Angles  # at the middle of the exposure
    turn_deg: ArrayLike = ((0, 0), (0, 0))  # from those to the angles at its start and its end


class Probe:
    def __init__(self, rig: Rig, pointing: Pointing, dark: Array | None, heartbeat: Heartbeat) -> None:
        self.rig, self.heartbeat, self.pointing = rig, heartbeat, pointing
        self.risley = Risley(pointing)
        self.detector = Detector(rig.spectrometer.info, dark)
        self.angles_deg = rig.motors.position()
        self.glance_ms = self.possible_ms(GLANCE_MS)  # enough to tell bright from dark
        self._asked_deg = self.angles_deg
        self._last: Reading | None = None  # since the last move
        self._offsets: dict[float, tuple[float, int]] = {}

    def possible_ms(self, exposure_ms: float) -> float:
        info = self.detector.info
        rounded_ms = round(exposure_ms, 0 if info.whole_ms_only else 1)
        return min(max(rounded_ms, info.min_exposure_ms), info.max_exposure_ms)

    def turn(self, angles_deg: Array, next_exposure_ms: float) -> None:
        """Go to these angles, modulo 360. The old exposure's last frame runs out during the move."""
        self.heartbeat.beat(next_exposure_ms)
        self.rig.spectrometer.set_exposure(next_exposure_ms)
        if self._last and self._last.exposure_ms != next_exposure_ms:
            self._last = self._last._replace(exposure_ms=0.0)  # no longer in a run, but not moved
        first, second = nearest_turn(angles_deg, self.angles_deg).tolist()
        if self._last is None or (first, second) != self._asked_deg:
            self._last, self._asked_deg = None, (first, second)
            self.angles_deg = self.rig.motors.move_to(self._asked_deg)
            if (late_ms := self.pointing.frame_latency_ms - _HARMLESS_LATENCY_MS) > 0:
                self.rig.clock.sleep(late_ms / 1000)  # or the next frame would date from the move

    def nearest_angles(self, direction_deg: ArrayLike) -> Array:
        """Return the nearer of the two solutions. Only on a calibrated rig do both look the same way."""
        branches = [1, -1] if self.pointing.calibrated else [1]
        solutions = nearest_turn(self.risley.angles(direction_deg, branches), self.angles_deg)
        return np.asarray(solutions[np.abs(solutions - self.angles_deg).max(axis=1).argmin()])

    def home(self) -> None:
        self.heartbeat.report(_HOMING_MS)  # or a watchdog would take it for a hang
        self.turn(np.zeros(2), self.glance_ms)  # the search for the switches is slow, and starts near them
        self.rig.motors.home()
        self.heartbeat.report()
        self.resynchronise()

    def resynchronise(self) -> None:
        """Forget the last frame and read the position again, after something else has moved the prisms."""
        self._last, self.angles_deg = None, self.rig.motors.position()

    def expose(self, exposure_ms: float, frames: int = 1) -> list[Reading]:
        """Take frames back to back where the prisms stand."""
        spectrometer, readings = self.rig.spectrometer, []
        spectrometer.set_exposure(exposure_ms)
        for _ in range(frames):
            self.heartbeat.beat(exposure_ms)
            frame = (
                spectrometer.read_next() if self._continues_a_run(exposure_ms) else spectrometer.read_fresh()
            )
            self._last = Reading(
                frame.counts, exposure_ms, frame.received_s - exposure_ms / 2000, self.angles_deg
            )
            readings.append(self._last)
        return readings

    def _continues_a_run(self, exposure_ms: float) -> bool:
        last = self._last
        if last is None or last.exposure_ms != exposure_ms:
            return False
        return self.rig.clock.now() - last.middle_s < 1.5 * exposure_ms / 1000

    def look(
        self, direction_deg: ArrayLike, exposure_ms: float | None = None, branch: int | None = None
    ) -> Reading:
        exposure_ms = exposure_ms or self.glance_ms
        angles_deg = (
            self.risley.angles(direction_deg, branch) if branch else self.nearest_angles(direction_deg)
        )
        self.turn(angles_deg, exposure_ms)
        return self.expose(exposure_ms)[0]

    def signal(self, reading: Reading, pixels: slice) -> Array:
        """Return counts per millisecond. A saturated sample counts as full scale."""
        exposures_ms, counts = np.array([reading.exposure_ms]), reading.counts[None]
        own = float(self.detector.offsets(counts[:, self.detector.masked], exposures_ms)[0])
        mean, count = self._offsets.get(reading.exposure_ms, (own, 0))
        mean += (own - mean) / (count + 1)
        self._offsets[reading.exposure_ms] = mean, min(count + 1, _OFFSET_MEMORY)
        signal = self.detector.signal(counts[:, pixels], exposures_ms, np.array([mean]), pixels)[0]
        return np.asarray(np.where(np.isnan(signal), self.full_scale / reading.exposure_ms, signal))

    def broad(self, reading: Reading) -> Array:
        return self.detector.broad_means(self.signal(reading, self.detector.broad))

    @property
    def full_scale(self) -> float:
        return self.detector.info.saturation_counts * self.detector.info.counts_scale

    def is_saturated(self, reading: Reading) -> bool:
        # A few hot pixels are always at full scale on an old detector.
        return bool(
            np.count_nonzero(reading.counts >= SATURATED_SHARE * self.detector.info.saturation_counts) > 10
        )

    def peak_per_ms(self, reading: Reading) -> float:
        return float(uniform_filter1d(self.signal(reading, self.detector.broad), 15).max())

    def adapt_glance_to_light(self, directions_deg: list[tuple[float, float]]) -> None:
        """Lengthen the glance in dim light, until the brightest of these directions shows clearly."""
        peak = 0.0
        for direction in directions_deg:
            peak = max(peak, self.peak_per_ms(self.look(direction)))
            if peak * self.glance_ms >= _GLANCE_COUNTS:
                return
        self.glance_ms = self.possible_ms(_GLANCE_COUNTS / max(peak, _GLANCE_COUNTS / _LONGEST_GLANCE_MS))
