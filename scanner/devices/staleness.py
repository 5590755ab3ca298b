"""Count a spectrometer's stale frames from their timing alone, so that no change of light is needed."""

from itertools import pairwise

from scanner.devices.interfaces import Clock, Spectrometer

_LONG_S = 0.2  # long enough that a busy computer's delays do not count
_PAUSES = (0.4, 1.4, 3.4)  # in exposures: during each frame that the device may run unasked, and after
_READS = 4


def count_stale_frames(spectrometer: Spectrometer, clock: Clock) -> int:
    """Return the most frames in a row that began before they were asked for, or had an old exposure."""

    def arrivals_s(pause: float, exposure_ms: float) -> list[float]:
        spectrometer.set_exposure(1000 * _LONG_S)
        for _ in range(_READS - 1):
            spectrometer.read_next()
        clock.sleep(pause * _LONG_S)
        spectrometer.set_exposure(exposure_ms)
        asked_s = clock.now()
        return [spectrometer.read_next().received_s - asked_s for _ in range(_READS)]

    counts = [0]
    for pause in _PAUSES:
        counts.append(sum(arrival_s < 0.9 * _LONG_S for arrival_s in arrivals_s(pause, 1000 * _LONG_S)))
        shortened = pairwise([0.0, *arrivals_s(pause, max(10.0, spectrometer.info.min_exposure_ms))])
        # A long wait is the end of a frame with the old exposure, which all before it had too.
        counts += [
            number for number, (last_s, this_s) in enumerate(shortened, 1) if this_s - last_s > _LONG_S / 3
        ]
    return max(counts)
