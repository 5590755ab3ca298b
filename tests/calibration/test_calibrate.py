"""Calibration on the simulated rig, judged by the simulator's own ray trace."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from firmware_sim.beam import beam_widths_deg
from scanner.acquire.calibration import calibrate
from scanner.devices import open_rig
from scanner.geometry import beam_width_deg
from scanner.models import (
    CALIBRATION_STEPS,
    Calibration,
    CalibrationHints,
    Config,
    MotorsConfig,
    NeedsUser,
    PanelConfig,
    Pointing,
    Stopped,
    Unattended,
)
from testkit.calibration import NO_PLACE, UNCALIBRATED, calibrated, true_latency_ms, worst_error_deg
from testkit.rig import BenchRig, raw_of

TENTH_OF_A_PIXEL_DEG = 0.02


class AtStep(Unattended):
    """Acts once, when the calibration reaches a step."""

    def __init__(self, step, act):
        self.step, self.act = step, act

    def report(self, progress):
        if progress.phase == self.step:
            self.step = None
            self.act()


@pytest.mark.parametrize(
    ("config", "simulation"),
    [
        (UNCALIBRATED, {"zero_deg": (3, -3), "extra_frame_latency_ms": 15, "dropped_frame_share": 0.02}),
        (
            UNCALIBRATED,
            {"zero_deg": (-3, 1), "mirrored": True, "wedge_deg": 11.5, "seed": 11, "beam_deg": 0.15},
        ),
        (UNCALIBRATED, {"zero_deg": (130, 112), "seed": 12, "beam_deg": 0}),
        (NO_PLACE, {"zero_deg": (3, -3), "wedge_deg": 10.2, "beam_deg": 0.5}),
        (NO_PLACE, {"zero_deg": (3, 3), "wedge_deg": 9, "clouds": True, "seed": 13}),
    ],
    ids=["late frames", "mirrored", "far from zero with a ray", "wide beam", "no place given"],
)
def test_pointing_and_the_beams_width_come_within_a_tenth_of_a_pixel(tmp_path, config, simulation):
    bench = BenchRig(tmp_path, config, **simulation)
    truth = bench.options.simulation
    assert worst_error_deg(bench.config.pointing, truth) > 0.2

    result = calibrated(bench)

    stored = bench.config.pointing
    assert stored == result.pointing and stored.calibrated
    assert worst_error_deg(stored, truth) < TENTH_OF_A_PIXEL_DEG
    assert stored.frame_latency_ms == pytest.approx(true_latency_ms(truth), abs=0.5)
    wavelengths_nm = np.array([400, 550, 700, 850])
    assert beam_width_deg(stored, wavelengths_nm) == pytest.approx(
        beam_widths_deg(truth.beam_deg, wavelengths_nm), abs=TENTH_OF_A_PIXEL_DEG
    )
    place = bench.references.panel(bench.config)
    assert [*place.centre_deg, *place.size_deg] == pytest.approx([2, -8.3, 2.4, 1.6], abs=0.02)
    assert result.duration_s < 180


def test_a_calibrated_rig_sweeps_without_searching_for_the_panel(tmp_path):
    bench = BenchRig(tmp_path, NO_PLACE, zero_deg=(-2, 3))
    reports = []

    class Watching(Unattended):
        report = staticmethod(reports.append)

    result = calibrated(bench, Watching())
    raw = raw_of(bench.scan(rows=6, cols=12, exposures_ms=[10]))

    assert raw.header.mode == "sweep" and raw.segments_with("pointing passed")
    assert raw.duration_s < 8
    assert raw.header.pointing.beam_deg == result.pointing.beam_deg != ()
    done = [progress.pixels_done for progress in reports]
    assert done == sorted(done) and set(done) == set(range(len(CALIBRATION_STEPS) + 1))


def test_a_mirror_is_not_claimed_until_the_user_says_where_the_panel_is(tmp_path):
    bench = BenchRig(tmp_path, NO_PLACE, mirrored=True, zero_deg=(1, 2))
    assert "assumed, NOT measured" in "\n".join(calibrated(bench).lines())

    result = calibrated(bench, panel_half="below")
    assert result.pointing.mirrored and "below" in result.mirror_witness
    assert any("mirrored from before" in remark for remark in result.remarks)
    assert worst_error_deg(result.pointing, bench.options.simulation) < TENTH_OF_A_PIXEL_DEG


def test_a_rough_place_in_the_config_does_not_bend_the_result(tmp_path):
    config = Config(pointing=Pointing(), panel=PanelConfig(centre_deg=(2.1, -8.2), size_deg=(2.4, 1.6)))
    bench = BenchRig(tmp_path, config, zero_deg=(2, -1))
    result = calibrated(bench)
    assert worst_error_deg(result.pointing, bench.options.simulation) < TENTH_OF_A_PIXEL_DEG
    assert any("not used as a ruler" in remark for remark in result.remarks)


def test_the_simplest_controller_keeps_its_zero_and_gets_no_latency(tmp_path):
    config = Config(pointing=Pointing(), motors=MotorsConfig(home_switches=False))
    bench = BenchRig(tmp_path, config, home_switches=False)
    with open_rig(bench.options) as rig:
        stepping = SimpleNamespace(
            **{name: getattr(rig.motors, name) for name in ("home", "position", "move_to")}
        )
        first = calibrate(replace(rig, motors=stepping), bench.options, Unattended(), CalibrationHints())
    assert first.latency_sigma_ms is None and "cannot sweep" in "\n".join(first.lines())
    assert calibrated(bench).pointing.zero_deg == pytest.approx(first.pointing.zero_deg, abs=0.05)


@pytest.mark.parametrize("step", ["measuring the edges", "checking the result"])
def test_a_prism_that_slips_on_the_way_stores_nothing(tmp_path, step):
    bench = BenchRig(tmp_path, UNCALIBRATED, zero_deg=(1, -1))
    with pytest.raises(NeedsUser, match=r"slips|lost steps"):
        calibrated(bench, AtStep(step, lambda: slip(bench, step)))
    assert bench.config.pointing == Pointing()


def slip(bench, step):
    if step == "checking the result":  # homing would cure lost steps, but not a loose prism
        bench.controls.change(zero_deg=[2, -1])
    else:
        bench.controls.change(slip_deg=[0.6, 0])
        bench.controls.inject("lost_steps")


def test_a_report_without_a_beam_still_reads():
    report = {"pointing": {"calibrated": True}, "latency_sigma_ms": 0.1, "remarks": []}
    report |= {
        "panel_centre_deg": [2, -8],
        "panel_size_deg": [2, 2],
        "wedge_witness": "",
        "mirror_witness": "",
    }
    numbers = "zero_sigma_deg wedge_sigma_deg pointing_sigma_deg checked_points worst_miss_deg duration_s"
    lines = Calibration(**report, **dict.fromkeys(numbers.split(), 0)).lines()
    assert "Beam width     NOT measured" in "\n".join(lines)


def test_a_capped_lens_is_named_and_stores_nothing(tmp_path):
    bench = BenchRig(tmp_path, UNCALIBRATED, cover="cap")
    with pytest.raises(NeedsUser, match="lens cap"):
        calibrated(bench)
    assert bench.config.pointing == Pointing()


def test_a_stop_stores_nothing(tmp_path):
    bench = BenchRig(tmp_path, UNCALIBRATED)
    control = AtStep("timing the frames", lambda: None)
    control.stop_requested = lambda: control.step is None
    with pytest.raises(Stopped):
        calibrated(bench, control)
    assert bench.config.pointing == Pointing()
