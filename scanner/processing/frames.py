"""Calibrated frames: what the scanner saw and where its prisms were, before anything is put on a grid."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hscube.cube import Array, Flag, FlagBits
from hscube.error_parts import coarse_bands, coarse_weights
from hscube.plausibility import MAX_MATTE_REFLECTANCE, is_glint
from scanner.processing.radiometry import Radiometry
from scanner.processing.self_check import UNCHECKED, SelfCheck
from scanner.store import EventName, frame_cols

Quantity = Literal["reflectance", "scene", "white"]  # the last two are dark-corrected counts per millisecond


class Layers(NamedTuple):
    """Values with their variance and flags, all of one shape."""

    values: Array
    variance: Array
    flags: Array

    def take(self, index: Array) -> Layers:
        return Layers(*(layer[index] for layer in self))


@dataclass(frozen=True)
class CalibratedFrames:
    """Some of one spectrometer's frames. Each array has an entry for each frame, except `wavelengths_nm`."""

    spectrometer: int  # its index among the scan's
    quantity: Quantity
    wavelengths_nm: Array  # (band,)
    time_s: Array  # the middle of the exposure, from the scan's start
    exposure_ms: Array
    path_deg: Array  # (frame, 3, 2): both motors' angles at the exposure's start, middle and end
    rows: Array
    cols: Array  # where along the grid's row the middle lay; a fraction in a sweep
    values: Array  # (frame, band); 0 where saturated
    variance: Array  # (frame, band)
    flags: Array  # (frame, band)

    @property
    def layers(self) -> Layers:
        return Layers(self.values, self.variance, self.flags)

    def take(self, index: Array) -> CalibratedFrames:
        by_frame = ("time_s", "exposure_ms", "path_deg", "rows", "cols", *Layers._fields)
        return replace(self, **{name: getattr(self, name)[index] for name in by_frame})

    def in_coarse_bands(self, has_white: Array) -> CalibratedFrames:
        """Average within each coarse band. One that holds a flagged channel has that channel's flags."""
        coarse_band_of = coarse_bands(self.wavelengths_nm)
        weights, starts = coarse_weights(coarse_band_of), np.unique(coarse_band_of, return_index=True)[1]
        flags = self.flags | ~has_white * FlagBits(Flag.NO_WHITE)
        return replace(
            self,
            wavelengths_nm=self.wavelengths_nm @ weights,
            values=self.values @ weights,
            variance=self.variance @ weights**2,
            flags=np.bitwise_or.reduceat(flags, starts, axis=1),
        )


def calibrate_frames(
    radiometry: Radiometry, records: Array, quantity: Quantity = "reflectance", check: SelfCheck = UNCHECKED
) -> CalibratedFrames:
    """Calibrate the frames with these records. Only bands in `radiometry.has_white` have a white."""
    values, variance = radiometry.signal(records)
    saturated = np.isnan(values)
    if quantity == "white":  # it keeps the scene's variance and gaps, so that both are merged alike
        values = _white(radiometry, records, check)
    elif quantity == "reflectance":
        scale = radiometry.panel / _white(radiometry, records, check)
        values *= scale
        variance *= scale**2
    values[saturated] = 0
    flags = _whole_frame_flags(radiometry, records, check)[:, None] | saturated * FlagBits(Flag.SATURATED)
    if quantity == "reflectance":
        weights = radiometry.coarse_weights
        if (glints := is_glint(values @ weights, variance @ weights**2)).any():
            flags |= (glints @ weights.T > 0) * FlagBits(Flag.GLINT)
        if saturated.any():  # such a value is at least what fills the detector
            at_least = (
                scale * radiometry.raw.spectrometer_info.saturation_counts / records["exposure_ms"][:, None]
            )
            flags |= (saturated & (at_least > MAX_MATTE_REFLECTANCE) & radiometry.has_white) * FlagBits(
                Flag.GLINT
            )
    middle_deg, turns_deg = records["angles_deg"], records["turn_deg"]
    start_deg, end_deg = (middle_deg + turns_deg[:, end] for end in (0, 1))
    return CalibratedFrames(
        spectrometer=radiometry.raw.spectrometer,
        quantity=quantity,
        wavelengths_nm=radiometry.wavelengths_nm,
        time_s=records["time_s"],
        exposure_ms=records["exposure_ms"],
        path_deg=np.stack([start_deg, middle_deg, end_deg], axis=1),
        rows=records["row"],
        cols=frame_cols(records, radiometry.raw.header.grid),
        values=values,
        variance=variance,
        flags=flags,
    )


def _white(radiometry: Radiometry, records: Array, check: SelfCheck) -> Array:
    white = radiometry.white(records)
    if check.light and not radiometry.other_white:
        white *= check.light.at(records["time_s"], radiometry.wavelengths_nm)
    return white


def _whole_frame_flags(radiometry: Radiometry, records: Array, check: SelfCheck) -> Array:
    raw = radiometry.raw
    flags = check.flags(records) | ~raw.well_aimed(records) * FlagBits(Flag.POINTING)
    if raw.journal_is_lost:  # it may have told of lost steps or a shaded panel
        flags |= FlagBits(Flag.DAMAGED)
    if not radiometry.other_white:  # doubts about the scan's own whites do not apply to another one
        flags |= ~raw.in_steady_light(records) * FlagBits(Flag.UNSTEADY_LIGHT)
        doubtful = np.isin(records["segment"], raw.segments_with(EventName.DOUBTFUL_WHITE_ACCEPTED))
        flags |= doubtful * FlagBits(Flag.DOUBTFUL_WHITE)
    return np.asarray(flags)
