"""A rough, quick cube of a scan that is still running."""

from pathlib import Path

import numpy as np

from hscube.cube import Array, Cube
from scanner.processing.detector import Detector
from scanner.store.folder import RAW
from scanner.store.raw import RawScan

_BANDS, _CHANNELS_EACH = 30, 12


def live_cube(folder: Path, known: Array | bool = False) -> Cube | None:
    """Return reflectance in a few narrow bands, NaN where not yet measured or already `known`.

    There is none before the first white.
    """
    raw = RawScan(folder) if (folder / RAW).exists() else None
    if raw is None or not len(raw.whites):
        return None
    detector = Detector(raw.header.spectrometer)
    starts = np.linspace(detector.broad.start, detector.broad.stop - _CHANNELS_EACH, _BANDS).astype(int)
    channels = starts[:, None] + np.arange(_CHANNELS_EACH)
    whites, scene = raw.whites, raw.scene
    # The longest exposure that the white shows to be safe from saturation.
    exposures_ms = np.array(raw.header.exposures_ms)
    safe_ms = whites["exposure_ms"][0] / detector.peak_share(raw.counts(whites[:1]))
    plane = max(np.searchsorted(exposures_ms, safe_ms) - 1, 0)
    cells = raw.arrays["counts"][plane]
    rows, cols = np.nonzero(raw.done & ~np.asarray(known))

    def lit(counts: Array) -> Array:
        dark = counts[:, channels.size :].mean() if counts[:, channels.size :].size else 0
        return np.asarray(counts[:, : channels.size].reshape(-1, *channels.shape).mean(axis=2) - dark)

    pixels = np.concatenate([channels.ravel(), detector.masked])
    white = lit(raw.counts(whites, pixels)) / whites["exposure_ms"][:, None]
    scene = scene[(scene["col"] >= 0) & (scene["col"] < raw.done.shape[1])][::-1]
    times_s = np.zeros(raw.done.shape)
    times_s[scene["row"], scene["col"]] = scene["time_s"]
    own_white = np.maximum(np.searchsorted(whites["time_s"], times_s[rows, cols]) - 1, 0)
    values = np.full((*raw.done.shape, _BANDS), np.nan, np.float32)
    values[rows, cols] = (
        lit(cells[rows[:, None], cols[:, None], pixels]) / exposures_ms[plane] / white[own_white]
    )
    return Cube(values, detector.wavelengths_nm[channels].mean(axis=1))
