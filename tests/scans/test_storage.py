"""Format 2: small, exact, open to plain readers, and honest about damage."""

import json
import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hscube.cube import Flag
from hscube.errors import HsscanError, InputError
from hscube.formats import read_cube
from hscube.formats.compression import round_sigma, round_to_noise
from hscube.metrics import nsad
from scanner.cli.main import run
from scanner.geometry import Risley
from scanner.models import Labels, Stopped
from scanner.processing.frames import calibrate_frames
from scanner.processing.judging import judge
from scanner.processing.radiometry import Radiometry
from scanner.store import Corrections, RawScan, RawWriter, ScanFolder, compact, create_raw_file
from scanner.store.layout import OtherSpectrometer
from testkit.evidence import measured
from testkit.rig import BenchRig, compute_reflectance, compute_restored, raw_of

ASKED = {
    "sweep": {"rows": 16, "cols": 30, "exposures_ms": [10]},
    "step": {"rows": 10, "cols": 16, "exposures_ms": [10, 50]},
}
BLANKED_BYTES = 2**19


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Each mode's scan as the rig leaves it, and compacted."""
    rig, folders = BenchRig(tmp_path_factory.mktemp("rig")), {}
    for mode, asked in ASKED.items():
        folders[mode, "live"] = rig.scan(mode, **asked)
        folders[mode, "compact"] = shutil.copytree(folders[mode, "live"], rig.folder / f"{mode}-compact")
        compact(folders[mode, "compact"] / "raw.h5")
    return folders


@pytest.fixture(scope="module")
def undamaged(originals):
    return {mode: compute_reflectance(originals[mode, "live"]) for mode in ASKED}


def documented_content(folder):
    """Return what a program finds under the documented names, with h5py alone."""
    with h5py.File(folder / "raw.h5") as file:
        records, slots = file["frames/record"][()], file["frames/counts"][()]
        records = records[records["kind"] > 0]
        journal = file["scan/journal"][()].tobytes().rstrip(b"\0")
        whole = [file[name][()] for name in ("counts", "done", "scan/header", "corrections/dark")]
        frames = slots[records["slot"][records["kind"] > 1]]
        return [*whole, journal, file.attrs["duration_s"], records["time_s"], records["angles_deg"], frames]


@pytest.mark.parametrize("mode", ASKED)
def test_a_compact_file_holds_the_same_under_the_same_names(originals, undamaged, mode):
    live, small = originals[mode, "live"], originals[mode, "compact"]
    assert (small / "raw.h5").stat().st_size < (0.3 if mode == "sweep" else 0.5) * (
        live / "raw.h5"
    ).stat().st_size
    for before, after in zip(documented_content(live), documented_content(small), strict=True):
        np.testing.assert_array_equal(after, before)
    with xarray.open_dataset(small / "raw.h5", engine="h5netcdf") as raw:
        assert raw.counts.dims == ("exposure", "row", "col", "wavelength")
        assert raw.counts.min() > 0
    np.testing.assert_array_equal(compute_reflectance(small).values, undamaged[mode].values)


def test_a_compaction_that_is_cut_short_at_any_sync_loses_nothing(originals, tmp_path, monkeypatch):
    folder, images, sync = shutil.copytree(originals["sweep", "live"], tmp_path / "scan"), [], os.fsync

    def photograph(descriptor):
        images.append(shutil.copytree(folder, tmp_path / f"cut-{len(images)}"))
        sync(descriptor)

    before = measured(folder)
    monkeypatch.setattr(os, "fsync", photograph)
    compact(folder / "raw.h5")
    assert sorted(len(list(image.glob(".partial-*"))) for image in images) == [0, 1]
    assert [before.lost_or_changed(image) for image in images] == [0, 0]


@pytest.mark.parametrize("mode", ASKED)
def test_a_compacted_scan_can_be_resumed(bench, after, mode):
    rig, asked = bench(), ASKED[mode] | {"rows": 6, "cols": 16}
    with pytest.raises(Stopped):
        rig.scan(**asked, control=after(90))
    before = measured(rig.folder / "scan")
    assert 0 < before.done.mean() < 1
    compact(rig.folder / "scan/raw.h5")
    assert judge(compute_reflectance(rig.scan(**asked))).good
    assert before.lost_or_changed(rig.folder / "scan") == 0


def assert_right_or_flagged(cube, true):
    sigmas = np.abs((cube.values - true.values) / cube.noise)[cube.flags == 0]
    assert sigmas.max() < 6  # the largest of a million normal draws is about 5
    assert np.sqrt(np.mean(sigmas**2)) < 1


def blank(path, start, length=BLANKED_BYTES):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(min(length, path.stat().st_size - start)))


