import numpy as np
import pytest

from hscube.bands import all_flags
from hscube.cube import Flag
from hscube.metrics import nsad
from scanner.acquire.tracking import frame_ends
from scanner.geometry import CALM_REVISIT_S, plan_scan
from scanner.models import ScanRequest
from testkit.pointing import scan_with_pointing_errors
from testkit.rig import compute_reflectance, raw_of
from testkit.scenes import bars, edges, within


def worst_row(cube):
    return max(np.sqrt(np.mean(edges(cube, nm)[0] ** 2, axis=1)).max() for nm in (450, 900))


def test_45_by_90_takes_under_50_s_with_edges_in_place(bench):
    folder = bench(scene=bars(45, 90), seed=7).scan(rows=45, cols=90, exposures_ms=[10])
    raw, cube = raw_of(folder), compute_reflectance(folder)
    assert (raw.header.mode, raw.done.all()) == ("sweep", True)
    assert raw.duration_s <= 50
    assert len(raw.scene) >= 4050
    assert (
        raw.whites["time_s"][0] < raw.scene["time_s"][0] < raw.scene["time_s"][-1] < raw.whites["time_s"][-1]
    )
    assert worst_row(cube) < 0.15
    # Infrared is bent less, so at the border it never saw the outer cells.
    assert (within(cube, 890, 910).flags[:, [0, -1]] & Flag.EXTENDED).all()
    assert not all_flags(within(cube, 450, 900))[2:-2, 3:-3].any()


def test_the_fastest_45_by_90_takes_under_25_s_and_knows_where_it_looked(bench):
    rig, asked = bench(scene=bars(45, 90), seed=3), {"rows": 45, "cols": 90, "exposures_ms": [3.8]}
    folder, errors = scan_with_pointing_errors(rig, **asked)
    raw = raw_of(folder)
    assert raw.done.all() and raw.duration_s <= 25
    assert raw.duration_s == pytest.approx(
        plan_scan(ScanRequest(**asked), rig.config, True).expected_s, rel=0.03
    )
    assert np.sqrt(np.mean(errors**2)) < 0.09
    assert np.abs(raw.header.grid.row_at(raw.scene["direction_deg"][:, 1]) - raw.scene["row"]).max() < 0.15
    assert np.diff(raw.whites["time_s"]).max() < CALM_REVISIT_S + 1


@pytest.mark.parametrize(
    "settings", [{120: 1500, 121: 1500}, {111: 30_000, 120: 26_000}], ids=["slow to brake", "unequal axes"]
)
def test_other_motors_are_followed_through_one_unbroken_sweep(bench, settings):
    rig = bench(grbl_settings=settings)
    asked = {"rows": 3, "cols": 50, "exposures_ms": [3.8], "centre_deg": (0, 2)}
    folder, errors = scan_with_pointing_errors(rig, **asked)
    assert np.diff(raw_of(folder).scene["time_s"]).max() < 0.15  # a turn, and no return to a gap
    assert errors.max() < 0.4


@pytest.mark.parametrize(
    "simulation",
    [
        {"dropped_frame_share": 0.02},
        {"frame_model": "on-demand"},
        {"frame_model": "buffered"},
        {"frame_model": "two-then-idle"},
    ],
    ids=str,
)
def test_other_spectrometers_and_lost_frames_leave_edges_in_place(bench, simulation):
    cube = compute_reflectance(
        bench(scene=bars(5, 60), **simulation).scan(rows=5, cols=60, exposures_ms=[10])
    )
    assert not (cube.flags & Flag.MISSING).any()
    assert worst_row(cube) < 0.15


def test_a_stalled_host_starves_the_planner_and_the_gap_is_measured_again(bench, after):
    rig = bench(scene=bars(5, 60))
    stall = after(100, lambda: rig.simulator.clock.sleep(0.5))
    cube = compute_reflectance(rig.scan(rows=5, cols=60, exposures_ms=[10], control=stall))
    assert not (cube.flags & Flag.MISSING).any()
    assert worst_row(cube) < 0.15


@pytest.mark.parametrize(
    "asked",
    [
        {"rows": 12, "cols": 16, "exposures_ms": [4]},
        {"rows": 12, "cols": 16, "exposures_ms": [200], "mode": "sweep"},
        {"rows": 1, "cols": 2, "exposures_ms": [50]},
        {"rows": 9, "cols": 30, "exposures_ms": [20], "pitch_deg": 0.03, "centre_deg": (0.1, 0)},
    ],
    ids=str,
)
def test_other_sweeps_match_their_scene_and_their_estimate(bench, smooth_crop, asked):
    rig = bench(scene=smooth_crop)
    folder = rig.scan(**asked)
    cube = within(compute_reflectance(folder), 500, 800)
    assert nsad(cube.values.mean(axis=2), rig.truth(folder, cube.bands_nm).mean(axis=2)) < 0.04
    expected_s = plan_scan(ScanRequest(**asked), rig.config, True).expected_s
    assert raw_of(folder).duration_s == pytest.approx(expected_s, rel=0.1)


def test_a_preview_shows_the_whole_field_within_10_s(bench):
    folder = bench().scan(preview=True)
    raw, cube = raw_of(folder), compute_reflectance(folder)
    assert raw.duration_s < 10
    assert (raw.done == raw.header.grid.reachable).all()
    assert (cube.flags & Flag.PANEL).any()
    assert np.isnan(cube.values[0, 0]).all()


def test_coarse_motors_step_a_pitch_that_they_cannot_sweep(bench):
    asked = {"rows": 3, "cols": 12, "exposures_ms": [20], "pitch_deg": 0.03}
    raw = raw_of(bench(steps_per_deg=4.444).scan(**asked))
    assert (raw.header.mode, raw.done.all()) == ("step", True)


def test_late_frames_are_kept_and_only_the_first_after_a_lost_one_is_doubted():
    ends_s = 0.01 * np.delete(np.arange(41), 25)
    late_s = np.zeros(40)
    late_s[[5, 12, 13]] = 0.007, 0.004, 0.003
    found_s, trusted = frame_ends(ends_s + late_s, 0.01)
    assert np.flatnonzero(~trusted).tolist() == [25]
    assert found_s[trusted] == pytest.approx(ends_s[trusted], abs=1e-6)
