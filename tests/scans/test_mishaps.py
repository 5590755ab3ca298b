"""Two things going wrong at once, or one at the worst moment."""

import h5py
import numpy as np
import pytest

from hscube.cube import Cube, Flag
from scanner.acquire import run_scan
from scanner.devices import DeviceError, open_rig
from scanner.models import NeedsUser, ScanRequest, Stopped, Unattended
from scanner.processing.judging import judge
from scanner.store import FrameKind, RawWriter, ScanFolder
from scanner.store.layout import counts_crcs, record_crcs
from testkit.rig import compute_reflectance, raw_of
from testkit.scenes import misses_and_flags, within

SMALL = {"rows": 8, "cols": 10, "exposures_ms": [50], "mode": "step"}
SLOW = {"rows": 8, "cols": 10, "exposures_ms": [200], "mode": "step"}


class AtPixel:
    """A control that runs each action once, as soon as the scan has handed that many pixels to the disk."""

    def __init__(self, monkeypatch):
        self.actions, self.stopping, fill_cell = {}, False, RawWriter.fill_cell

        def counted(writer, *cell):
            fill_cell(writer, *cell)
            self.actions.pop(int(writer.done.sum()), lambda: None)()

        monkeypatch.setattr(RawWriter, "fill_cell", counted)

    def __call__(self, actions):
        self.actions, self.stopping = actions, False
        return self

    def stop(self):
        self.stopping = True

    def stop_requested(self):
        return self.stopping

    def report(self, progress):
        pass


@pytest.fixture
def at(monkeypatch):
    return AtPixel(monkeypatch)


def power_cut():
    raise DeviceError("Power cut")


def spectral_error(rig, folder):
    """Return the worst error of the good pixels' mean spectrum, in 20 nm bands."""
    cube = within(compute_reflectance(folder), 450, 850)
    good = ~cube.flags.any(axis=2)
    spectra = cube.values[good].mean(axis=0), rig.truth(folder, cube.bands_nm)[good].mean(axis=0)
    seen, true = (np.add.reduceat(each, np.arange(0, len(each) - 80, 80)) for each in spectra)
    return np.abs(seen / true - 1).max()


@pytest.mark.parametrize("white", ["target", "hand"])
def test_a_sweep_with_a_stored_white_pauses_and_resumes(bench, smooth_crop, at, white):
    rig, asked = bench(scene=smooth_crop), {"rows": 12, "cols": 16, "exposures_ms": [20], "white": white}
    rig.capture("hand")
    with pytest.raises(Stopped):
        rig.scan(**asked, control=at({60: at.stop}))
    if white == "hand":
        with pytest.raises(NeedsUser, match="Hold the white"):
            rig.scan(**asked)
    misses, flags = misses_and_flags(rig, rig.scan(**asked, confirmed=True))
    assert raw_of(rig.folder / "scan").header.mode == "sweep"
    assert misses.mean() <= 0.05
    assert not flags.any()


def test_frames_of_a_vanished_panel_stay_out_of_the_white(bench, at):
    rig = bench(scene=Cube(np.tile([0.1, 0.05, 0.5, 0.5], (2, 2, 1)), np.array([400.0, 690, 740, 1000])))
    with pytest.raises(NeedsUser, match="shaded or has moved"):
        rig.scan(**SLOW, control=at({45: lambda: rig.controls.change(panel="absent")}))
    assert spectral_error(rig, rig.folder / "scan") < 0.015


def test_one_white_that_touches_full_scale_costs_no_band(bench, smooth_crop):
    folder = bench(scene=smooth_crop).scan(**SMALL)
    raw = raw_of(folder)
    before = compute_reflectance(folder)
    with h5py.File(raw.path, "r+", locking=False) as file:
        index = np.flatnonzero(raw.table["kind"] == FrameKind.WHITE)[4]
        record = raw.table[[index]]
        file["frames/counts"][record["slot"][0], 1400:1408] = 65535
        record["counts_crc"] = counts_crcs(file["frames/counts"][record["slot"]])
        record["record_crc"] = record_crcs(record)
        file["frames/record"][index] = record[0]
    after = compute_reflectance(folder)
    assert after.attrs["damaged_frames"] == 0
    assert (after.flags == before.flags).all()
    assert np.nanmax(np.abs(after.values - before.values) / before.noise) < 1


