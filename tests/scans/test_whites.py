import numpy as np
import pytest

from hscube.cube import Flag
from scanner.models import Config, NeedsUser, PanelConfig
from scanner.models.config import LightConfig
from scanner.processing.judging import judge
from scanner.store import read_white
from testkit.rig import compute_reflectance, raw_of
from testkit.scenes import misses_and_flags, within

SMALL = {"rows": 12, "cols": 16, "exposures_ms": [50], "mode": "step"}


def missed(rig, folder):
    return misses_and_flags(rig, folder)[0].mean()


def findings(folder):
    return [finding.kind for finding in judge(compute_reflectance(folder)).findings]


@pytest.mark.parametrize("asked", [{}, {"exposures_ms": [200], "mode": "sweep"}], ids=["step", "sweep"])
def test_clouds_are_corrected_where_one_white_fails(bench, smooth_crop, asked):
    rig = bench(scene=smooth_crop, clouds=True, seed=11)
    folder = rig.scan(rows=12, cols=16, **asked)
    misses, flags = misses_and_flags(rig, folder)
    assert (misses & ~flags).mean() <= 0.02
    assert flags.mean() <= 0.1
    assert misses_and_flags(rig, folder, read_white(folder))[0].mean() > 0.2


def test_a_sky_that_never_settles_flags_the_pixels(bench, smooth_crop):
    rig = bench(scene=smooth_crop)

    class Flicker:
        looks = 0

        def stop_requested(self):
            self.looks += 1
            if self.looks > 30 and self.looks % 10 == 0:
                rig.controls.change(light=0.99 ** (self.looks / 10))
            return False

        def report(self, progress):
            pass

    folder = rig.scan(rows=4, cols=4, exposures_ms=[50], mode="step", control=Flicker())
    assert raw_of(folder).done.all()
    assert findings(folder) == ["unsteady_light", "unchecked"]


@pytest.mark.parametrize(
    "panel",
    [PanelConfig(), PanelConfig(centre_deg=(1.6, -8.0)), PanelConfig(centre_deg=(-3, 5), size_deg=(2, 2))],
)
def test_the_panel_is_found_and_remembered(bench, smooth_crop, panel):
    rig = bench(Config(panel=panel), scene=smooth_crop, clouds=True, seed=2)
    first = rig.scan(**SMALL)
    assert missed(rig, first) <= 0.02
    assert rig.references.panel(rig.config).centre_deg == pytest.approx((2.0, -8.3), abs=0.02)
    assert raw_of(rig.scan("again", rows=1, cols=1, exposures_ms=[10])).whites["time_s"][0] < 1.5


@pytest.mark.parametrize(
    ("simulation", "message"),
    [
        ({"panel": "absent"}, "panel"),
        ({"cover": "cap"}, "lens cap"),
        ({"light": 100}, "saturates|panel"),
        ({"panel": "shaded"}, "shade"),
    ],
    ids=str,
)
def test_a_bad_white_is_caught(bench, simulation, message):
    with pytest.raises(NeedsUser, match=message):
        bench(**simulation).scan(**SMALL)
    with pytest.raises(NeedsUser, match=message):
        bench(**simulation).capture("panel")


def test_a_scan_begun_under_a_shaded_panel_is_mended_or_flagged(bench, smooth_crop):
    mended, forced = (bench(scene=smooth_crop, panel="shaded") for _ in range(2))
    for rig in (mended, forced):
        with pytest.raises(NeedsUser, match="shade"):
            rig.scan(**SMALL)
    mended.controls.change(panel="sunlit")
    assert missed(mended, mended.scan(**SMALL, confirmed=True)) <= 0.02
    assert (compute_reflectance(forced.scan(**SMALL, confirmed=True)).flags & Flag.DOUBTFUL_WHITE).all()


@pytest.mark.parametrize("fate", ["shaded", "absent"])
def test_a_panel_spoilt_during_the_scan_is_not_taken_for_a_cloud(bench, smooth_crop, after, fate):
    rig = bench(scene=smooth_crop)
    with pytest.raises(NeedsUser, match="shaded or has moved"):
        rig.scan(rows=12, cols=16, control=after(300, lambda: rig.controls.change(panel=fate)))
    misses, flags = misses_and_flags(rig, rig.folder / "scan")
    assert not (misses & ~flags & raw_of(rig.folder / "scan").done).any()
    rig.controls.change(panel="sunlit")
    assert missed(rig, rig.scan(rows=12, cols=16, confirmed=True)) <= 0.02


