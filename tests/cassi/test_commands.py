import json

import numpy as np
import pytest
from PIL import Image
from scipy import io

import cassi
from cassi.camera import Camera, sensor_response
from cassi.cubes import read_scene
from cassi.paper import algorithms
from hscube.cube import Cube, Flag
from hscube.formats import read_cube, write_cube
from scanner.cli.main import run

NM = np.arange(400.0, 701.0, 10.0)
SMALL = ["--bands", "450:650:50", "--atoms", 40, "--blocks", 120]
QUICK = ["--population", 6, "--generations", 3, "--rounds", 1, "--repeats", 1]


@pytest.fixture
def hsscan(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        actual = run(["cassi", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert actual == status, err
        return err if status else out

    return call


@pytest.fixture
def short_descent(monkeypatch):
    """Shorten Algorithm 1, for tests that do not judge how far it lowers the coherence."""
    monkeypatch.setattr(algorithms, "GRADIENT_STEPS", 3)


def test_simulate_takes_a_scan_and_leaves_out_its_flagged_pixels(hsscan, make_scene, tmp_path):
    nm = np.arange(400.0, 760.0, 2.0)
    values, flags = 0.5 * make_scene(32, 16, len(nm)), np.zeros((32, 16, len(nm)), np.uint8)
    values[3, 4], flags[3, 4] = np.nan, Flag.SATURATED
    write_cube(tmp_path / "scan/reflectance.h5", Cube(values, nm, flags=flags))
    assert "1 of 512 pixels" in hsscan("simulate", "scan", "--out", "out", "--noise", 0.01)
    scores = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (
        scores["design"]["psnr_db"]
        > scores["linear estimator"]["psnr_db"]
        > scores["no mask (control)"]["psnr_db"]
    )
    cube = read_cube("out/reconstruction.h5")
    assert np.isnan(cube.values[3, 4]).all() and cube.flags[3, 4].all()
    assert np.nanmean(np.abs(cube.values[..., 15] - values[..., 75])) < 0.005
    assert Image.open("out/picture.png").width > 1000
    noise = np.load("out/snapshots.npz")["noise_std"]
    hsscan("reconstruct", "out/snapshots.npz", "--design", "best-3", "--noise", noise, "--out", "again.npz")
    assert np.nanmax(np.abs(read_cube("again.npz").values - cube.values)) < 0.003
    assert "--overwrite" in hsscan("simulate", "scan", "--out", "out", status=2)


def test_a_mat_cube_needs_wavelengths_that_cover_the_design(hsscan, make_scene):
    values = make_scene(16, 16, 33)
    io.savemat("scene.mat", {"reflectances": values})
    assert "--wavelengths" in hsscan("simulate", "scene.mat", "--out", "out", status=2)
    assert "does not cover" in hsscan(
        "simulate", "scene.mat", "--out", "out", "--wavelengths", "450:770:10", status=2
    )
    scene = read_scene("scene.mat", NM, np.arange(400.0, 721.0, 10.0))
    np.testing.assert_allclose(scene.values * scene.peak, values[..., :31], atol=1e-6)


@pytest.mark.parametrize(
    "choices",
    [
        ["--method", "random", *SMALL, "--sparsity", "tuned", "--layout", "period-40", "--step", 2],
        ["--method", "random", *SMALL, "--sparsity", 12, "--system", "single"],
        ["--method", "paper", *SMALL, *QUICK, "--sparsity", 12, "--system", "single", "--layout", "period-8"],
        ["--method", "best", "--bands", "450:650:50", "--steps", 4],
    ],
)
def test_every_method_makes_a_design_that_beats_no_mask(hsscan, train_folder, tmp_path, choices):
    hsscan(
        "design", "--train", train_folder, "--shots", 2, "--response", "mono", "--out", "design.npz", *choices
    )
    assert [path.name for path in tmp_path.iterdir()] == ["design.npz"]
    design = cassi.load("design.npz")
    scene = read_scene(train_folder / "0.npz", design.camera.wavelengths_nm).values[:21, :43]
    errors = [
        np.square(each.reconstruct(each.capture(scene))[:21, :43] - scene).mean()
        for each in (design, design.control())
    ]
    assert errors[0] < errors[1]


@pytest.mark.usefixtures("short_descent")
def test_an_interrupted_design_resumes_to_the_same_result(hsscan, train_folder, monkeypatch):
    command = ["design", "--train", train_folder, "--method", "paper", *SMALL, *QUICK, "--out"]
    hsscan(*command, "whole.npz")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(algorithms, "descend", interrupt)
        hsscan(*command, "resumed.npz", status=1)
    monkeypatch.setattr("cassi.paper.genetic.QuickCoherence", interrupt)  # that stage must not run again
    hsscan(*command, "resumed.npz")
    whole, resumed = cassi.load("whole.npz"), cassi.load("resumed.npz")
    assert np.array_equal(whole.dictionary, resumed.dictionary)
    assert np.array_equal(whole.aperture.tile, resumed.aperture.tile)
    assert "No physical mask" in hsscan("mask", "whole.npz", "--pitch-um", 10, "--out", "masks", status=2)


@pytest.mark.usefixtures("short_descent")
def test_tables_stand_beside_the_published_figures(hsscan, train_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("cassi.paper.tables.CURVE_SHOTS", (1, 3))  # the cost grows as the cube of the shots
    hsscan("tables", train_folder, "--out", "tables", "--literal", "--optimise", 3, *SMALL, *QUICK)
    text = (tmp_path / "tables/tables.md").read_text(encoding="utf-8")
    for expected in (
        "Table 4",
        "0.9537 / 0.6709",
        "40.82",
        "SD-mono, OD",
        "plain K-SVD",
        "no mask",
        "linear",
        "†",
    ):
        assert expected in text
    assert "nan" not in text
    assert Image.open("tables/shots.png").width > 500


def test_exported_masks_give_the_designs_code(hsscan):
    assert "70 x 30 cells of 13.7 um" in hsscan(
        "mask", "best-1", "--rows", 30, "--cols", 40, "--pitch-um", 13.7, "--out", "."
    )
    image, design = Image.open("mask-1-pitch-13.7um.png"), cassi.load("best-1")
    assert 25_400 / image.info["dpi"][0] == pytest.approx(13.7, rel=1e-3)
    assert np.array_equal(design.camera.code(np.asarray(image), 40), design.code(30, 40)[0])


@pytest.mark.parametrize("leftward", [False, True])
def test_a_noisy_snapshot_through_a_grey_mask_is_reconstructed(hsscan, make_scene, leftward):
    rng, nm = np.random.default_rng(0), np.arange(450.0, 651.0, 20.0)
    camera, scene = (
        Camera("single", nm, sensor_response("mono", nm), step=2),
        make_scene(64, 64, len(nm), seed=1),
    )
    mask = 0.1 + 0.9 * rng.integers(2, size=(64, 64))
    measured = camera.forward(camera.code(mask[None], 64), scene)[0, ..., 0] + rng.normal(0, 0.01, (64, 84))
    columns = slice(None, None, -1 if leftward else 1)
    io.savemat("snapshot.mat", {"meas": measured[:, columns]})
    Image.fromarray(np.uint8(250 * mask[:, columns])).convert("RGB").save("mask.png")
    command = [
        "reconstruct",
        "snapshot.mat",
        "--mask",
        "mask.png",
        "--out",
        "cube.h5",
        *["--leftward"] * leftward,
    ]
    assert "wider by" in hsscan(*command, "--wavelengths", "450:650:25", status=2)
    hsscan(*command, "--wavelengths", "450:650:20")
    assert np.square(read_cube("cube.h5").values[:, columns] - scene).mean() < 0.25 * scene.var()
    assert Image.open("cube.png").size == (64, 64)


def test_bad_input_gets_a_message(hsscan, train_folder, make_scene, tmp_path):
    write_cube(tmp_path / "few/small.npz", Cube(make_scene(16, 16), NM))
    np.save("mask.npy", np.ones((9, 8)))
    np.save("frame.npy", np.ones((8, 10)))
    np.savez("pickled.npz", header=np.array([{}], object))
    design = ["design", "--out", "design.npz", "--train"]
    for message, arguments in {
        "Too little training data": [*design, "few"],
        "lower --atoms": [*design, train_folder, "--method", "paper"],
        "does not apply": [*design, train_folder, "--sparsity", 5],
        "dual dispersers": [*design, train_folder, "--system", "single"],
        "with 5 bands": [*design, train_folder, "--start", "best-3", "--bands", "450:650:50"],
        "values a block": [*design, train_folder, "--method", "random", "--system", "single", "--step", 8],
        "finite": [*design, train_folder, "--noise", "nan"],
        "neither a design file": ["simulate", "few/small.npz", "--out", "out", "--design", "best-2"],
        "no header": ["simulate", "few/small.npz", "--out", "out", "--design", "few/small.npz"],
        "damaged": ["simulate", "few/small.npz", "--out", "out", "--design", "pickled.npz"],
        "does not fit": [
            "reconstruct",
            "frame.npy",
            "--mask",
            "mask.npy",
            "--wavelengths",
            "500,550,600",
            "--out",
            "c.h5",
        ],
    }.items():
        assert message in hsscan(*arguments, status=2)
    assert not list(tmp_path.glob("design*"))