@pytest.mark.parametrize("other_plot", [False, True])
def test_a_crash_under_a_clouds_edge_before_the_second_white(bench, at, other_plot):
    rig = bench()
    dimming = {
        pixel: lambda pixel=pixel: rig.controls.change(light=1 - pixel / 80) for pixel in range(2, 38, 2)
    }
    with pytest.raises(DeviceError):
        rig.scan(**SMALL, control=at(dimming | {40: power_cut}))
    if other_plot:
        rig.controls.change(scene_seed=1)
        with pytest.raises(NeedsUser, match="The scene differs"):
            rig.scan(**SMALL)
    else:
        assert judge(compute_reflectance(rig.scan(**SMALL))).good


def test_a_hand_scan_is_rechecked_though_its_white_dates_from_an_earlier_attempt(bench, at, monkeypatch):
    rig, asked = bench(), SMALL | {"white": "hand"}
    rig.capture("hand")
    at.stop()
    with pytest.raises(Stopped):
        rig.scan(**asked, control=at)
    with pytest.raises(Stopped):
        rig.scan(**asked, control=at({40: at.stop}))
    rig.controls.change(scene_seed=1)
    with pytest.raises(NeedsUser, match="The scene differs"):
        rig.scan(**asked)


def test_saturated_pixels_do_not_vouch_for_the_scene(bench, at):
    rig, asked = bench(light=8), SLOW | {"exposures_ms": [550], "rows": 4, "cols": 5}
    with pytest.raises(Stopped):
        rig.scan(**asked, control=at({12: at.stop}))
    rig.controls.change(scene_seed=2)
    with pytest.raises(NeedsUser, match="The scene differs"):
        rig.scan(**asked)
    rig.controls.change(scene_seed=0)
    assert raw_of(rig.scan(**asked)).done.all()


def test_lost_steps_before_a_pause_do_not_block_the_resume(bench, at):
    rig = bench()
    with pytest.raises(Stopped):
        rig.scan(**SMALL, control=at({3: lambda: rig.controls.inject("lost_steps"), 40: at.stop}))
    assert (compute_reflectance(rig.folder / "scan").flags[:4] & Flag.POINTING).all()
    assert judge(compute_reflectance(rig.scan(**SMALL))).good


def test_a_slip_that_loses_the_panel_is_homed_away(bench, smooth_crop, at):
    rig, request = bench(scene=smooth_crop, slip_deg=(40, 0)), ScanRequest(**SLOW | {"rows": 12})
    (rig.folder / "scan").mkdir(parents=True)
    with open_rig(rig.options) as devices:  # the daemon keeps its rig open across a pause
        rig.simulator = devices.simulator
        arguments = devices, rig.config, request, ScanFolder(rig.folder / "scan"), rig.references
        with pytest.raises(NeedsUser):
            run_scan(*arguments, at({45: lambda: rig.controls.inject("lost_steps")}))
        run_scan(*arguments, Unattended(), True)
    misses, flags = misses_and_flags(rig, rig.folder / "scan")
    assert (misses & ~flags).mean() <= 0.02


def test_a_scan_under_a_shaded_panel_still_gives_a_flagged_cube(bench, smooth_crop):
    rig = bench(scene=smooth_crop, panel="shaded")
    with pytest.raises(NeedsUser, match="shade"):
        rig.scan(**SMALL)
    cube = compute_reflectance(rig.folder / "scan")
    assert cube.flags.all()
    assert "bad_white" in judge(cube).label


