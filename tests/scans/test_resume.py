import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from hscube.colour import NO_DATA_RGB
from hscube.cube import Flag
from scanner.devices import DeviceError
from scanner.models import NeedsUser, Stopped
from scanner.outputs import live_png
from scanner.store import ScanFolder
from testkit.rig import compute_reflectance, raw_of
from testkit.scenes import misses_and_flags

MODES = [{"rows": 12, "cols": 16, "exposures_ms": [20], "mode": mode} for mode in ("step", "sweep")]
modes = pytest.mark.parametrize("asked", MODES, ids=["step", "sweep"])


def finished_pixels(folder):
    raw = raw_of(folder)
    return raw.done, raw.cell_counts[:, raw.done].copy()


def assert_right(rig, folder):
    misses, flags = misses_and_flags(rig, folder)
    assert misses.mean() <= 0.05
    assert not flags.any()


@modes
def test_a_scan_paused_again_and_again_keeps_its_pixels(bench, smooth_crop, after, asked):
    rig, pauses = bench(scene=smooth_crop), 0
    folder, kept = rig.folder / "scan", []
    for looks in (3, 25, 60, 150, 160, 10**6):
        try:
            rig.scan(**asked, control=after(looks))
        except Stopped:
            pauses += 1
        if (folder / "raw.h5").exists():
            kept.append(finished_pixels(folder))
    assert pauses >= 4
    for done, counts in kept:
        assert (raw_of(folder).cell_counts[:, done] == counts).all()
    assert_right(rig, folder)


@modes
def test_half_a_scan_gives_half_a_cube(bench, smooth_crop, after, asked):
    rig = bench(scene=smooth_crop)
    with pytest.raises(Stopped):
        rig.scan(**asked, control=after(130))
    done, cube = raw_of(rig.folder / "scan").done, compute_reflectance(rig.folder / "scan")
    assert 0.1 < done.mean() < 0.9
    assert np.isnan(cube.values[~done]).all()
    assert (cube.flags[~done] & Flag.MISSING).all()
    assert misses_and_flags(rig, rig.folder / "scan")[0][done].mean() < 0.15
    live = np.asarray(Image.open(io.BytesIO(live_png(ScanFolder(rig.folder / "scan"), *done.shape))))
    assert ((live[..., 3] > 0) == done).all()
    assert not (live[..., :3] == NO_DATA_RGB).all(axis=2).any()


@modes
@pytest.mark.parametrize("fault", ["alarm", "usb_unplug"])
def test_a_scan_goes_on_after_a_fault_in_other_light(bench, smooth_crop, after, asked, fault):
    rig = bench(scene=smooth_crop)
    with pytest.raises(DeviceError):
        rig.scan(**asked, control=after(130, lambda: rig.controls.inject(fault)))
    rig.controls.change(light=0.6)
    assert_right(rig, rig.scan(**asked))


@modes
@pytest.mark.parametrize("other_plot", [1, 2, 3])
def test_two_plots_are_never_spliced(bench, after, asked, other_plot):
    rig = bench()
    with pytest.raises(Stopped):
        rig.scan(**asked, control=after(130))
    done = raw_of(rig.folder / "scan").done
    rig.controls.change(scene_seed=other_plot)
    with pytest.raises(NeedsUser, match="The scene differs"):
        rig.scan(**asked, confirmed=True)
    assert (raw_of(rig.folder / "scan").done == done).all()
    rig.controls.change(scene_seed=0)
    assert raw_of(rig.scan(**asked)).done.all()


def test_a_power_cut_between_any_two_syncs_leaves_only_whole_pixels(bench, tmp_path, monkeypatch):
    rig, images, sync = bench(), [], os.fsync
    raw_file = rig.folder / "scan/raw.h5"

    def photograph(descriptor):
        sync(descriptor)
        if raw_file.exists() and len(images) < 40:
            images.append(tmp_path / f"cut-{len(images)}")
            images[-1].mkdir()
            shutil.copy(raw_file, images[-1])

    monkeypatch.setattr(os, "fsync", photograph)
    final = raw_of(rig.scan(rows=10, cols=10))
    monkeypatch.undo()
    assert any(0 < raw_of(image).done.sum() < 100 for image in images)
    for image in images:
        done, counts = finished_pixels(image)
        assert (final.cell_counts[:, done] == counts).all()
        assert len(raw_of(image).scene) == 3 * done.sum()


def test_the_table_of_frames_grows_when_it_is_full(bench, smooth_crop, after):
    rig, asked = bench(scene=smooth_crop), {"rows": 12, "cols": 16, "exposures_ms": [50], "mode": "step"}
    with pytest.raises(Stopped):
        rig.scan(**asked, control=after(40))
    room = len(raw_of(rig.folder / "scan").slot_counts)
    for _ in range(room // 6):
        with pytest.raises(Stopped):
            rig.scan(**asked, control=after(85))
    folder = rig.scan(**asked)
    assert len(raw_of(folder).slot_counts) > room
    assert_right(rig, folder)