@pytest.mark.parametrize(
    ("mode", "layout"), [(mode, layout) for mode in ASKED for layout in ("live", "compact")]
)
def test_half_a_megabyte_of_zeros_anywhere_gives_no_wrong_value(originals, undamaged, tmp_path, mode, layout):
    source, outcomes = originals[mode, layout] / "raw.h5", set()
    for start in range(0, source.stat().st_size, source.stat().st_size // 9 + 1):
        blank(Path(shutil.copy(source, tmp_path)), start)
        try:
            cube = compute_reflectance(tmp_path)
        except HsscanError as refusal:
            assert "cannot be read as a scan" in str(refusal) or "no usable white" in str(refusal)
            continue
        if (cube.flags == 0).any():
            assert_right_or_flagged(cube, undamaged[mode])
        verdict = judge(cube)
        assert not verdict.good or (cube.flags == undamaged[mode].flags).all()
        outcomes |= set(verdict.label.split())
    assert "damaged_frames" in outcomes


def test_damaged_frames_are_named_and_the_rest_is_kept(originals, tmp_path, capsys):
    folder = shutil.copytree(originals["sweep", "compact"], tmp_path / "scan")
    blank(folder / "raw.h5", (folder / "raw.h5").stat().st_size // 2)
    assert run(["process", str(folder)]) == 0
    cube = read_cube(folder)
    lost = (cube.flags & Flag.DAMAGED).any(axis=2)
    rows, printed = np.flatnonzero(lost.any(axis=1)), capsys.readouterr().out
    assert f"spoils {lost.sum()} pixels in rows {rows[0]} to {rows[-1]}" in printed
    assert f"{cube.attrs['damaged_frames']} of {cube.attrs['raw_frames']} frames were left out" in printed
    blanked = np.isnan(cube.values).all(axis=2)
    assert lost[blanked].all()
    assert 0.1 < blanked.mean() < lost.mean() < 0.6


def test_a_copy_that_outran_the_last_frames_leaves_them_out(originals, undamaged, tmp_path):
    """A slow copy of an ending scan holds records that were written after their spectra had been passed."""
    folder = shutil.copytree(originals["sweep", "live"], tmp_path / "scan")
    with h5py.File(folder / "raw.h5", "r+") as file:
        file["frames/counts"][raw_of(originals["sweep", "live"]).records["slot"][-40] :] = 0
    cube = compute_reflectance(folder)
    assert cube.attrs["damaged_frames"] == 40
    assert "damaged_frames" in judge(cube).label
    assert (cube.flags != 0).all(), "the only white left was taken before the first pixel"
    assert nsad(cube.values[:12], undamaged["sweep"].values[:12]) < 0.02


def test_a_lost_journal_leaves_every_value_in_doubt(originals, tmp_path):
    folder = shutil.copytree(originals["step", "live"], tmp_path / "scan")
    blank(folder / "raw.h5", raw_of(folder).offsets["scan/journal"], 4096)
    assert (compute_reflectance(folder).flags & Flag.DAMAGED).all()


def test_a_resume_measures_damaged_pixels_again(bench, after):
    rig, asked = bench(), {"rows": 6, "cols": 8, "exposures_ms": [50], "mode": "step"}
    with pytest.raises(Stopped):
        rig.scan(**asked, control=after(90))
    with h5py.File(rig.folder / "scan/raw.h5", "r+") as file:
        file["counts"][0, 0, :3, 1000] += 1
    (finding,) = judge(compute_reflectance(rig.scan(**asked))).findings
    assert re.fullmatch(r".*: 3 of \d+ frames were left out, which spoils no pixel.", finding.problem)


def test_each_swept_frame_knows_the_path_of_its_exposure(originals):
    raw = raw_of(originals["sweep", "compact"])
    frames = calibrate_frames(Radiometry(raw, np.empty(0)), raw.scene[raw.scene["row"] == 2])
    start, middle, end = np.moveaxis(Risley(raw.header.pointing).direction(frames.path_deg), 1, 0)
    assert np.abs(end - start)[:, 0].sum() == pytest.approx(30 * 0.2, rel=0.05)  # the row's length
    assert np.median(np.abs(start[1:] - end[:-1])) < 0.01
    assert raw.header.grid.col_at(middle[:, 0]) == pytest.approx(frames.cols, abs=1e-3)


def test_a_second_spectrometer_keeps_its_own_frames_through_growth_and_compaction(originals, tmp_path):
    first, path = raw_of(originals["step", "live"]), tmp_path / "raw.h5"
    sky = OtherSpectrometer(
        **dict(first.header.spectrometer) | {"wavelengths_nm": list(range(900, 1412)), "role": "sky"}
    )
    header = first.header.model_copy(update={"other_spectrometers": [sky]})
    create_raw_file(path, header, [first.corrections, Corrections(dark=np.ones((2, 512)))], [4, 4])
    counts = np.random.default_rng(0).integers(1000, 60_000, (len(first.whites), 512), np.uint16)
    writer = RawWriter(path)
    for index in range(len(first.whites)):
        writer.add_frames(first.whites[[index]], first.counts(first.whites[[index]]))
        writer.add_frames(first.whites[[index]], counts[[index]], spectrometer=1)
    writer.close(1.0)
    compact(path)
    one, two = RawScan(path), RawScan(path, spectrometer=1)
    assert not one.can_append
    np.testing.assert_array_equal(one.counts(one.whites), first.counts(first.whites))
    np.testing.assert_array_equal(two.counts(two.whites), counts)
    assert (two.spectrometer_info.role, two.corrections.dark.shape) == ("sky", (2, 512))


def test_keys_from_a_later_release_are_passed_over_and_a_later_format_is_refused(originals, tmp_path):
    folder = shutil.copytree(originals["step", "live"], tmp_path / "scan")
    with h5py.File(folder / "raw.h5", "r+") as file:
        header = json.loads(file.pop("scan/header")[()])
        for part in (header, *(header[name] for name in ("request", "grid", "spectrometer", "pointing"))):
            part["later"] = 1
        header["request"]["rows"] = 100_000  # past today's limit, which a stored scan need not meet
        file["scan/header"] = json.dumps(header)
    (folder / "labels.json").write_text('{"plot": "A1", "trial": "N rates"}')
    assert judge(compute_reflectance(folder)).good
    assert ScanFolder(folder).relabel(Labels(site="Gilat")).plot == "A1"
    assert json.loads((folder / "labels.json").read_text())["trial"] == "N rates"

    with h5py.File(folder / "raw.h5", "r+") as file:
        file.attrs["format_version"] = 4
    with pytest.raises(InputError, match="newer hsscan"):
        raw_of(folder)


def test_stored_cubes_differ_from_the_computed_ones_by_under_a_hundredth_of_their_variance(
    originals, undamaged, tmp_path
):
    folder = shutil.copytree(originals["sweep", "live"], tmp_path / "scan")
    assert run(["process", str(folder)]) == 0
    exact = {"reflectance.h5": undamaged["sweep"], "restored.h5": compute_restored(folder)}
    for name, cube in exact.items():
        stored = read_cube(folder / name)
        assert np.nanmean(((stored.values - cube.values) / cube.noise) ** 2) < 0.01
        np.testing.assert_allclose(stored.noise, cube.noise, rtol=0.032)
        np.testing.assert_array_equal(stored.flags, cube.flags)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    *[arrays(np.float32, (2, 5), elements=st.floats(low, width=32) | st.just(np.nan)) for low in (None, 0)]
)
def test_rounding_moves_no_value_by_over_a_sixth_of_its_sigma(values, sigma):
    rounded, known = round_to_noise(values, sigma), np.isfinite(values) & np.isfinite(sigma)
    assert (np.abs(rounded[known].astype(float) - values[known]) <= sigma[known].astype(float) / 5.999).all()
    np.testing.assert_array_equal(rounded[~known], values[~known])
    np.testing.assert_array_equal(np.isnan(round_sigma(sigma)), np.isnan(sigma))


def test_one_flipped_bit_in_a_compact_white_or_record_costs_one_frame(originals, tmp_path):
    source = originals["step", "compact"] / "raw.h5"
    with h5py.File(source) as file:
        places = file["frames/counts"].id.get_chunk_info(1).byte_offset, file["frames/record"].id.get_offset()
    for place in places:
        content = bytearray(source.read_bytes())
        content[place + 40] ^= 1
        (tmp_path / "raw.h5").write_bytes(content)
        assert compute_reflectance(tmp_path).attrs["damaged_frames"] == 1


@pytest.mark.parametrize("layout", ["live", "compact"])
def test_blanked_records_at_the_tables_end_count_as_damage(originals, tmp_path, layout):
    folder = shutil.copytree(originals["sweep", layout], tmp_path / "scan")
    raw = raw_of(folder)
    blank(folder / "raw.h5", raw.offsets["frames/record"] + 128 * (raw.frame_count - 32), 128 * 32)
    assert compute_reflectance(folder).attrs["damaged_frames"] == 32


def test_zeros_just_past_the_cells_of_an_unfinished_file_spare_its_structure(originals, tmp_path):
    folder = shutil.copytree(originals["sweep", "live"], tmp_path / "scan")
    raw = raw_of(folder)
    cells_end = raw.offsets["counts"] + raw.cell_counts.nbytes
    blank(folder / "raw.h5", cells_end - 4096, raw.offsets["frames/record"] - cells_end + 4096)
    assert judge(compute_reflectance(folder)).good
