"""Is this scan good, and if not, what should be done before driving off?"""

from collections.abc import Iterator

import numpy as np

from hscube.bands import bin_bands, panel_pixels, pixel_flags
from hscube.cube import Array, Cube, Flag
from hscube.plausibility import MAX_MATTE_REFLECTANCE
from scanner.models import Finding, Provenance, Verdict

MAX_SPOILT_SHARE = 0.01  # of pixels; a few glints on wet leaves are no reason to scan again
NOISE_BAND_NM = 10.0  # as wide as the bands of an index
MAX_NOISE = 0.015  # in such a band: a third of a leaf's red reflectance
MIN_SIGNAL_TO_NOISE = 3.0
MAX_BLIND_SHARE = 0.05  # of the core bands
MAX_UNWATCHED_DRIFT = 0.10  # between successive whites, as HYPSTAR allows
NOTABLE_SWAY = 0.2  # pixels
_TAKE_WHITE = "(Take white on the page, or `hsscan white --kind {}`)"
CORE_NM = (450.0, 850.0)  # beyond these a silicon detector is always dim


def judge(cube: Cube) -> Verdict:
    """Judge a scan by its measured cube, since restoring hides a weak signal."""
    made, scene, core = Provenance.model_validate(cube.attrs), ~panel_pixels(cube), _core(cube)
    flags = pixel_flags(cube)
    findings = [
        *_damage(flags, made),
        *_wrong_scene(made),
        *_spoilt_pixels(flags[scene], made),
        *_white_faults(core, made),
        *_signal_faults(bin_bands(core, NOISE_BAND_NM), scene),
        *_not_checked(made),
    ]
    first_of_kind = list({finding.kind: finding for finding in reversed(findings)}.values())[::-1]
    names = ", ".join(finding.kind.replace("_", " ") for finding in first_of_kind)
    summary = f"Check this scan: {names}." if findings else "The scan is good."
    if made.repeatability is not None:
        summary += f" Its pixels repeat within {made.repeatability:.1%}."
    return Verdict(
        good=not findings,
        summary=summary,
        findings=first_of_kind,
        remarks=list(_remarks(made)),
        repeatability=made.repeatability,
    )


def _core(cube: Cube) -> Cube:
    low, high = np.searchsorted(cube.bands_nm, CORE_NM)
    return cube.select(bands=slice(low, high)) if high > low else cube


def _damage(flags: Array, made: Provenance) -> Iterator[Finding]:
    rows = np.nonzero(flags & Flag.DAMAGED)[0]
    if made.damaged_frames or rows.size:
        frames = f"{made.damaged_frames:,} of {made.raw_frames or 0:,} frames were left out"
        loss = frames if made.damaged_frames else "its journal is lost"
        cost = f"{rows.size:,} pixels in rows {rows[0]} to {rows[-1]}" if rows.size else "no pixel"
        yield Finding(
            kind="damaged_frames",
            problem=f"raw.h5 is damaged: {loss}, which spoils {cost}.",
            advice="Check the disk, and process another copy of the scan if there is one.",
        )


def _wrong_scene(made: Provenance) -> Iterator[Finding]:
    if made.scene_is_white:
        yield Finding(
            kind="white_in_front",
            problem="The scene looks just like the white.",
            advice="Take the white away from the scanner, and scan again.",
        )
    elif not made.scene_repeats:
        yield Finding(
            kind="changed_scene",
            problem="The scene did not look the same at the end of the scan as at its start.",
            advice="Scan again, with the scanner still, no shadow on plot or panel, and no strong wind.",
        )
    if made.same_scene_as is not None:
        yield Finding(
            kind="same_scene",
            problem=f"This is the same scene as that of plot {made.same_scene_as}, scanned just before.",
            advice="Move the scanner to this plot, and scan again.",
        )


def _not_checked(made: Provenance) -> Iterator[Finding]:
    """A cube that says nothing of a check, as another program's does not, gets no finding for it."""
    if made.closing_white is False:
        yield Finding(
            kind="no_closing_white",
            problem="No white was held after the last pixel, so the light is not known.",
            advice="Hold it when the scan asks for it. If the scan has been given up, scan again.",
        )
    elif made.light_watched is False and not made.lamp:
        yield Finding(
            kind="unwatched_light",
            problem="Nothing watched the light between the white and the scan, so it may have changed.",
            advice="Scan again with the panel or a hand-held white. Indoors, set light.lamp in the config.",
        )
    if made.tie_crossings == 0 and made.closing_white is not False:
        yield Finding(
            kind="unchecked",
            problem="The scan has no complete tie lines, so it has not been checked against itself.",
            advice="Scan again in steady light, and let the scan run to its end.",
        )
    elif made.pointing_check in ("not checked", "partly checked") and made.closing_white is not False:
        yield Finding(
            kind="unchecked",
            problem=f"The pointing was {made.pointing_check}.",
            advice="Scan again, and let the scan run to its end.",
        )
    if made.stored_dark is False:
        yield Finding(
            kind="no_dark",
            problem="No dark is stored, so the detector's own pattern stays in the spectra.",
            advice=f"Cap the lens and take a dark {_TAKE_WHITE.format('dark')}. Then scan again.",
        )
    if made.flat_field is False:
        yield Finding(
            kind="no_flat_field",
            problem="No flat field is stored, so the lens's dimming toward the edge stays in the picture.",
            advice=f"Scan a white target {_TAKE_WHITE.format('target')}. Then scan again.",
        )


