"""The whole calibration, from a rig that is only roughly known to a stored and checked pointing."""

from contextlib import suppress

import numpy as np

from hscube.cube import Array
from hscube.errors import HsscanError
from scanner.acquire.calibration.camera import Survey, check_pointing, survey
from scanner.acquire.calibration.edges import EdgeFinder, rough_outline
from scanner.acquire.calibration.latency import Latency, measure_latency
from scanner.acquire.calibration.model import STATED_WITHIN_DEG, Fit, sides_of
from scanner.acquire.calibration.orientation import oriented
from scanner.acquire.calibration.records import STEPS, Calibration, PanelHalf, PointingCheck
from scanner.acquire.control import Control, NeedsUser
from scanner.acquire.panel import locate_panel
from scanner.acquire.probe import Probe
from scanner.acquire.pulse import Pulse
from scanner.acquire.setup import stored_dark
from scanner.config import Pointing
from scanner.devices.connect import RigOptions, open_camera, with_panel
from scanner.devices.interfaces import Rig, StreamingMotors
from scanner.store.references import CameraMount, PanelPlace, References

AIM_DEG = 0.02  # a tenth of the usual pixel
_WORST_SIGMA_DEG = 0.1
_LONGEST_LATENCY_MS = 25.0  # waited for after each move, until the real one is known
_ROUGH_MISS_DEG, _ROUGH_TRIES = 0.05, 2
_FEWEST_POINTS, _LOST_SHARE = 10, 0.1
# Points on each side, the first stride across the edge in degrees, and how often that is halved.
_NEAR, _EXACT, _CHECK = (2, 0.008, 3), (9, 0.001, 2), (2, 0.002, 0)
_NOT_A_RECTANGLE = (
    "The panel's edges do not fit one still rectangle. See that it is whole, unshaded and has a dark border, "
    "that nothing sways and that neither prism slips, then try again."
)


def calibrate(rig: Rig, options: RigOptions, control: Control, half: PanelHalf | None = None) -> Calibration:
    """Measure and store the pointing. Raises `NeedsUser`, with the old one kept, if the result is in doubt."""
    return _Procedure(rig, options, control).run(half)


def quick_check(rig: Rig, options: RigOptions, control: Control) -> PointingCheck:
    """Compare the stored pointing with what the camera sees. Nothing is stored."""
    references = References(options.data_dir)
    probe = Probe(rig, references.apply(options.config).pointing, None, Pulse(control))
    with open_camera(options, rig) as camera:
        return check_pointing(probe, camera, references.camera_mount())


