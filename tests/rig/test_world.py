"""What the simulated rig sees, and what it remembers."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import ndimage

from firmware_sim.controls import Controls
from firmware_sim.optics import bk7_index, trace
from firmware_sim.panel import panel_for
from firmware_sim.sky import Sky
from hscube.crop import crop_scene
from hscube.cube import Cube
from hscube.errors import InputError
from scanner.devices import frame_scene, open_camera, open_rig, simulated_options, staged, with_panel
from scanner.geometry import Risley, grid_for
from scanner.models import Config, Pointing, ScanRequest

RISLEY = Risley(Pointing())
ENDS_NM = np.array([400.0, 1000.0])


def level(rig, counts, nm=550):
    near = np.abs(np.subtract(rig.spectrometer.info.wavelengths_nm, nm)) < 5
    lit = counts[near].mean() - 1506
    return lit / np.polynomial.polynomial.polyval(lit, rig.spectrometer.info.nonlinearity)


def look(rig, direction_deg, nm=550, risley=RISLEY):
    rig.spectrometer.set_exposure(100)
    rig.motors.move_to(tuple(risley.angles(direction_deg)))
    return level(rig, rig.spectrometer.read_fresh().counts, nm)


def reflectance(rig, direction_deg, nm=550, risley=RISLEY):
    with staged(rig, "target"):
        white = look(rig, direction_deg, nm, risley)
    return look(rig, direction_deg, nm, risley) / white


def grey(picture):
    return Cube(np.repeat(np.array(picture, np.float32)[..., None], 2, axis=2), ENDS_NM)


@pytest.mark.parametrize(
    ("angles_deg", "nm", "deviation_deg", "azimuth_deg"),
    [
        ((0, 0), 400, 10.9177, 0),
        ((0, 0), 1000, 10.4254, 0),
        ((0, 90), 550, 7.4510, 45.4652),
        ((200, -45), 450, 5.7094, -102.0751),
    ],
)
def test_the_ray_trace_gives_the_known_directions(angles_deg, nm, deviation_deg, azimuth_deg):
    u, v = trace(np.array([angles_deg]), 10, bk7_index(np.array([nm])))
    assert (np.hypot(u, v).item(), np.degrees(np.arctan2(v, u)).item()) == pytest.approx(
        (deviation_deg, azimuth_deg), abs=1e-4
    )


def test_a_scene_is_upright_interpolated_and_extended_flat(rig_with):
    rig = rig_with(scene=grey([[0.1, 0.3], [0.5, 0.9]]), beam_deg=0)
    frame_scene(rig, (4, 2))
    expected = {(-1, 0.5): 0.1, (1, 0.5): 0.3, (-1, -0.5): 0.5, (0, 0.5): 0.2, (0, 0): 0.45, (6, -3): 0.9}
    assert [reflectance(rig, each) for each in expected] == pytest.approx(list(expected.values()), abs=0.01)


def test_unsigned_integers_are_a_share_of_full_scale_and_percent_is_refused(rig_with):
    rig = rig_with(scene=Cube(np.full((1, 1, 2), 51, np.uint8), ENDS_NM))
    assert reflectance(rig, (1, 1)) == pytest.approx(0.2, abs=0.005)
    with pytest.raises(InputError, match="median is 40"):
        frame_scene(rig_with(scene=grey([[40]])), (1, 1))


def test_blue_looks_further_out_than_infrared(rig_with):
    rig = rig_with(scene=grey([[0, 1]]))
    frame_scene(rig, (40, 2))  # reflectance = 0.5 + u / 20
    seen_deg = [20 * (reflectance(rig, (9, 0), nm) - 0.5) for nm in (450, 800)]
    assert seen_deg == pytest.approx(RISLEY.direction(RISLEY.angles((9, 0)), [450, 800])[:, 0], abs=0.07)
    assert seen_deg[0] - seen_deg[1] > 0.15


@pytest.mark.parametrize("early_ms", [0, 20])
def test_a_frame_in_motion_is_smeared(rig_with, early_ms):
    rig = rig_with(scene=grey([[0] * 200 + [1] * 200]), extra_frame_latency_ms=early_ms)
    white = look(rig, (3, 2))
    rig.motors.move_to((40, 120))
    rig.motors.stream([(60, 140, 100)])  # across u = 0, half way
    frames = [rig.spectrometer.read_next() for _ in range(5)]
    for frame in frames:
        times_s = frame.received_s - 0.00125 - early_ms / 1000 - np.linspace(0, 0.1, 500)
        angles_deg = np.array([rig.simulator.shafts.at(each) for each in times_s]) / 40
        assert level(rig, frame.counts) / white == pytest.approx(
            np.mean(RISLEY.direction(angles_deg)[:, 0] > 0), abs=0.04
        )
    assert any(0.05 < level(rig, frame.counts) / white < 0.95 for frame in frames)


def test_a_crooked_rig_needs_its_own_pointing(rig_with):
    mounting = {"zero_deg": (3, -2.5), "wedge_deg": 10.5, "mirrored": True}
    rig, inside_a_corner = rig_with(**mounting, beam_deg=0), (3.15, -9.05)
    assert reflectance(rig, inside_a_corner, risley=Risley(Pointing(**mounting))) == pytest.approx(
        1, abs=0.01
    )
    assert reflectance(rig, (3.25, -9.05), risley=Risley(Pointing(**mounting))) < 0.05
    assert reflectance(rig, inside_a_corner) < 0.5


def test_the_panel_is_clear_of_every_grid_and_within_reach():
    for rows, cols in itertools.product([1, 30, 68, 72, 90, 200, 256], repeat=2):
        extent_deg = grid_for(ScanRequest(rows=rows, cols=cols), RISLEY.usable_reach_deg).extent_deg
        panel = panel_for(extent_deg)
        assert not panel.overlaps(extent_deg)
        assert np.hypot(*(np.abs(panel.centre_deg) + np.divide(panel.size_deg, 2))) < RISLEY.usable_reach_deg


def test_the_config_follows_the_panel_after_a_restart(tmp_path):
    options = simulated_options(tmp_path)
    with open_rig(options) as rig:
        frame_scene(rig, (9, 18))
    with open_rig(options) as rig:
        assert with_panel(rig, options.config).panel.centre_deg == (8.3, 2.0)
        assert reflectance(rig, (8.3, 2.0)) == pytest.approx(1, abs=0.01)
        assert with_panel(rig, Config()).panel.centre_deg is None


@pytest.mark.parametrize(
    ("change", "low", "high"),
    [
        ({"light": 0.5}, 0.49, 0.51),
        ({"vignetting": 0.3}, 0.795, 0.815),
        ({"panel": "shaded"}, 0.2, 0.3),
        ({"panel": "absent", "scene": grey([[0.4]])}, 0.39, 0.41),
        ({"cover": "cap"}, -0.01, 0.01),
        ({"cover": "cap", "dark_drift_counts_per_s": 500}, 0.03, 0.1),
    ],
)
def test_the_world_changes_while_the_rig_runs(rig_with, change, low, high):
    rig = rig_with()
    before = look(rig, (2, -8.3))
    rig.simulator.controls.change(**change)
    assert low < look(rig, (2, -8.3)) / before < high


def test_clouds_keep_to_their_ranges():
    times_s = np.arange(0, 4000, 0.1)
    sky = Sky(seed=4)
    sun, shade = np.transpose([sky.at(each) for each in times_s])
    for part, (shortest, longest) in [(sun == 1, (10, 40)), (sun == 0, (10, 40)), (sun % 1 > 0, (2, 10))]:
        spans_s = np.bincount(ndimage.label(part)[0])[2:-1] / 10
        assert shortest - 0.1 <= spans_s.min() < 1.3 * shortest
        assert 0.9 * longest < spans_s.max() <= longest + 0.1
    assert 0.5 <= shade[sun == 0].min() < shade[sun == 0].max() <= 0.7
    assert Sky(seed=4).at(times_s[-1]) == (sun[-1], shade[-1])


def test_shade_reaches_the_spectrometer_and_is_bluer(rig_with):
    rig = rig_with(clouds=True, cover="white")
    levels = []
    for _ in range(50):
        rig.clock.sleep(2)
        levels.append([look(rig, (0, 0), nm) for nm in (450, 650, 850)])
    blue, red, infrared = np.min(levels, axis=0) / np.max(levels, axis=0)
    assert blue > red > infrared
    assert 0.49 < red < 0.7


def test_another_process_hangs_a_read_and_the_rig_carries_on_after_a_kill(tmp_path):
    program = """if True:
        import pathlib, sys
        from scanner.devices.connect import open_rig, simulated_options
        with open_rig(simulated_options(pathlib.Path(sys.argv[1]))) as rig:
            rig.clock.sleep(500)
            rig.motors.move_to((100, 200))
            print(flush=True)
            input()
            rig.spectrometer.read_fresh()
    """
    controls = Controls(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        controls.inject("usb_hang")
        with pytest.raises(subprocess.TimeoutExpired):
            child.communicate(b"\n", timeout=0.5)
        while controls.pending("usb_hang") and child.poll() is None:
            time.sleep(0.05)
        child.kill()
    assert not controls.pending("usb_hang")
    with open_rig(simulated_options(tmp_path)) as rig:
        assert rig.simulator.shafts.at(0) == (4000, 8000)
        assert 505 < rig.clock.now() < 515


def test_the_time_of_day_jumps_and_the_rigs_time_does_not(rig_with):
    rig = rig_with()
    rig.clock.sleep(10_000)
    now_s, utc_s = rig.clock.now(), rig.clock.utc()
    rig.clock.sleep(10_000)
    rig.simulator.controls.change(clock_jump_s=-50_000)
    assert (rig.clock.now() - now_s, rig.clock.utc() - utc_s) == pytest.approx((10_000, -40_000))


def test_the_camera_looks_where_the_fibre_does(tmp_path):
    options = simulated_options(tmp_path)
    with open_rig(options) as rig, open_camera(options, rig) as camera:
        rig.motors.move_to(tuple(RISLEY.angles((1, -7.3))))
        picture = camera.capture()
    row, col = ndimage.center_of_mass(picture[..., 1] > 200)
    degrees_per_pixel = camera.field_deg / picture.shape[1]
    assert (np.array([col - 159.5, 119.5 - row]) * degrees_per_pixel) == pytest.approx((1, -1), abs=0.08)


def test_the_same_seed_gives_the_same_frames(rig_with):
    first, again, other = (rig_with(seed=seed).spectrometer.read_fresh().counts for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(4))
def test_the_crop_has_small_lesions_on_varied_leaves(seed):
    cube, leaves, lesions = crop_scene(45, 90, seed)
    sizes = np.bincount(ndimage.label(lesions, np.ones((3, 3)))[0].ravel())[1:]
    assert len(sizes) >= 25 and sizes.max() <= 9 and leaves[lesions].all()

    def index(first_nm, second_nm):
        first, second = (
            cube.values[..., np.abs(cube.bands_nm - nm).argmin()] for nm in (first_nm, second_nm)
        )
        return (first - second) / (first + second)

    ndvi, healthy = index(800, 670), ndimage.binary_erosion(leaves) & ~lesions
    assert np.median(ndvi[~leaves]) < 0.25 < np.median(ndvi[lesions]) < 0.65 < np.median(ndvi[healthy])
    assert index(531, 570)[healthy].std() > 0.005
    assert 0 < cube.values.min() < cube.values.max() < 0.85


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 2), (128, 8)])
def test_the_crop_fits_any_grid(shape):
    values = crop_scene(*shape).cube.values
    assert values.shape[:2] == shape and np.isfinite(values).all()


def test_the_built_in_crop_lies_on_a_scans_grid_with_detail_within_each_pixel(rig_with):
    rig, grid = rig_with(beam_deg=0), grid_for(ScanRequest(rows=48, cols=80, pitch_deg=0.05), 10)
    frame_scene(rig, grid.extent_deg)
    cube = crop_scene(12, 20).cube
    within_pixels = rig.simulator.truth(grid.directions_deg, cube.bands_nm).reshape(12, 4, 20, 4, -1)
    assert np.allclose(within_pixels.mean(axis=(1, 3)), cube.values, atol=1e-5)
    assert np.median(np.ptp(within_pixels[..., -1], axis=(1, 3))) > 0.03


def test_shaded_soil_is_lit_by_the_sky_and_through_leaves():
    cube, leaves, _ = crop_scene(30, 40, fine=True)
    bare = np.kron(~ndimage.binary_dilation(leaves), np.ones((4, 4), bool))
    soil = cube.values[bare][:, np.searchsorted(cube.bands_nm, [420, 670, 800])]
    blue, red, infrared = soil[soil[:, 1].argmin()] / np.median(soil, axis=0)
    assert min(blue, infrared) > 1.5 * red


def test_the_documented_example_runs(documented, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(documented("simulator.md", "python")[0], {})
    white, capped = map(int, capsys.readouterr().out.split())
    assert capped < 2000 < 5000 < white
