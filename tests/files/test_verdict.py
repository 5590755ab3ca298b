from dataclasses import replace

import numpy as np
import pytest

from hscube.cube import Cube, Flag
from scanner.processing.judging import judge


def scan(level=0.3, noise=0.02, **attrs):
    values = np.full((10, 20, 601), level, np.float32)
    flags = np.zeros(values.shape, np.uint16)
    return Cube(values, np.arange(400.0, 1001), np.full_like(values, noise), flags, attrs)


def flagged(flag, where, **attrs):
    cube = scan(**attrs)
    cube.flags[where] = flag
    return cube


@pytest.mark.parametrize(
    ("cube", "label"),
    [
        (scan(), "good"),
        (flagged(Flag.SATURATED, (0, 0)), "good"),
        (flagged(Flag.EXTENDED, 0), "good"),
        (flagged(Flag.PANEL | Flag.SATURATED, 0), "good"),
        (flagged(Flag.NO_WHITE, np.s_[..., 550:]), "good"),
        (flagged(Flag.MISSING, (0, 0), pixels_unreachable=1), "good"),
        (scan(white_drift=0.5, light_watched=1), "good"),
        (flagged(Flag.MISSING, (0, 0)), "missing_pixels"),
        (flagged(Flag.SATURATED, np.s_[0, :, 350:360]), "saturation"),
        (flagged(Flag.NO_WHITE, np.s_[..., 100:200], white_peak_share=1.0), "saturation"),
        (flagged(Flag.NO_WHITE, np.s_[..., 100:200], white_peak_share=0.01), "bad_white"),
        (flagged(Flag.UNSTEADY_LIGHT, 0), "unsteady_light"),
        (flagged(Flag.DOUBTFUL_WHITE, 0), "stale_white"),
        (flagged(Flag.POINTING, 0), "pointing"),
        (flagged(Flag.PANEL, ...), "pointing"),
        (scan(white_drift=0.2, light_watched=0, lamp=1), "unsteady_light"),
        (scan(white_age_s=3600, light_watched=0, lamp=1), "stale_white"),
        (scan(light_watched=0), "unwatched_light"),
        (scan(pointing_check="partly checked"), "unchecked"),
        (scan(tie_crossings=0), "unchecked"),
        (flagged(Flag.UNCONFIRMED, 0), "unconfirmed_pixels"),
        (scan(noise=0.2), "weak_signal"),
        (scan(level=0.001), "weak_signal"),
        (scan(level=2.0), "bad_white"),
    ],
)
def test_each_fault_is_named_with_what_to_do(cube, label):
    verdict = judge(cube)
    assert (verdict.label, verdict.good) == (label, label == "good")
    assert all(finding.advice in "\n".join(verdict.lines()) for finding in verdict.findings)


def test_a_remark_does_not_spoil_a_good_scan():
    verdict = judge(replace(scan(), attrs={"panel_calibration": ""}))
    assert verdict.good
    assert "relative to the panel" in verdict.remarks[0]