def test_a_disk_that_fills_during_a_sweep_leaves_the_rig_usable(bench, at):
    def full():
        raise OSError("No space left on device")

    rig, request = bench(), ScanRequest(rows=8, cols=30, exposures_ms=[20])
    (rig.folder / "scan").mkdir(parents=True)
    with open_rig(rig.options) as devices:
        arguments = devices, rig.config, request, ScanFolder(rig.folder / "scan"), rig.references
        with pytest.raises(OSError, match="No space"):
            run_scan(*arguments, at({70: full}))
        run_scan(*arguments, Unattended())
    assert judge(compute_reflectance(rig.folder / "scan")).good


def test_the_white_taken_last_is_used_after_the_clock_was_set_back(bench):
    rig = bench(clock_jump_s=86_400)
    rig.capture("panel")
    rig.controls.change(clock_jump_s=0)
    rig.capture("hand")
    assert compute_reflectance(rig.scan(rows=2, cols=3, white="target")).attrs["white_age_s"] < 60


def test_a_stored_white_that_goes_stale_during_the_scan_is_reported(bench):
    rig = bench()
    rig.capture("hand")
    rig.controls.change(clock_jump_s=890)
    assert judge(compute_reflectance(rig.scan(**SLOW, white="target"))).label == "stale_white unwatched_light"


def test_a_crash_between_a_stepped_gap_and_its_done_leaves_no_record_of_other_counts(bench, monkeypatch):
    rig, asked = bench(), {"rows": 2, "cols": 8, "exposures_ms": [20]}
    with monkeypatch.context() as patch:
        patch.setattr("scanner.acquire.streaming._WORST_DOUBT", -1)  # every swept frame is dropped
        raw = raw_of(rig.scan(**asked))
    stepped = raw.scene[raw.scene["on_cell"] == 1]
    counts = raw.counts(stepped)
    assert len(stepped) == 16
    with h5py.File(raw.path, "r+", locking=False) as file:  # as if the power had gone before these writes
        file["done"][:] = 0
        file["scan/journal"][raw.journal.index(b"\n") + 1 :] = 0
    rig.controls.change(light=0.5)
    raw = raw_of(rig.scan(**asked))
    assert raw.done.all()
    assert (raw.counts(raw.scene[np.isin(raw.scene["time_s"], stepped["time_s"])]) == counts).all()
    assert compute_reflectance(raw.path.parent).attrs["pointing_check"] == "passed"  # by the tie lines


@pytest.mark.parametrize(("mode", "exposure_ms"), [("step", 10), ("sweep", 100)])
@pytest.mark.parametrize("seed", range(4))
def test_a_pause_at_the_first_pixel_can_be_resumed(bench, at, mode, exposure_ms, seed):
    rig = bench(seed=seed, scene_seed=seed)
    asked = {"rows": 2, "cols": 8, "exposures_ms": [exposure_ms], "mode": mode}
    with pytest.raises(Stopped):
        rig.scan(**asked, control=at({1: at.stop}))
    assert raw_of(rig.scan(**asked)).done.all()


@pytest.mark.parametrize("asked", [SMALL, SMALL | {"mode": "sweep"}], ids=["step", "sweep"])
def test_a_thin_shadow_on_the_panel_before_the_second_white_is_no_cloud(
    bench, smooth_crop, at, monkeypatch, asked
):
    monkeypatch.setattr("firmware_sim.view.SHADED_PANEL_LIGHT", 0.6)
    rig = bench(scene=smooth_crop)
    with pytest.raises(NeedsUser, match="shaded or has moved"):
        rig.scan(**asked, control=at({30: lambda: rig.controls.change(panel="shaded")}))
    with pytest.raises(NeedsUser, match="the white is wrong"):
        rig.scan(**asked, confirmed=True)
    rig.controls.change(panel="sunlit")
    assert misses_and_flags(rig, rig.scan(**asked, confirmed=True))[0].mean() <= 0.1
