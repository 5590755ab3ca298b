"""Troubles that a panel cannot show. Each scan must come out right, or must not be called good."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hscube.bands import bin_bands
from hscube.crop import crop_scene
from hscube.cube import Flag
from hscube.formats import write_cube
from scanner.acquire import run_scan
from scanner.cli.main import run
from scanner.devices import DeviceError, open_rig
from scanner.geometry import plan_scan
from scanner.models import Config, NeedsUser, PanelConfig, ScanRequest, Stopped, Unattended
from scanner.models.config import LightConfig
from scanner.processing.judging import judge
from scanner.store import EventName, ScanFolder
from testkit.rig import BenchRig, compute_reflectance, raw_of
from testkit.scenes import closed_canopy, within
from testkit.troubles import Timeline, cast, scan_through, wrong_share

SWEEP = {"rows": 14, "cols": 24, "exposures_ms": [100], "mode": "sweep"}  # 40 s
STEP = {"rows": 14, "cols": 24, "exposures_ms": [50], "mode": "step"}  # 45 s
LAMP = Config(light=LightConfig(lamp=True))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Scenes in files, which the simulator blurs only once."""
    folder, size = tmp_path_factory.mktemp("scenes"), (SWEEP["rows"], SWEEP["cols"])
    cubes = {"crop": crop_scene(*size, seed=5, fine=True).cube, "other": crop_scene(*size, 6, fine=True).cube}
    cubes |= {"closed": closed_canopy(*size), "sicker": closed_canopy(*size, sickness=0.5)}
    for name, cube in cubes.items():
        write_cube(folder / f"{name}.npz", cube)
    return {name: folder / f"{name}.npz" for name in cubes}


@pytest.fixture(scope="module")
def calm(tmp_path_factory, scenes):
    rig = BenchRig(tmp_path_factory.mktemp("calm"), scene=scenes["crop"], seed=99)
    return {asked["mode"]: compute_reflectance(rig.scan(asked["mode"], **asked)) for asked in (SWEEP, STEP)}


@pytest.fixture
def field(bench, scenes):
    return partial(bench, scene=scenes["crop"])


def outcome(folder, calm):
    """Return the verdict's label, and whether the unflagged pixels are as in an undisturbed scan."""
    cube = compute_reflectance(folder)
    return judge(cube).label, wrong_share(cube, calm[cube.attrs["mode"]]) <= 0.015


def inject(rig, fault):
    return partial(rig.controls.inject, fault)


def test_an_undisturbed_scan_is_good_and_states_how_well_it_repeats(calm):
    sweep, step = judge(calm["sweep"]), judge(calm["step"])
    assert sweep.good and step.good
    assert 0 < step.repeatability < sweep.repeatability < 0.05
    assert f"{sweep.repeatability:.1%}" in sweep.summary


@pytest.mark.parametrize(
    "asked",
    [
        {"rows": 45, "cols": 90, "exposures_ms": [3.8]},
        {"rows": 30, "cols": 40, "exposures_ms": [50]},
        {"rows": 30, "cols": 40},
        {"rows": 200, "cols": 4, "exposures_ms": [50], "pitch_deg": 0.05},
        {"rows": 2, "cols": 300, "exposures_ms": [50], "pitch_deg": 0.05},
        {"points_deg": [(col / 10, 1) for col in range(60)]},
    ],
    ids=lambda asked: str(asked)[:50],
)
def test_tie_lines_are_planned_within_8_percent_of_the_time(bench, asked):
    plan = plan_scan(ScanRequest(**asked), bench().config, True)
    assert 0.02 < plan.tie_lines.seconds / plan.expected_s <= 0.08


def test_a_slip_before_an_unplug_is_found_and_measured_again(field, calm):
    rig = field()
    troubles = Timeline(rig, (15, inject(rig, "lost_steps")), (26, inject(rig, "usb_unplug")))
    assert outcome(scan_through(rig, control=troubles, **SWEEP), calm) == ("good", True)
    assert not any(map(rig.controls.pending, ["lost_steps", "usb_unplug"]))


