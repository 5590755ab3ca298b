"""Measure the pointing with the review camera, on whatever it sees: no panel is needed.

With the prisms opposed, its picture is an undistorted map of the field. The middle of a picture taken at
other angles is then found on that map, which shows where those angles look.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import least_squares
from skimage.feature import match_template
from skimage.transform import resize

from hscube.cube import Array
from hscube.errors import HsscanError
from scanner.acquire.calibration.edges import BRANCHES
from scanner.acquire.calibration.fit import mounted
from scanner.acquire.probe import Probe
from scanner.devices import Camera, RigOptions, open_camera
from scanner.geometry import Risley
from scanner.models import Pointing
from scanner.store import CameraMount

_GREEN_NM = 540.0
_MAP_COLS, _PATCH_RADIUS = 320, 24
_AIMS = 5  # in each solution
_AIM_SHARE = 0.55  # of the way to the map's nearest border
_LEAST_LIKENESS, _LEAST_CONTRAST = 0.8, 1.0  # a correlation; grey levels
_FEWEST_FOUND = 3  # in each solution
_WORST_SCATTER_DEG = 0.04


class CameraCannotTell(HsscanError):
    """The camera failed, or its pictures show too little."""


@dataclass(frozen=True)
class Survey:
    """Where on the map, as right + i up in degrees, the prisms looked at each pair of angles."""

    map_angles_deg: Array
    angles_deg: Array
    seen_deg: Array

    def expected_deg(self, pointing: Pointing) -> Array:
        risley = Risley(pointing)
        shifts = risley.direction(self.angles_deg, _GREEN_NM) - risley.direction(
            self.map_angles_deg, _GREEN_NM
        )
        return np.asarray(shifts @ [1, 1j])

    def mount(self, pointing: Pointing) -> CameraMount:
        """Return how the camera must be turned and scaled, if this pointing is right."""
        expected = self.expected_deg(pointing)
        gain = np.vdot(self.seen_deg, expected) / np.vdot(self.seen_deg, self.seen_deg)
        return CameraMount(roll_deg=np.angle(gain, deg=True), scale=abs(gain))

    def pointing(self, believed: Pointing, mount: CameraMount) -> Pointing:
        """Return the pointing that explains the pictures. It may be mirrored the other way."""
        seen_deg = self.seen_deg * mount.scale * np.exp(1j * np.radians(mount.roll_deg))
        other = {"mirrored": not believed.mirrored, "zero_deg": tuple(np.negative(believed.zero_deg))}
        fits = [self._fit(start, seen_deg) for start in (believed, believed.model_copy(update=other))]
        scatter_deg, pointing = min(fits, key=lambda fit: fit[0])
        if scatter_deg > _WORST_SCATTER_DEG:
            raise CameraCannotTell("The camera's pictures disagree: the scene moves, or a prism slips.")
        return pointing

    def _fit(self, start: Pointing, seen_deg: Array) -> tuple[float, Pointing]:
        def misses(mounting: Array) -> Array:
            return np.asarray((self.expected_deg(mounted(start, mounting)) - seen_deg).view(float))

        roll_deg = np.angle(np.vdot(self.expected_deg(start), seen_deg), deg=True)
        guess = [*np.add(start.zero_deg, roll_deg), start.wedge_deg]
        found = least_squares(misses, guess, bounds=([-np.inf, -np.inf, 0.1], [np.inf, np.inf, 21]))
        return float(np.sqrt(2 * np.mean(found.fun**2))), mounted(start, found.x)


@contextmanager
def _only_the_camera_at_fault() -> Iterator[None]:
    try:
        yield
    except HsscanError as error:
        raise CameraCannotTell(str(error)) from error


def survey(probe: Probe, options: RigOptions) -> Survey:
    """Take eleven pictures with the config's camera."""
    with ExitStack() as opened:
        with _only_the_camera_at_fault():
            camera = opened.enter_context(open_camera(options, probe.rig))
        return _survey(probe, camera)


def _survey(probe: Probe, camera: Camera) -> Survey:
    def picture(angles_deg: Array) -> tuple[Array, Array]:
        probe.turn(angles_deg, probe.glance_ms)
        with _only_the_camera_at_fault():
            return _detail(camera.capture()), np.array(probe.angles_deg)

    field, map_angles_deg = picture(probe.risley.angles((0.0, 0.0)))
    focal_pixels = _MAP_COLS / 2 / np.tan(np.radians(camera.field_deg / 2))
    radius_deg = np.degrees(np.arctan(_AIM_SHARE * min(field.shape) / 2 / focal_pixels))
    aims = min(radius_deg, probe.risley.reach_deg / 2) * np.exp(2j * np.pi * np.arange(_AIMS) / _AIMS)
    angles_deg, slopes = [], list[complex]()
    for branch in BRANCHES:
        found_before = len(slopes)
        for aim in branch * aims:
            other, at_deg = picture(probe.risley.angles((aim.real, aim.imag), branch))
            if (shift := _middle_on(field, other)) is not None:
                angles_deg.append(at_deg)
                slopes.append(shift / focal_pixels)
        if len(slopes) - found_before < _FEWEST_FOUND:
            raise CameraCannotTell("The camera needs a lit, still scene with some detail near the axis.")
    seen_deg = np.degrees(np.arctan(np.abs(slopes))) * np.exp(1j * np.angle(slopes))
    return Survey(map_angles_deg, np.array(angles_deg), seen_deg)


def _detail(picture: Array) -> Array:
    """Return the green channel, without its noise and its slow shading."""
    rows, cols, _ = picture.shape
    green = resize(picture[..., 1].astype(float), (2 * round(rows * _MAP_COLS / cols / 2), _MAP_COLS))
    return np.asarray(gaussian_filter(green, 1.0) - gaussian_filter(green, 8.0))


def _middle_on(field: Array, picture: Array) -> complex | None:
    """Return where the picture's middle lies on the map, in pixels right + i up from the map's middle."""
    middle = np.array(field.shape) // 2
    top, left = corner = middle - _PATCH_RADIUS
    patch = picture[top : top + 2 * _PATCH_RADIUS, left : left + 2 * _PATCH_RADIUS]
    if patch.std() < _LEAST_CONTRAST:
        return None
    likeness = match_template(field, patch)
    if likeness.max() < _LEAST_LIKENESS:
        return None
    # The prisms stretch the picture a little, which would pull a plain match toward the boldest detail.
    offsets = np.indices(patch.shape).reshape(2, -1) - _PATCH_RADIUS + 0.5
    peak = np.array(np.unravel_index(likeness.argmax(), likeness.shape))

    def differences(warp: Array) -> Array:
        places = (peak + _PATCH_RADIUS - 0.5 + warp[:2])[:, None] + (
            np.eye(2) + warp[2:].reshape(2, 2)
        ) @ offsets
        values = map_coordinates(field, places, order=1, mode="nearest")
        return np.asarray(
            (values - values.mean()) / values.std() - (patch.ravel() - patch.mean()) / patch.std()
        )

    down, right = (
        peak + least_squares(differences, np.zeros(6), x_scale="jac", xtol=1e-4, ftol=1e-4).x[:2] - corner
    )
    return complex(right, -down)
