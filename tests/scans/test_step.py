import numpy as np
import pytest
import xarray
from seabreeze.pyseabreeze.features.spectrometer import SeaBreezeSpectrometerFeatureOOI

from hscube.cube import Cube, Flag
from hscube.errors import InputError
from hscube.metrics import nsad
from scanner.geometry import plan_scan
from scanner.models import Config, ScanRequest, SpectrometerConfig
from testkit.rig import BenchRig, compute_reflectance, raw_of
from testkit.scenes import within

SQUARES = 0.1 + 0.7 * (np.indices((6, 8)).sum(axis=0) % 2)
# Each square fills its pixel, so that neighbours still differ by 0.4 through the beam.
CHEQUERBOARD = Cube(np.kron(SQUARES[..., None], np.ones((4, 4, 2))), np.array([400.0, 1000.0]))


def squares_in(rig, folder):
    return rig.truth(folder, [550])[..., 0]


def worst_square(rig, **asked):
    """Return the worst error near 550 nm of any exposure and pixel, less four sigmas, over the contrast."""
    folder, errors = rig.scan(rows=6, cols=8, **asked), []
    truth = squares_in(rig, folder)
    for exposure_ms in (10, 50, 200):
        cube = within(compute_reflectance(folder, exposure_ms), 545, 555)
        sigma = cube.noise.mean(axis=2) / np.sqrt(len(cube.bands_nm))
        errors.append(np.abs(cube.values.mean(axis=2) - truth) - 4 * sigma)
    return np.max(errors) / np.abs(np.diff(truth)).min()


@pytest.mark.parametrize("model", ["free-running", "buffered", "two-then-idle", "on-demand"])
def test_every_exposure_of_a_chequerboard_is_right(bench, model):
    assert worst_square(bench(scene=CHEQUERBOARD, frame_model=model)) < 0.03


def test_a_chequerboard_shows_stale_frames(bench):
    rig = bench(scene=CHEQUERBOARD)
    rig.capture("panel")  # without discards, not even the panel's edges would be found
    careless = Config(spectrometer=SpectrometerConfig(stale_frames=0))
    assert not worst_square(BenchRig(rig.folder, careless, scene=CHEQUERBOARD), white="target") < 0.03


def test_a_scan_matches_its_scene_its_noise_and_its_estimate(bench, smooth_crop):
    rig = bench(scene=smooth_crop, dark_drift_counts_per_s=0.1)
    folder = rig.scan(rows=12, cols=16)
    cube = within(compute_reflectance(folder), 450, 850)
    truth = rig.truth(folder, cube.bands_nm)
    assert nsad(cube.values, truth) < 0.02
    assert not cube.flags.any()
    short = within(compute_reflectance(folder, 10), 450, 850)
    assert np.std((short.values - truth) / short.noise) == pytest.approx(1, abs=0.05)
    expected_s = plan_scan(ScanRequest(rows=12, cols=16), rig.config, True).expected_s
    with xarray.open_dataset(folder / "raw.h5", engine="h5netcdf") as raw:
        assert raw.counts.dims == ("exposure", "row", "col", "wavelength")
        assert raw.done.all()
        assert raw.attrs["duration_s"] == pytest.approx(expected_s, rel=0.1)
    scene, white = (
        within(compute_reflectance(folder, quantity=each), 450, 850) for each in ("scene", "white")
    )
    assert nsad(scene.values / white.values, cube.values) < 0.005


def test_saturated_samples_are_left_out_or_flagged(bench):
    rig = bench(scene=CHEQUERBOARD, light=3)
    folder = rig.scan(rows=6, cols=8)
    merged, longest = (within(compute_reflectance(folder, each), 548, 552) for each in (None, 200))
    assert merged.values.mean(axis=2) == pytest.approx(squares_in(rig, folder), abs=0.02)
    assert np.isnan(longest.values[SQUARES > 0.5]).all()
    assert (longest.flags[SQUARES > 0.5] & Flag.SATURATED).all()


def test_points_and_zooms_see_the_same_scene(bench, smooth_crop):
    rig = bench(scene=smooth_crop)
    rig.scan("framing", rows=12, cols=16, exposures_ms=[10])
    zoom = {"rows": 5, "cols": 9, "pitch_deg": 0.05, "centre_deg": (0.7, -0.4)}
    for name, asked in (("zoom", zoom), ("points", {"points_deg": [(0.5, 0.5), (-1, 0.2), (0, 0)]})):
        folder = rig.scan(name, exposures_ms=[200], **asked)
        cube = within(compute_reflectance(folder), 530, 570)
        assert nsad(cube.values.mean(axis=2), rig.truth(folder, cube.bands_nm).mean(axis=2)) < 0.02


@pytest.mark.parametrize("light", [0.3, 2.5])
def test_auto_exposure_puts_the_white_at_80_percent(bench, light):
    raw = raw_of(bench(light=light).scan(rows=2, cols=3, exposures_ms="auto"))
    white = raw.counts(raw.whites).mean(axis=0)
    dark = np.median(white[5:16])
    peak = dark + (white.max() - dark) * raw.header.exposures_ms[0] / raw.whites["exposure_ms"][0]
    assert peak / 65535 == pytest.approx(0.8, abs=0.04)


def test_a_2048_pixel_spectrometer_scans(bench, smooth_crop):
    rig = bench(scene=smooth_crop, spectrometers=("FLAME-S",))
    folder = rig.scan(rows=12, cols=16, exposures_ms=[150])
    cube = within(compute_reflectance(folder), 450, 850)
    assert raw_of(folder).cell_counts.shape[3] == 2048
    assert nsad(cube.values, rig.truth(folder, cube.bands_nm)) < 0.025


def test_a_model_that_counts_whole_milliseconds_is_given_no_fractions(bench, monkeypatch):
    build = SeaBreezeSpectrometerFeatureOOI.__init__

    def in_milliseconds(feature, *arguments, **settings):
        build(feature, *arguments, **settings | {"integration_time_base": 1000})
        send = feature.protocol.send
        feature.protocol.send = lambda code, value=(): send(code, value * 1000 if code == 0x02 else value)

    monkeypatch.setattr(SeaBreezeSpectrometerFeatureOOI, "__init__", in_milliseconds)
    rig = bench(scene=CHEQUERBOARD, light=15)
    folder = rig.scan(rows=6, cols=8, exposures_ms=[8], mode="step")
    cube = within(compute_reflectance(folder), 548, 552)
    assert cube.values.mean(axis=2) == pytest.approx(squares_in(rig, folder), abs=0.02)
    with pytest.raises(InputError, match="whole milliseconds"):
        rig.scan("refused", exposures_ms=[10.5])


def test_a_value_resampled_beside_a_glint_is_right_or_flagged(bench):
    picture = np.full((3, 41), 0.05)
    picture[:, 2::4] = 1.25
    rig = bench(scene=Cube(np.dstack([picture, picture]), np.array([400.0, 1000.0])))
    short, long = (
        within(compute_reflectance(rig.scan(name, rows=3, cols=41, exposures_ms=[ms], mode="step")), 500, 620)
        for name, ms in (("short", 100), ("long", 500))
    )
    assert (long.flags & Flag.SATURATED).any()
    # At most a twentieth of the glint may be missing from a value that has no flag.
    assert np.abs(long.values - short.values)[long.flags == 0].max() < 0.05 * 1.25 + 0.02
