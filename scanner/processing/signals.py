"""A stored scan's frames with the dark taken off."""

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from hscube.light import READ_NOISE_COUNTS
from scanner.processing.detector import Detector
from scanner.store.raw import RawScan
from scanner.store.references import StoredWhite

_DARK_BLOCK_S = 300.0  # the offset drifts with temperature, and is straight over this long
_USUAL_DRIFT_COUNTS_S = 0.05


class Signals:
    """A scan's frames as linear counts per millisecond, in some of the detector's pixels."""

    def __init__(self, raw: RawScan) -> None:
        self._raw = raw
        self.detector = Detector(raw.header.spectrometer, raw.corrections.dark)
        records = raw.records
        masked = raw.counts(records, self.detector.masked)
        own = self.detector.offsets(masked, records["exposure_ms"])
        self._offsets = np.empty(len(records))
        blocks = np.column_stack(
            [records["segment"], records["exposure_ms"], records["time_s"] // _DARK_BLOCK_S]
        )
        block_of = np.unique(blocks, axis=0, return_inverse=True)[1].ravel()
        # One frame's own offset is noisy enough to cap a restored cube at 40 dB, so pool them.
        for block in np.unique(block_of):
            members = block_of == block
            self._offsets[members] = self._drifting_mean(records["time_s"][members], own[members])
        changes = np.diff(masked - self._offsets[:, None], axis=0) * self.detector.info.counts_scale
        self.read_noise = float(changes.std() / np.sqrt(2)) if changes.size > 200 else READ_NOISE_COUNTS

    def _drifting_mean(self, times_s: Array, offsets: Array) -> Array:
        times_s = times_s - times_s.mean()
        doubt = (READ_NOISE_COUNTS / _USUAL_DRIFT_COUNTS_S) ** 2 / max(self.detector.masked.size, 1)
        return np.asarray(offsets.mean() + times_s * (times_s @ offsets) / (times_s @ times_s + doubt))

    def of(self, records: Array, pixels: slice) -> Array:
        offsets = self._offsets[np.searchsorted(self._raw.records["time_s"], records["time_s"])]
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
        exposures_ms = np.full(len(white.counts), summary.exposure_ms, np.float32)
        offset = detector.offsets(white.counts[:, detector.masked], exposures_ms).mean(keepdims=True)
        return detector.signal(white.counts[:, pixels], exposures_ms, offset, pixels)

    def broad(self, records: Array) -> Array:
        return self.detector.broad_means(self.of(records, self.detector.broad))