def test_a_slip_with_a_stored_white_spoils_neither_this_scan_nor_the_next(field, calm):
    rig = field(LAMP)
    rig.capture("hand")
    folder = rig.scan(**SWEEP, white="target", control=Timeline(rig, (20, inject(rig, "lost_steps"))))
    assert outcome(folder, calm) == ("good", True)
    assert any("lost steps" in remark for remark in judge(compute_reflectance(folder)).remarks)


def test_a_sicker_canopy_is_not_spliced_in_before_the_second_white(bench, scenes):
    rig, asked = bench(scene=scenes["closed"]), SWEEP | {"exposures_ms": [10]}
    with pytest.raises(DeviceError):
        rig.scan(**asked, control=Timeline(rig, (2.5, inject(rig, "usb_unplug"))))
    rig.controls.change(scene=scenes["sicker"])
    with pytest.raises(NeedsUser, match="The scene differs"):
        rig.scan(**asked, confirmed=True)
    rig.controls.change(scene=scenes["closed"])
    assert judge(compute_reflectance(rig.scan(**asked))).good


def test_a_sicker_canopy_is_not_levelled_as_a_change_of_light(bench, scenes):
    rig = bench(scene=scenes["closed"])
    rig.capture("hand")
    swap = Timeline(rig, (3, partial(rig.controls.change, scene=scenes["sicker"])))
    folder = scan_through(rig, control=swap, **SWEEP | {"exposures_ms": [20]}, white="hand")
    assert "changed_scene" in judge(compute_reflectance(folder)).label


def test_a_scan_in_wind_can_be_resumed_at_its_own_plot_alone(field, scenes):
    rig = field(wind=True)
    with pytest.raises(DeviceError):
        rig.scan(**STEP, control=Timeline(rig, (35, inject(rig, "usb_unplug"))))
    rig.controls.change(scene=scenes["other"])
    with pytest.raises(NeedsUser, match="The scene differs"):
        rig.scan(**STEP)
    rig.controls.change(scene=scenes["crop"])
    assert raw_of(rig.scan(**STEP)).is_complete


def test_a_scanner_that_is_moved_without_a_pause_confirms_no_pixel(field, scenes):
    rig = field()
    moved = Timeline(rig, (8, partial(rig.controls.change, scene=scenes["other"])))
    cube = compute_reflectance(rig.scan(**SWEEP, control=moved))
    assert judge(cube).label == "changed_scene"
    assert (cube.flags & Flag.UNCONFIRMED).all()


@pytest.mark.parametrize(
    ("config", "label"), [(None, "unwatched_light"), (LAMP, "good")], ids=["sun", "lamp"]
)
def test_light_that_nobody_watched_is_good_only_under_a_lamp(bench, config, label):
    rig = bench(config)
    rig.capture("hand")
    assert judge(compute_reflectance(rig.scan(rows=3, cols=4, white="target"))).label == label


def test_a_cloud_between_two_hand_whites_is_levelled(field, calm):
    rig = field()
    rig.capture("hand")
    cloud = Timeline(rig, (5, partial(cast, rig, "all", 25, 0.45)))
    folder = scan_through(rig, control=cloud, **SWEEP, white="hand")
    assert outcome(folder, calm) == ("good", True)
    assert compute_reflectance(folder).attrs["levelled_by"] == pytest.approx(0.45, abs=0.07)


def test_a_cloud_over_a_whole_hand_held_scan_and_neither_white_is_levelled(field, calm):
    rig = field()
    rig.capture("hand")
    rig.controls.change(light=0.6)
    with pytest.raises(NeedsUser, match="Hold the white"):
        rig.scan(**SWEEP, white="hand")
    rig.controls.change(light=1)
    assert outcome(rig.scan(**SWEEP, white="hand", confirmed=True), calm) == ("good", True)


