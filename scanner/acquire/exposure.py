"""Choose exposures on a white, and refuse a white that cannot serve."""

import numpy as np

from hscube.cube import Array
from scanner.acquire.probe import Probe, Reading
from scanner.models import MAX_EXPOSURE_MS, MIN_EXPOSURE_MS, Config, NeedsUser, WhiteMode, WhiteSummary
from scanner.processing import panel_table
from scanner.store import StoredWhite, utc_datetime

AUTO_SHARE = 0.8  # of full scale
WHITE_SHARE = 0.4  # leaves room for the sun to come out
_DARKEST_SHARE, _LONGEST_WHITE_MS = 0.05, 2000.0
_BRIGHTEST_REFLECTANCE, _MOST_GLINTS = 1.3, 0.2


def white_exposure_ms(probe: Probe) -> float:
    """Return an exposure for the white that the prisms point at."""
    shortest_ms = probe.possible_ms(MIN_EXPOSURE_MS)
    reading = probe.expose(probe.glance_ms)[0]
    while probe.is_saturated(reading):
        if reading.exposure_ms <= shortest_ms:
            raise NeedsUser(
                f"The white saturates even in {shortest_ms:g} ms. Fit a neutral filter, then try again."
            )
        reading = probe.expose(max(probe.possible_ms(reading.exposure_ms / 4), shortest_ms))[0]
    if probe.peak_per_ms(reading) * reading.exposure_ms < 0.01 * probe.full_scale:
        reading = probe.expose(probe.possible_ms(_LONGEST_WHITE_MS / 20))[0]
    share_per_ms = probe.peak_per_ms(reading) / probe.full_scale
    if share_per_ms * _LONGEST_WHITE_MS < _DARKEST_SHARE:
        raise NeedsUser(
            f"The white is too dark: it would fill under {_DARKEST_SHARE:.0%} of the detector's range in "
            f"{_LONGEST_WHITE_MS:g} ms. Check the lens cap, the fibre and the light, then try again."
        )
    return max(probe.possible_ms(min(WHITE_SHARE / share_per_ms, _LONGEST_WHITE_MS)), shortest_ms)


def panel_reflectance(config: Config) -> float:
    """Return the panel's typical reflectance, which is far below 1 for a grey one."""
    table = panel_table(config.panel.calibration_file)
    return float(np.median(table[1])) if table.size else 1.0


def auto_exposure_ms(probe: Probe, white: Reading, reflectance: float) -> float:
    """Return the exposure at which a true white, in the light on this one, would peak at `AUTO_SHARE`."""
    peak_per_ms = probe.peak_per_ms(white) / reflectance
    baseline = np.percentile(white.counts, 2) * probe.detector.info.counts_scale
    exposure_ms = (AUTO_SHARE * probe.full_scale - baseline) / peak_per_ms
    return probe.possible_ms(float(np.clip(exposure_ms, MIN_EXPOSURE_MS, MAX_EXPOSURE_MS)))


def outshines(scene: Array, white: Array) -> bool:
    """Return whether so many (frame, broad band) signals exceed the white that it must be in shade."""
    return bool(np.mean(np.max(scene / white, axis=1) > _BRIGHTEST_REFLECTANCE) > _MOST_GLINTS)


def as_stored(probe: Probe, kind: WhiteMode, readings: list[Reading]) -> StoredWhite:
    counts = np.array([reading.counts for reading in readings])
    summary = WhiteSummary(
        kind=kind,
        taken_at=utc_datetime(probe.rig.clock.utc()),
        spectrometer=probe.detector.info.serial_number,
        exposure_ms=readings[0].exposure_ms,
        peak_share=probe.detector.peak_share(counts),
        direction_deg=tuple(probe.risley.direction(readings[0].angles_deg).tolist()),
    )
    return StoredWhite(summary, counts)
