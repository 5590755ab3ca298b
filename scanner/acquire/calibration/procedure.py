"""The whole calibration, from a rig that is only roughly known to a stored and checked pointing."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from hscube.cube import Array
from scanner.acquire.bracket import Gap
from scanner.acquire.calibration.beam import Beam, measure_beam
from scanner.acquire.calibration.camera import CameraCannotTell, Survey, survey
from scanner.acquire.calibration.edges import OUT_OF_REACH, EdgeFinder, rough_outline
from scanner.acquire.calibration.fit import WEDGE, Fit, Known, disagreement_deg
from scanner.acquire.calibration.latency import Latency, measure_latency
from scanner.acquire.calibration.orientation import oriented
from scanner.acquire.calibration.wedge import Scale, settle_scale
from scanner.acquire.exposure import white_exposure_ms
from scanner.acquire.heartbeat import Heartbeat
from scanner.acquire.panel_search import locate_panel
from scanner.acquire.probe import Probe
from scanner.acquire.setup import stored_dark
from scanner.devices import Rig, RigOptions, StreamingMotors, with_panel
from scanner.geometry import Risley
from scanner.models import CALIBRATION_STEPS, Calibration, CalibrationHints, Control, NeedsUser, Pointing
from scanner.store import CameraMount, PanelPlace, References

AIM_DEG = 0.02  # a tenth of the usual pixel
_WORST_SIGMA_DEG = 0.1
_LONGEST_LATENCY_MS = 25.0  # waited for after each move, until the real one is known
_ROUGH_MISS_DEG, _ROUGH_TRIES = 0.1, 2  # a wide beam rounds the corners by nearly this much
_LONGEST_LOOK_MS = 100.0
_FEWEST_POINTS, _STRAY_SHARE = 10, 0.1
# Points on each side, and how far each is closed in on.
_NEAR = _CHECK = 2, Gap(deg=0.003, share=0.15)
_EXACT = 9, Gap(deg=0.0003, share=0.02)
_NOT_A_RECTANGLE = (
    "The panel's edges do not fit one still rectangle. See that it is whole, unshaded and has a dark "
    "border, that nothing sways and that neither prism slips, then try again."
)


def calibrate(rig: Rig, options: RigOptions, control: Control, hints: CalibrationHints) -> Calibration:
    """Measure and store the pointing. A result in doubt raises `NeedsUser`, and the old pointing stays."""
    return _Procedure(rig, options, control, hints).run()


def _misses_by_more(fit: Fit, angles_deg: Array, limit_deg: float) -> bool:
    return bool(np.quantile(np.abs(fit.misses_deg(angles_deg)), 1 - _STRAY_SHARE) > limit_deg)


def _with(fit: Fit, **measured: object) -> Fit:
    """Return the fit with fields of its pointing that the edges' places do not give."""
    return replace(fit, pointing=fit.pointing.model_copy(update=measured))


def _with_beam(fit: Fit, beam: Beam | None) -> Fit:
    return _with(fit, beam_deg=beam.widths_deg(fit.pointing)) if beam else fit


