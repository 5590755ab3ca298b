"""The simulated beam, judged by plain sums over a disc, and what the scanner is told of it."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from hscube.cube import Cube
from scanner.devices import frame_scene, simulated_options, staged
from scanner.geometry import Risley, beam_width_deg
from scanner.models import Pointing, StoredPointing

RISLEY = Risley(Pointing())
_POINTS = np.arange(3000)
UNIT_DISC = np.sqrt((_POINTS + 0.5) / len(_POINTS)) / 2 * np.exp(2.399963j * _POINTS)  # a sunflower's seeds
EXTENT_DEG = (2.4, 1.6)


def grey(picture):
    return Cube(np.dstack([picture, picture]).astype(np.float32), np.array([400.0, 1000.0]))


def disc_mean(picture, direction_deg, width_deg):
    places = complex(*direction_deg) + width_deg * UNIT_DISC
    rows = (0.5 - places.imag / EXTENT_DEG[1]) * picture.shape[0] - 0.5
    cols = (0.5 + places.real / EXTENT_DEG[0]) * picture.shape[1] - 0.5
    return map_coordinates(picture, [rows, cols], order=1, mode="nearest").mean()


def seen(rig, direction_deg, nm):
    """Return the reflectance where this wavelength looks when it is aimed in this direction."""
    aim_deg = np.divide(direction_deg, RISLEY.magnification(np.array([nm]), np.hypot(*direction_deg)))
    rig.motors.move_to(tuple(RISLEY.angles(aim_deg)))
    info = rig.spectrometer.info
    near = np.abs(np.subtract(info.wavelengths_nm, nm)) < 3
    rig.spectrometer.set_exposure(200)

    def level():
        lit = np.mean([rig.spectrometer.read_fresh().counts[near] for _ in range(3)]) - 1512
        return lit / np.polynomial.polynomial.polyval(lit, info.nonlinearity)

    with staged(rig, "hand"):
        white = level()
    return level() / white


@pytest.mark.parametrize(("points_a_pixel", "beam_deg"), [(1, 0.25), (4, 0.25), (4, 0.5)])
def test_the_truth_is_the_mean_over_the_beam_at_550_nm(rig_with, points_a_pixel, beam_deg):
    rng = np.random.default_rng(0)
    picture = np.kron(rng.uniform(0.05, 0.5, (8, 12)), np.ones((points_a_pixel, points_a_pixel)))
    rig = rig_with(scene=grey(picture), beam_deg=beam_deg)
    frame_scene(rig, EXTENT_DEG)
    directions_deg = rng.uniform(-0.6, 0.6, (60, 2)) * EXTENT_DEG  # some lie past the edges
    expected = [[disc_mean(picture, each, beam_deg)] for each in directions_deg]
    errors = rig.simulator.truth(directions_deg, [400, 550, 900]) - expected
    assert np.sqrt(np.mean(errors**2)) < 0.0008


@pytest.mark.parametrize(("nm", "width_deg"), [(420, 0.2933), (550, 0.25), (850, 0.2833)])
def test_a_frame_sees_scene_and_panel_through_a_disc_that_widens_away_from_550_nm(rig_with, nm, width_deg):
    picture = np.zeros((32, 48))
    picture[:, 29:31] = 1
    rig = rig_with(scene=grey(picture), vignetting=0, hand_late_s=0)
    frame_scene(rig, EXTENT_DEG)
    assert seen(rig, (0.3, 0), nm) == pytest.approx(disc_mean(picture, (0.3, 0), width_deg), abs=0.008)

    by_a_corner = 0.86 - 7.58j + width_deg * UNIT_DISC
    on_panel = np.mean((by_a_corner.real > 0.8) & (by_a_corner.imag < -7.5))
    assert seen(rig, (0.86, -7.58), nm) == pytest.approx(0.02 + 0.98 * on_panel, abs=0.015)


@pytest.mark.parametrize("beam_deg", [0, 0.25, 0.5])
def test_a_simulated_rig_comes_with_its_own_beam_calibrated(tmp_path, beam_deg):
    pointing = simulated_options(tmp_path, beam_deg=beam_deg).config.pointing
    widths_deg = beam_width_deg(pointing, [300, 400, 550, 775, 1000])
    assert widths_deg == pytest.approx(beam_deg * np.array([1.2, 1.2, 1, 1.1, 1.2]))


def test_a_pointing_stored_without_a_beam_gets_the_usual_pixel_in_every_band():
    pointing = StoredPointing.model_validate_json('{"calibrated": true, "wedge_deg": 10.1}')
    assert beam_width_deg(pointing, [400, 1000]).tolist() == [0.2, 0.2]