def test_a_shadow_on_the_first_closing_tie_does_not_darken_a_hand_held_scan(field, calm):
    rig, asked = field(hand_late_s=0), STEP | {"white": "hand"}
    rig.capture("hand")
    with pytest.raises(NeedsUser, match="Every pixel is measured"):
        rig.scan(**asked)
    rig.controls.change(
        shadows=[("plot", -50_000, 1e5, 0.4, 99.0, 0)]
    )  # on the whole plot, and not the white
    with pytest.raises(NeedsUser, match="The light changed just after"):
        rig.scan(**asked, confirmed=True)
    rig.controls.change(shadows=[])
    assert outcome(rig.scan(**asked, confirmed=True), calm) == ("good", True)


def test_a_thin_shadow_on_the_panel_stops_the_scan_until_it_has_gone(field, calm):
    rig = field()
    shadow = Timeline(rig, (17, partial(cast, rig, "panel", 1e6, 0.12)))
    assert not raw_of(scan_through(rig, control=shadow, resumes=1, **SWEEP)).is_complete
    rig.controls.change(shadows=[])
    assert outcome(rig.scan(**SWEEP, confirmed=True), calm) == ("good", True)


@pytest.mark.parametrize("asked", [SWEEP, STEP], ids=["sweep", "step"])
def test_a_short_cloud_between_two_whites_is_measured_again(field, calm, asked):
    rig = field()
    folder = rig.scan(**asked, control=Timeline(rig, (5, partial(cast, rig, "all", 5, 0.3))))
    assert raw_of(folder).whites["steady"][2] == 1, "the panel saw nothing of it"
    assert outcome(folder, calm) == ("good", True)


def test_a_shadow_that_comes_to_stay_on_the_plot_is_not_measured_in(field, calm):
    rig = field()
    # It takes a day to cross, and so lies on the middle rows.
    band = partial(rig.controls.change, shadows=[("plot", -50_000, 1e5, 0.4, 0.8, 90)])
    label, is_right = outcome(rig.scan(**STEP, control=Timeline(rig, (38, band))), calm)
    assert label in ("unconfirmed_pixels", "changed_scene") and is_right


def test_swaying_leaves_widen_sigma_as_far_as_they_add_error(field, calm):
    rig = field(wind=True, sway_deg=0.15)
    folder = rig.scan(**STEP)
    cube, still = (
        bin_bands(within(each, 500, 850), 10) for each in (compute_reflectance(folder), calm["step"])
    )
    errors = cube.values - still.values
    assert np.sqrt(np.mean(errors**2)) > 2 * np.sqrt(np.mean(still.noise**2))
    assert np.mean(np.abs(errors) < 1.96 * cube.noise) > 0.9
    assert np.sqrt(np.mean(cube.noise**2) / np.mean(errors**2)) < 3
    assert any("Wind" in remark for remark in judge(compute_reflectance(folder)).remarks)


@pytest.mark.parametrize(
    "drift",
    [
        {"dark_drift_counts_per_s": 2},
        {"warm_up_dark_counts": 800, "warm_up_gain": 0.1},
        {"backlash_deg": 0.5},
    ],
    ids=str,
)
def test_a_rig_that_drifts_or_has_play_gives_right_values(field, calm, drift):
    assert outcome(field(**drift).scan(**STEP), calm) == ("good", True)


@pytest.mark.parametrize(
    ("flaw", "label", "reference"),
    [({"dark_pattern_counts": 30}, "no_dark", "dark"), ({"vignetting": 0.2}, "no_flat_field", "target")],
    ids=["dark", "flat"],
)
def test_a_missing_reference_is_a_finding_whose_advice_works(bench, flaw, label, reference):
    rig, asked = bench(**flaw), {"rows": 3, "cols": 4}
    verdict = judge(compute_reflectance(rig.scan("before", **asked)))
    assert verdict.label == label and f"--kind {reference}" in verdict.findings[0].advice
    rig.capture(reference, **asked)
    assert judge(compute_reflectance(rig.scan("after", **asked))).good


