"""Edges that the simulator cannot make: ragged, bent, or seen through unequal wedges."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scanner.acquire.calibration.fit import Fit, disagreement_deg
from scanner.acquire.calibration.orientation import flipped, oriented
from scanner.geometry import Risley
from scanner.models import PanelConfig, Pointing
from scanner.store import PanelPlace
from testkit.calibration import ROUGHLY, edge_points, settled

STATED = PanelConfig(centre_deg=(2.0, -8.3), size_deg=(2.4, 1.6))


def test_unequal_wedges_are_not_taken_for_another_scale():
    scale = settled(edge_points(excess_deg=0.02, wedge_deg=10.3), PanelConfig())
    assert scale.evidence and scale.fit.pointing.wedge_deg == pytest.approx(10.3, abs=0.01)


def test_edges_that_cannot_tell_the_wedge_leave_the_configs():
    scale = settled(edge_points(noise_deg=0.003, excess_deg=0.01), PanelConfig())
    assert not scale.evidence and scale.fit.pointing.wedge_deg == 10
    assert disagreement_deg(scale.fit.pointing, Pointing()).max() < 0.02


def test_edges_bent_by_perspective_are_not_taken_for_another_scale():
    assert settled(edge_points(flat=True), PanelConfig()).fit.pointing.wedge_deg == pytest.approx(
        10, abs=0.01
    )


def test_the_panels_place_is_a_ruler_for_ragged_edges():
    scale = settled(edge_points(noise_deg=0.003, excess_deg=0.01, wedge_deg=10.2), STATED)
    assert "panel" in scale.evidence
    assert disagreement_deg(scale.fit.pointing, Pointing(wedge_deg=10.2)).max() < 0.02


def test_a_kept_wedge_is_kept_and_the_measured_one_is_told():
    scale = settled(edge_points(wedge_deg=10.2), PanelConfig(), keep=True)
    assert scale.fit.pointing.wedge_deg == 10 and not scale.evidence
    assert "10.20" in scale.remarks[0]


def test_the_mirror_image_fits_the_edges_equally_well():
    angles_deg = edge_points(noise_deg=0.003)
    assert flipped(ROUGHLY).misses_deg(angles_deg) == pytest.approx(ROUGHLY.misses_deg(angles_deg), abs=1e-9)


def test_a_panel_straight_beside_the_axis_tells_no_mirror():
    fit = Fit.guessed(Pointing(), PanelPlace(centre_deg=(8.0, 0.1), size_deg=(1.6, 2.4)))
    assert oriented(fit, Pointing(), (8.0, 0.1), "below", None)[1] == ""
    chosen, witness = oriented(fit, Pointing(), (8.0, 0.1), None, True)
    assert chosen.pointing.mirrored and witness == "the camera"


@settings(max_examples=30, deadline=None, derandomize=True)
@given(quarters=st.integers(0, 3), mirrored=st.booleans(), parting_deg=st.floats(-6, 6))
def test_the_stated_place_picks_the_true_one_of_eight(quarters, mirrored, parting_deg):
    true = Pointing(zero_deg=(90 * quarters, 90 * quarters + parting_deg), mirrored=mirrored)
    level = Pointing(zero_deg=(0, -parting_deg if mirrored else parting_deg))
    corners = np.add(STATED.centre_deg, [[-1.2, -0.8], [1.2, 0.8]])
    seen = Risley(level).direction(Risley(true).angles(corners))
    place = PanelPlace(centre_deg=seen.mean(axis=0).tolist(), size_deg=np.ptp(seen, axis=0).tolist())

    chosen, witness = oriented(Fit.guessed(level, place), Pointing(), STATED.centre_deg, None, None)

    assert witness and disagreement_deg(chosen.pointing, true).max() < 1e-3
    assert chosen.place.size_deg == pytest.approx(STATED.size_deg, abs=1e-3)
