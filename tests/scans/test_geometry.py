import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hscube.errors import InputError
from scanner.geometry import Risley, plan_scan
from scanner.models import Config, Pointing, ScanRequest

CALIBRATED = Config(pointing=Pointing(calibrated=True))


@pytest.mark.parametrize(
    ("angles", "nm", "deviation", "azimuth"),
    [((0, 0), 400, 10.9177, 0), ((0, 90), 550, 7.4510, 45.4652), ((200, -45), 450, 5.7094, -102.0751)],
)
def test_the_trace_agrees_with_a_four_surface_one(angles, nm, deviation, azimuth):
    u, v = Risley(Pointing()).direction(angles, nm)
    assert (np.hypot(u, v), np.degrees(np.arctan2(v, u))) == pytest.approx((deviation, azimuth), abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    share=st.floats(0, 0.96),
    azimuth=st.floats(-np.pi, np.pi),
    branch=st.sampled_from([1, -1]),
    pointing=st.builds(
        Pointing,
        wedge_deg=st.floats(4, 14),
        zero_deg=st.tuples(*[st.floats(-180, 180)] * 2),
        mirrored=st.booleans(),
    ),
)
def test_aiming_looks_where_it_was_asked(share, azimuth, branch, pointing):
    risley = Risley(pointing)
    wanted = share * risley.reach_deg * np.array([np.cos(azimuth), np.sin(azimuth)])
    assert risley.direction(risley.angles(wanted, branch)) == pytest.approx(wanted, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(rows=st.integers(1, 256), cols=st.integers(1, 256))
def test_any_plain_grid_fits_the_reach(rows, cols):
    grid = plan_scan(ScanRequest(rows=rows, cols=cols), Config(), True).grid
    assert grid.reachable.all()
    assert grid.pitch_deg == 0.2 or np.linalg.norm(grid.directions_deg, axis=-1).max() > 0.97 * grid.reach_deg


@pytest.mark.parametrize(
    ("exposures", "config", "can_stream", "mode"),
    [
        ([50], CALIBRATED, True, "sweep"),
        ([51], CALIBRATED, True, "step"),
        ([10, 50], CALIBRATED, True, "step"),
        ([10], Config(), True, "step"),
        ([10], CALIBRATED, False, "step"),
    ],
)
def test_the_mode_when_none_is_asked_for(exposures, config, can_stream, mode):
    assert plan_scan(ScanRequest(exposures_ms=exposures), config, can_stream).mode == mode


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"pitch_deg": 1}, "reach only 10.23"),
        ({"mode": "sweep"}, "one exposure, not 3"),
        ({"mode": "sweep", "exposures_ms": [200], "pitch_deg": 0.02}, "at most 134 ms"),
    ],
)
def test_what_the_rig_cannot_do_is_refused_with_its_limit(asked, cause):
    with pytest.raises(InputError, match=cause):
        plan_scan(ScanRequest(**asked), CALIBRATED, True)