def test_a_card_in_front_for_part_of_a_scan_is_measured_again(field, calm):
    rig = field()
    card = [(at_s, partial(rig.controls.change, cover=cover)) for at_s, cover in ((5, "white"), (9, "none"))]
    assert outcome(rig.scan(**SWEEP, control=Timeline(rig, *card)), calm) == ("good", True)


def test_no_scan_starts_until_a_late_hand_has_lowered_the_white(field, calm):
    rig = field(LAMP)
    rig.capture("hand")
    rig.controls.change(cover="white")
    for _ in range(2):
        with pytest.raises(NeedsUser, match="Take it away") as asked:
            rig.scan(**SWEEP, white="hand", confirmed=True)
    assert asked.value.need == "white_away" and not raw_of(rig.folder / "scan").done.any()
    lowered = Timeline(rig, (6, partial(rig.controls.change, cover="none")))
    assert outcome(scan_through(rig, control=lowered, **SWEEP, white="hand"), calm) == ("good", True)


def test_a_scan_of_the_target_itself_is_a_finding(bench):
    rig = bench(LAMP)
    rig.capture("hand")
    rig.controls.change(cover="white")
    cube = compute_reflectance(scan_through(rig, rows=4, cols=6, exposures_ms=[50], white="target"))
    assert judge(cube).label == "white_in_front"
    assert (cube.flags & Flag.UNCONFIRMED).all()


def test_a_hand_held_scan_with_no_closing_white_says_so(bench):
    rig = bench()
    rig.capture("hand")
    with pytest.raises(NeedsUser):
        rig.scan(rows=3, cols=4, white="hand")
    verdict = judge(compute_reflectance(rig.folder / "scan"))
    assert verdict.label == "no_closing_white"
    assert "after the scan" not in " ".join(verdict.remarks)


def test_a_leaf_is_no_panel(bench, tmp_path, capsys):
    folder, leaf = bench().scan(rows=2, cols=3, exposures_ms=[50]), closed_canopy(8, 8)
    np.savetxt(tmp_path / "leaf.csv", np.c_[leaf.bands_nm, leaf.values.max(axis=(0, 1))], delimiter=",")
    assert run(["process", str(folder), "--panel", str(tmp_path / "leaf.csv")]) == 2
    assert "panel" in capsys.readouterr().err


@pytest.mark.parametrize(("reflectance", "is_placed"), [(0.2, True), (0.5, False)])
def test_a_calibrated_grey_panel_works(field, calm, tmp_path, reflectance, is_placed):
    (file := tmp_path / "grey.csv").write_text("".join(f"{nm},{reflectance}\n" for nm in (350, 700, 1100)))
    place = {"centre_deg": (2, -8.3), "size_deg": (2.4, 1.6)} if is_placed else {}
    rig = field(Config(panel=PanelConfig(calibration_file=file, **place)), panel_reflectance=reflectance)
    assert outcome(rig.scan(**SWEEP), calm) == ("good", True)
    auto = compute_reflectance(rig.scan("auto", rows=4, cols=4, pitch_deg=0.7, exposures_ms="auto"))
    assert judge(auto).good


@pytest.mark.parametrize(("hold_still", "label"), [(False, "good"), (True, "same_scene")])
def test_two_plots_with_one_scene_are_a_finding(bench, hold_still, label):
    rig, asked = bench(hold_still=hold_still), {"rows": 8, "cols": 10, "exposures_ms": [20]}
    folders = [
        rig.scan(str(number), plot=plot, **asked) for number, plot in enumerate(["A1", "A2", "A2", "A1"])
    ]
    verdicts = [judge(compute_reflectance(folder)) for folder in folders]
    assert [verdict.label for verdict in verdicts] == ["good", label, label, "good"]
    assert verdicts[1].good or "plot A1" in verdicts[1].findings[0].problem