class _Procedure:
    def __init__(self, rig: Rig, options: RigOptions, control: Control, hints: CalibrationHints) -> None:
        self._rig, self._options, self._hints = rig, options, hints
        self._references = References(options.data_dir)
        self._config = with_panel(rig, self._references.apply(options.config))
        self._heartbeat, self._remarks = Heartbeat(control), list[str]()
        self._dark = stored_dark(rig, self._references)
        unknown = {"calibrated": False, "frame_latency_ms": _LONGEST_LATENCY_MS}
        self._probe = Probe(
            rig, self._config.pointing.model_copy(update=unknown), self._dark, self._heartbeat
        )

    def run(self) -> Calibration:
        started_s, config = self._rig.clock.now(), self._config
        self._begin("finding the panel")
        place = locate_panel(self._probe, config, self._references)
        self._begin("outlining the panel")
        fit = self._rough_fit(place)
        fit, evidence, pictures = self._the_right_way_round(fit)
        self._begin("timing the frames")
        latency = self._latency(fit)
        fit = _with(fit, frame_latency_ms=latency.ms if latency else config.pointing.frame_latency_ms)
        self._begin("measuring the beam")
        beam = self._beam(fit)
        self._begin("measuring the edges")
        fit, wedge_witness, remarks = self._exact_fit(_with_beam(fit, beam))
        fit = _with_beam(fit, beam)
        self._begin("checking the result")
        misses_deg = self._checked_misses(fit)
        result = Calibration(
            pointing=fit.pointing.model_copy(update={"calibrated": True}),
            zero_sigma_deg=fit.sigmas[:2].max(),
            wedge_sigma_deg=fit.sigmas[WEDGE],
            wedge_witness=wedge_witness,
            latency_sigma_ms=latency.sigma_ms if latency else None,
            beam_sigma_deg=beam.sigma_deg if beam else None,
            pointing_sigma_deg=fit.doubt_deg,
            mirror_witness=evidence,
            checked_points=len(misses_deg),
            worst_miss_deg=misses_deg.max(),
            panel_centre_deg=fit.place.centre_deg,
            panel_size_deg=fit.place.size_deg,
            duration_s=self._rig.clock.now() - started_s,
            remarks=remarks + self._remarks,
        )
        self._store(result, fit.place, pictures.mount(fit.pointing) if pictures else None)
        return result

    def _store(self, result: Calibration, place: PanelPlace, mount: CameraMount | None) -> None:
        """One write holds the pointing and all that is measured by it."""
        stated_deg = self._config.panel.centre_deg
        self._references.remember(
            pointing=result.pointing, panel=place, panel_configured_at=stated_deg, camera_mount=mount
        )
        self._references.save_calibration(result)
        self._heartbeat.phase, self._heartbeat.progress = "done", lambda: (len(CALIBRATION_STEPS), 0.0)
        self._heartbeat.report()

    def _begin(self, step: str) -> None:
        done, clock = list(CALIBRATION_STEPS).index(step), self._rig.clock
        due_s, later_s = (
            clock.now() + CALIBRATION_STEPS[step],
            sum(list(CALIBRATION_STEPS.values())[done + 1 :]),
        )
        self._heartbeat.phase = step
        self._heartbeat.progress = lambda: (done, max(due_s - clock.now(), 1) + later_s)
        self._heartbeat.report()

    def _pointing_by(self, pointing: Pointing) -> Probe:
        glance_ms = self._probe.glance_ms
        self._probe = Probe(self._rig, pointing, self._dark, self._heartbeat)
        self._probe.glance_ms = glance_ms
        return self._probe

    def _rough_fit(self, place: PanelPlace) -> Fit:
        guess = Fit.guessed(self._probe.pointing, place)
        for _ in range(_ROUGH_TRIES):  # a cloud's edge may spoil one
            if len(angles_deg := rough_outline(self._probe, place)) < _FEWEST_POINTS:
                raise NeedsUser(OUT_OF_REACH)
            if not _misses_by_more(fit := guess.refitted(angles_deg, Known()), angles_deg, _ROUGH_MISS_DEG):
                return fit
        raise NeedsUser(_NOT_A_RECTANGLE)

    def _the_right_way_round(self, fit: Fit) -> tuple[Fit, str, Survey | None]:
        """Return the fit rightly turned and mirrored, the evidence for its mirroring, and any pictures."""
        believed, stated_deg = self._config.pointing, self._config.panel.centre_deg
        pictures, camera_says_mirrored = self._ask_the_camera(fit.pointing)
        fit, evidence = oriented(fit, believed, stated_deg, self._hints.panel_half, camera_says_mirrored)
        if pictures and camera_says_mirrored != fit.pointing.mirrored:
            raise NeedsUser(
                f"The camera and {evidence} disagree on whether the image is mirrored. Correct the panel's "
                "place, or turn off the camera's own mirroring, then try again."
            )
        if not evidence:
            self._remarks.append(
                "A panel's edges cannot show a mirrored image. Stand the panel above or below the axis, "
                "and say which with --panel."
            )
        if disagreement_deg(believed, fit.pointing).max() > Risley(believed).reach_deg:
            self._remarks.append(
                "Pictures will be turned or mirrored from before. If it is the panel that has moved, "
                "correct its place and calibrate again."
            )
        return fit, evidence, pictures

    def _ask_the_camera(self, pointing: Pointing) -> tuple[Survey | None, bool | None]:
        """Return its pictures, and whether they are mirrored. A camera that fails costs only those."""
        if self._config.camera.index is None:
            return None, None
        try:
            pictures = survey(self._pointing_by(pointing), self._options)
            return pictures, pictures.pointing(pointing, CameraMount()).mirrored
        except CameraCannotTell as error:
            self._remarks.append(f"The camera was left out. {error}")
            return None, None

    def _latency(self, fit: Fit) -> Latency | None:
        if not isinstance(motors := self._rig.motors, StreamingMotors):
            return None
        midway = fit.pointing.model_copy(update={"frame_latency_ms": _LONGEST_LATENCY_MS / 2})
        return measure_latency(self._pointing_by(midway), motors, self._config, fit.place)

    def _probe_on_panel(self, fit: Fit) -> tuple[Probe, float]:
        """Return a probe that points by this fit, and an exposure that gives exact levels, yet is quick."""
        probe = self._pointing_by(fit.pointing)
        probe.turn(probe.nearest_angles(fit.place.centre_deg), probe.glance_ms)
        exposure_ms = min(white_exposure_ms(probe) / 2, _LONGEST_LOOK_MS)
        return probe, probe.possible_ms(exposure_ms)

    def _beam(self, fit: Fit) -> Beam | None:
        probe, exposure_ms = self._probe_on_panel(fit)
        return measure_beam(probe, fit.place, self._config.processing.range_nm, exposure_ms)

    def _outline(self, fit: Fit, per_side: int, gap: Gap) -> Array:
        probe, exposure_ms = self._probe_on_panel(fit)
        finder = EdgeFinder(probe, fit, self._config.motors.steps_per_deg, exposure_ms)
        angles_deg, lost = finder.outline(per_side, gap)
        if lost >= _STRAY_SHARE * len(angles_deg):
            raise NeedsUser(_NOT_A_RECTANGLE)
        return angles_deg

    def _exact_fit(self, rough: Fit) -> Scale:
        near = rough.refitted(self._outline(rough, *_NEAR), Known())
        angles_deg = self._outline(near, *_EXACT)
        stated_wedge_deg, keep = self._options.config.pointing.wedge_deg, self._hints.keep_wedge
        scale = settle_scale(near, angles_deg, self._config.panel, stated_wedge_deg, keep)
        fit = scale.fit
        if _misses_by_more(fit, angles_deg, AIM_DEG):
            raise NeedsUser(_NOT_A_RECTANGLE)
        # Scans take the wedges as equal, which costs half their difference in the middle of the field.
        unequal_deg = abs(fit.excess_deg) * Risley(fit.pointing).reach_deg / fit.pointing.wedge_deg / 2
        if unequal_deg > AIM_DEG:
            self._remarks.append(
                f"The two wedges differ, which moves the beam by up to {unequal_deg:.2f} degrees."
            )
        if fit.doubt_deg > _WORST_SIGMA_DEG:
            raise NeedsUser(
                f"The edges fix the pointing only to {fit.doubt_deg:.2f} degrees, and the limit is "
                f"{_WORST_SIGMA_DEG:g}. Use a larger panel, or state its exact place and the wedge in the "
                "config."
            )
        if fit.doubt_deg > AIM_DEG:
            self._remarks.append(
                "A larger panel, or its exact place in the config, fixes roll and scale better."
            )
        return scale

    def _checked_misses(self, fit: Fit) -> Array:
        """Measure anew from a fresh homing, which shows steps that were lost on the way."""
        if self._config.motors.home_switches:
            self._probe.home()
        with suppress(NeedsUser):
            misses_deg = np.abs(fit.misses_deg(self._outline(fit, *_CHECK)))
            if misses_deg.max() <= AIM_DEG:
                return np.asarray(misses_deg)
        raise NeedsUser(
            f"On a second look, the panel's edges were over {AIM_DEG:g} degrees from where they had been. "
            "The panel moved, a motor lost steps or a home switch does not repeat. Check those, then try "
            "again."
        )