class _Procedure:
    def __init__(self, rig: Rig, options: RigOptions, control: Control) -> None:
        self._rig, self._options, self._references = rig, options, References(options.data_dir)
        self._config = with_panel(rig, self._references.apply(options.config))
        self._pulse, self._remarks = Pulse(control), list[str]()
        self._dark = stored_dark(rig, self._references)
        unknown = {"calibrated": False, "frame_latency_ms": _LONGEST_LATENCY_MS}
        self._probe = Probe(rig, self._config.pointing.model_copy(update=unknown), self._dark, self._pulse)

    def run(self, half: PanelHalf | None) -> Calibration:
        started_s, config = self._rig.clock.now(), self._config
        self._begin("finding the panel")
        place = locate_panel(self._probe, config, self._references)
        self._begin("outlining the panel")
        fit = self._rough_fit(place)
        pictures = self._pictures(fit.pointing)
        by_camera = pictures and pictures.pointing(fit.pointing, CameraMount())
        fit, witness = oriented(
            fit, config.pointing, config.panel.centre_deg, half, by_camera.mirrored if by_camera else None
        )
        self._begin("timing the frames")
        latency = self._latency(fit)
        latency_ms = latency.ms if latency else config.pointing.frame_latency_ms
        fit = Fit(
            fit.pointing.model_copy(update={"frame_latency_ms": latency_ms}), fit.sides_deg, fit.covariance
        )
        self._begin("measuring the edges")
        fit = self._exact_fit(fit)
        self._begin("checking the result")
        misses_deg = self._checked_misses(fit)

        mount = None
        if pictures and by_camera and by_camera.mirrored == fit.pointing.mirrored:
            mount = pictures.mount(fit.pointing)
        elif by_camera:
            self._remarks.append(f"The camera contradicts {witness}. One of them is mirrored: check both.")
        if not witness:
            self._remarks.append(
                "Edges cannot show a mirrored image. To settle it, repeat with --panel above or --panel below."
            )
        pointing = fit.pointing.model_copy(update={"calibrated": True})
        result = Calibration(
            pointing=pointing,
            zero_sigma_deg=fit.sigmas[:2].max(),
            wedge_sigma_deg=fit.sigmas[2],
            latency_sigma_ms=latency.sigma_ms if latency else None,
            pointing_sigma_deg=fit.doubt_deg,
            mirror_witness=witness,
            checked_points=len(misses_deg),
            worst_miss_deg=misses_deg.max(),
            duration_s=self._rig.clock.now() - started_s,
            remarks=self._remarks,
        )
        self._references.remember(
            pointing=pointing,
            panel=fit.place,
            panel_configured_at=config.panel.centre_deg,
            camera_mount=mount,
        )
        self._pulse.standing = lambda: (len(STEPS), 0.0)
        self._pulse.report()
        return result

    def _begin(self, step: str) -> None:
        done, clock = list(STEPS).index(step), self._rig.clock
        due_s, later_s = clock.now() + STEPS[step], sum(list(STEPS.values())[done + 1 :])
        self._pulse.phase = step
        self._pulse.standing = lambda: (done, max(due_s - clock.now(), 1) + later_s)
        self._pulse.report()

    def _pointing_by(self, pointing: Pointing) -> Probe:
        glance_ms = self._probe.glance_ms
        self._probe = Probe(self._rig, pointing, self._dark, self._pulse)
        self._probe.glance_ms = glance_ms
        return self._probe

    def _rough_fit(self, place: PanelPlace) -> Fit:
        guess = Fit.guessed(self._probe.pointing, place)
        for _ in range(_ROUGH_TRIES):  # a cloud's edge may spoil one
            if len(angles_deg := rough_outline(self._probe, place)) < _FEWEST_POINTS:
                raise NeedsUser(
                    "Too little of the panel is within reach. Move it toward the axis, then try again."
                )
            fit = guess.refitted(angles_deg)
            if np.quantile(np.abs(fit.misses_deg(angles_deg)), 1 - _LOST_SHARE) < _ROUGH_MISS_DEG:
                return fit
        raise NeedsUser(_NOT_A_RECTANGLE)

    def _pictures(self, pointing: Pointing) -> Survey | None:
        """A camera that fails costs only what it would have added."""
        if self._config.camera.index is None:
            return None
        try:
            camera = open_camera(self._options, self._rig)
        except HsscanError as error:
            self._remarks.append(f"The camera was left out. {error}")
            return None
        with camera as opened:
            pictures = survey(self._pointing_by(pointing), opened)
        if not pictures:
            self._remarks.append("The camera was left out: it needs a lit, still scene with detail.")
        return pictures

    def _latency(self, fit: Fit) -> Latency | None:
        if not isinstance(motors := self._rig.motors, StreamingMotors):
            return None
        midway = fit.pointing.model_copy(update={"frame_latency_ms": _LONGEST_LATENCY_MS / 2})
        return measure_latency(self._pointing_by(midway), motors, self._config, fit.place)

    def _outline(self, fit: Fit, per_side: int, stride_deg: float, halvings: int) -> Array:
        finder = EdgeFinder(self._pointing_by(fit.pointing), fit, self._config.motors.steps_per_deg)
        angles_deg, lost = finder.outline(per_side, stride_deg, halvings)
        if lost > _LOST_SHARE * len(angles_deg) or not len(angles_deg):
            raise NeedsUser(_NOT_A_RECTANGLE)
        return angles_deg

    def _exact_fit(self, rough: Fit) -> Fit:
        near = rough.refitted(self._outline(rough, *_NEAR))
        angles_deg = self._outline(near, *_EXACT)
        fit = near.refitted(angles_deg)
        if np.quantile(np.abs(fit.misses_deg(angles_deg)), 1 - _LOST_SHARE) > AIM_DEG:
            raise NeedsUser(_NOT_A_RECTANGLE)
        fit = self._with_stated_place(fit, angles_deg)
        if fit.doubt_deg > _WORST_SIGMA_DEG:
            raise NeedsUser(
                f"The edges fix the pointing only to {fit.doubt_deg:.2f} degrees, and the limit is "
                f"{_WORST_SIGMA_DEG:g}. Use a larger panel or state its exact place in the config, then try again."
            )
        if fit.doubt_deg > AIM_DEG / 2:
            self._remarks.append(
                f"Roll and scale may be more than {AIM_DEG:g} degrees off at the field's edge. A larger panel, "
                "or its exact place in the config, fixes them better."
            )
        return fit

    def _with_stated_place(self, fit: Fit, angles_deg: Array) -> Fit:
        """Use the config's panel as a ruler, unless the edges contradict it."""
        centre_deg, size_deg = self._config.panel.centre_deg, self._config.panel.size_deg
        if not centre_deg or not size_deg:
            return fit
        stated_deg = sides_of(PanelPlace(centre_deg=centre_deg, size_deg=size_deg))
        ruled = fit.refitted(angles_deg, stated_deg)
        strain = np.abs(ruled.values - fit.values)[:3] / fit.sigmas[:3]
        if strain.max() < 3 and np.abs(ruled.sides_deg - stated_deg).max() < 3 * STATED_WITHIN_DEG:
            return ruled
        (u_deg, v_deg), (width_deg, height_deg) = fit.place.centre_deg, fit.place.size_deg
        self._remarks.append(
            f"The panel is at ({u_deg:.2f}, {v_deg:.2f}) and {width_deg:.2f} x {height_deg:.2f} degrees large, "
            "not as the config says. The config's place was not used as a ruler."
        )
        return fit

    def _checked_misses(self, fit: Fit) -> Array:
        """Measure anew from a fresh homing, which shows steps that were lost on the way."""
        if self._config.motors.home_switches:
            self._rig.motors.home()
        with suppress(NeedsUser):
            misses_deg = np.abs(fit.misses_deg(self._outline(fit, *_CHECK)))
            if misses_deg.max() <= AIM_DEG:
                return np.asarray(misses_deg)
        raise NeedsUser(
            f"On a second look, the panel's edges were more than {AIM_DEG:g} degrees from where they had been. "
            "The panel moved, a motor lost steps or a home switch does not repeat: check those, then try again."
        )