def test_a_stopped_scan_is_not_good_and_is_not_told_to_resume(bench):
    rig = bench()
    with suppress(DeviceError):
        rig.scan(rows=4, cols=6, control=Timeline(rig, (6, inject(rig, "usb_unplug"))))
    verdict = judge(compute_reflectance(rig.folder / "scan"))
    assert {"missing_pixels", "unchecked"} <= set(verdict.label.split())
    assert "resume" not in " ".join(verdict.lines()).lower()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux to see what is mapped")
@pytest.mark.parametrize("white", ["panel", "hand"])
def test_raw_is_never_replaced_while_it_is_mapped_as_windows_demands(bench, monkeypatch, white):
    rig, replace, replaced = bench(), os.replace, []

    def as_on_windows(source, target):
        assert str(target) not in Path("/proc/self/maps").read_text()
        replaced.append(Path(target).name)
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr("scanner.store.raw.RawScan.can_append", False)  # so each resume rewrites it
    monkeypatch.setattr("scanner.store.writer.RawWriter._make_room", lambda writer, *_: writer._grow(0, 64))
    rig.capture("hand")
    unplug = Timeline(rig, (4, inject(rig, "usb_unplug")))
    assert raw_of(scan_through(rig, control=unplug, rows=2, cols=4, white=white)).is_complete
    assert replaced.count("raw.h5") > 10


SMALL = {"rows": 6, "cols": 8, "exposures_ms": [50], "mode": "step"}


@pytest.mark.parametrize("white", ["panel", "target"])
def test_after_a_slip_and_a_pause_a_scan_goes_on_at_its_own_plot_alone(bench, white):
    rig = bench(LAMP)
    rig.capture("hand")
    request, folder = ScanRequest(**SMALL, white=white), ScanFolder(rig.folder / "scan")

    def stop():
        raise Stopped

    with open_rig(rig.options) as devices, folder.claimed():  # the daemon keeps its rig open across a pause
        go = partial(run_scan, devices, rig.config, request, folder, rig.references)
        with pytest.raises(Stopped):
            go(Timeline(rig, (2.5, inject(rig, "lost_steps")), (4, stop)))
        assert folder.raw().segments_with(EventName.POINTING_FAILED) == [0]
        rig.controls.change(scene_seed=7)
        with pytest.raises(NeedsUser, match="The scene differs"):
            go(Unattended())
        rig.controls.change(scene_seed=0)
        go(Unattended())
    assert judge(compute_reflectance(folder.path)).good


def test_backlash_that_the_tie_lines_miss_is_measured_at_the_scenes_edges(field):
    rig = field(LAMP, backlash_deg=0.8)
    rig.capture("hand")
    cube = compute_reflectance(rig.scan(**SWEEP | {"exposures_ms": [10]}, white="target"))
    assert 0.15 < cube.attrs["sway_pixels"] < 0.7  # each prism lies 0.18 pixels to either side


def test_a_slip_is_found_in_a_scan_of_one_pixel(bench):
    rig, asked = bench(LAMP), {"rows": 1, "cols": 1, "centre_deg": (2, 1), "white": "target"}
    rig.capture("hand")
    folder = rig.scan(**asked, control=Timeline(rig, (0, inject(rig, "lost_steps"))))
    assert raw_of(folder).segments_with(EventName.POINTING_FAILED) == [0]


def test_a_scanner_that_was_moved_before_the_closing_white_can_be_put_back(bench):
    rig, asked = bench(), SMALL | {"white": "hand"}
    rig.capture("hand")
    for scene_seed, message in ((0, "Every pixel is measured"), (7, "The scene differs")):
        rig.controls.change(scene_seed=scene_seed)
        with pytest.raises(NeedsUser, match=message):
            rig.scan(**asked, confirmed=True)
    rig.controls.change(scene_seed=0)
    assert judge(compute_reflectance(rig.scan(**asked, confirmed=True))).good