def test_a_stored_flat_field_corrects_vignetting(bench, smooth_crop):
    rig = bench(scene=smooth_crop, vignetting=0.2)
    assert missed(rig, rig.scan("before", **SMALL)) > 0.9
    rig.capture("target", rows=3, cols=3)
    assert missed(rig, rig.scan("panel", **SMALL)) <= 0.02
    assert missed(rig, rig.scan("target", **SMALL, white="target")) <= 0.02


def test_a_stale_white_is_never_used_silently(bench):
    rig, asked = bench(), {"rows": 2, "cols": 3, "white": "target"}
    with pytest.raises(NeedsUser, match="No white is stored"):
        rig.scan(**asked)
    rig.capture("panel")
    rig.controls.change(clock_jump_s=3600)
    with pytest.raises(NeedsUser, match="60 minutes old"):
        rig.scan(**asked, confirmed=True)  # the user has only confirmed the first message
    assert "stale_white" in findings(rig.scan(**asked, confirmed=True))


@pytest.mark.parametrize("light", [1.0, 0.8])
def test_a_white_held_by_hand_before_and_after(bench, smooth_crop, light):
    rig = bench(scene=smooth_crop)
    rig.capture("hand")
    for _ in range(2):  # a restart is no answer
        with pytest.raises(NeedsUser, match="Hold the white"):
            rig.scan(**SMALL, white="hand")
    rig.controls.change(light=light)
    folder = rig.scan(**SMALL, white="hand", confirmed=True)
    assert findings(folder) == []
    assert missed(rig, folder) <= 0.02


def test_a_stored_dark_removes_the_pattern(bench, smooth_crop):
    rig = bench(scene=smooth_crop, dark_pattern_counts=40)

    def roughness(name):
        cube = within(compute_reflectance(rig.scan(name, rows=12, cols=16, exposures_ms=[10])), 500, 650)
        return np.diff(cube.values.mean(axis=(0, 1))).std()

    before = roughness("before")
    rig.capture("dark")
    assert roughness("after") < before / 4


def test_a_panel_file_scales_the_result_and_is_not_extrapolated(bench, smooth_crop, tmp_path):
    (file := tmp_path / "grey.csv").write_text("nm;R %\n350;50,0\n600;50,0\n900;50,0\n")
    rig = bench(
        Config(panel=PanelConfig(centre_deg=(2, -8.3), size_deg=(2.4, 1.6), calibration_file=file)),
        scene=smooth_crop,
    )
    folder = rig.scan(**SMALL)
    file.unlink()
    cube = compute_reflectance(folder)
    seen = within(cube, 450, 850)
    assert seen.values.mean() / rig.truth(folder, seen.bands_nm).mean() == pytest.approx(0.5, abs=0.005)
    assert (within(cube, 901, 1000).flags & Flag.NO_WHITE).all()


@pytest.mark.parametrize("home_switches", [True, False])
def test_lost_steps_are_mended_with_home_switches_and_flagged_without(bench, smooth_crop, home_switches):
    rig = bench(scene=smooth_crop, home_switches=home_switches)
    rig.controls.inject("lost_steps", after_s=15)
    folder = rig.scan(**SMALL)
    if home_switches:
        assert findings(folder) == [] and missed(rig, folder) <= 0.02
    else:
        assert "pointing" in findings(folder)


@pytest.mark.parametrize(("limit_s", "age_s", "found"), [(7200, 3600, []), (60, 55, ["stale_white"])])
def test_the_verdict_obeys_the_configs_age_for_a_white(bench, limit_s, age_s, found):
    rig = bench(Config(light=LightConfig(max_white_age_s=limit_s, lamp=True)))
    rig.capture("hand")
    rig.controls.change(clock_jump_s=age_s - 5)
    assert findings(rig.scan(rows=5, cols=6, white="target")) == found