def _spoilt_pixels(flags: Array, made: Provenance) -> Iterator[Finding]:
    """`flags` has an entry for each pixel off the panel, with the flags of all its bands."""
    if not flags.size:
        problem = "Every pixel lies on the white panel."
        yield Finding(kind="pointing", problem=problem, advice="Aim at the crop and scan again.")
    if made.pointing_check == "failed" or (flags & Flag.POINTING).any():
        yield Finding(
            kind="pointing",
            problem="The motors lost steps, so pixels may not lie where they should.",
            advice="Check the belts, run `hsscan doctor` and scan again.",
        )
    unreachable = made.pixels_unreachable
    if (missing := np.count_nonzero(flags & (Flag.MISSING | Flag.DAMAGED) == Flag.MISSING) - unreachable) > 0:
        problem = f"{missing:,} of {flags.size - unreachable:,} pixels were not measured."
        yield Finding(
            kind="missing_pixels",
            problem=problem,
            advice="Scan the plot again, unless this scan is still to be finished.",
        )
    faults: list[tuple[str, Flag, str, str]] = [
        ("saturation", Flag.SATURATED, "are saturated", "Scan again with a shorter exposure."),
        (
            "unsteady_light",
            Flag.UNSTEADY_LIGHT,
            "were measured while the light changed too fast to correct",
            "Wait for steady sun or even cloud, and scan again.",
        ),
        (
            "stale_white",
            Flag.DOUBTFUL_WHITE,
            "rest on a stale or shaded white",
            "See that the panel is lit as the crop is, take a new white and scan again.",
        ),
    ]
    if made.closing_white is False:  # that is why its light counts as unsteady, and it has its own finding
        faults = [each for each in faults if each[1] != Flag.UNSTEADY_LIGHT]
    if made.scene_repeats and not made.scene_is_white:
        advice = "Scan again, with nothing moving over the plot or shading it."
        faults.append(("unconfirmed_pixels", Flag.UNCONFIRMED, "did not look the same a second time", advice))
    for kind, flag, what, advice in faults:
        count = np.count_nonzero(flags & flag)
        if count > MAX_SPOILT_SHARE * flags.size:
            yield Finding(kind=kind, problem=f"{count:,} of {flags.size:,} pixels {what}.", advice=advice)


def _white_faults(core: Cube, made: Provenance) -> Iterator[Finding]:
    # The white is the same for all pixels, so one row tells.
    blind = 0 if core.flags is None else np.mean(core.flags[0] & Flag.NO_WHITE != 0)
    if blind > MAX_BLIND_SHARE:
        lost = f"{blind:.0%} of the values from {core.bands_nm[0]:.0f} to {core.bands_nm[-1]:.0f} nm are lost"
        if made.white_peak_share > 0.9:
            advice = "Take the white again with a shorter exposure."
            yield Finding(kind="saturation", problem=f"The white is saturated, so {lost}.", advice=advice)
        else:
            advice = "Check the lens cap, the fibre and the panel's place, and scan again."
            yield Finding(kind="bad_white", problem=f"The white is too dark, so {lost}.", advice=advice)
    if made.light_watched:
        return  # each pixel was then divided by the light of its own moment, or flagged
    if made.white_drift > MAX_UNWATCHED_DRIFT:
        yield Finding(
            kind="unsteady_light",
            problem=f"The light changed by {made.white_drift:.0%} between two whites.",
            advice="Wait for steady sun or even cloud, and scan again.",
        )
    if made.white_age_s > made.max_white_age_s:
        yield Finding(
            kind="stale_white",
            problem=f"The white was {made.white_age_s / 60:.0f} minutes old.",
            advice=f"Take a new white at least every {made.max_white_age_s / 60:g} minutes, and scan again.",
        )


def _signal_faults(binned: Cube, scene: Array) -> Iterator[Finding]:
    known = np.isfinite(binned.values) & scene[..., None]
    if not known.any():
        return
    values = binned.values[known]
    if (bright := np.mean(values > MAX_MATTE_REFLECTANCE)) > 0.1:
        yield Finding(
            kind="bad_white",
            problem=f"{bright:.0%} of the values are far brighter than the white.",
            advice="See that the scanner finds the panel and that nothing shades it, and scan again.",
        )
    # Only the detector's part counts: more light would not mend the error at sharp edges.
    if (detector := binned.detector_noise) is None:
        return
    level, noise = float(np.median(values)), float(np.median(detector[known]))
    if noise > MAX_NOISE or level < MIN_SIGNAL_TO_NOISE * noise:
        yield Finding(
            kind="weak_signal",
            problem=f"A typical {NOISE_BAND_NM:g} nm band reads only {level:.3f} +/- {noise:.3f}.",
            advice="Check the lens cap and the fibre. Scan again with a longer exposure or in more light.",
        )


def _remarks(made: Provenance) -> Iterator[str]:
    yield from made.notes
    if made.panel_calibration == "":
        yield "No panel calibration was given, so reflectance is relative to the panel."
    if made.levelled_by:
        yield f"The light changed by up to {made.levelled_by:.0%}, and the tie lines were used to level it."
    if made.sway_pixels >= NOTABLE_SWAY:
        yield f"Wind or backlash moved the scene by {made.sway_pixels:.1f} pixels, which the noise includes."
