import numpy as np
import pytest
import torch
from PIL import Image

import restore
from hscube.crop import crop_scene
from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from restore.denoiser import NETWORKS
from restore.solver.network import SceneNet
from restore.training import fine_tuning
from restore.training.component_examples import component_score, simulated_components
from restore.training.group_examples import group_score, simulated_groups
from restore.training.simulated_data import SceneSource
from restore.weights import checksum, load_weights
from scanner.cli.main import run
from scanner.processing import ProcessingChoices, process_scan
from scanner.store import ScanFolder
from testkit.rig import BenchRig
from tests.restore.exposures import NM, crop, exposed, gain_db

BANDS = np.s_[::8]


def hsscan(*arguments):
    return run([str(each) for each in arguments])


@pytest.fixture
def noisy_file(tmp_path):
    write_cube(tmp_path / "noisy.npz", Cube(exposed(crop())[0][..., BANDS], NM[BANDS]))
    return tmp_path / "noisy.npz"


@pytest.fixture
def pairs(tmp_path):
    """Three days of a rig whose short exposures have a fixed ripple, which only its own data can teach."""
    arguments = []
    for day in range(3):
        truth = crop(16, 24, day)
        for name, exposure_ms in (("short", 10), ("long", 200)):
            values = exposed(truth, exposure_ms, seed=day + exposure_ms)[0][..., 600:660]
            values += 0.012 * (name == "short") * (-1) ** np.arange(16)[:, None, None]
            write_cube(tmp_path / f"day{day}/{name}.npz", Cube(values, NM[600:660]))
        arguments += ["--pair", tmp_path / f"day{day}/short.npz", tmp_path / f"day{day}/long.npz"]
    return arguments


def test_restore_writes_a_cleaner_cube_and_overwrites_nothing(noisy_file, tmp_path, capsys):
    out = tmp_path / "restored.h5"
    assert hsscan("restore", noisy_file, "--out", out) == 0
    assert gain_db(read_cube(out).values, read_cube(noisy_file).values, crop()[..., BANDS]) > 12
    for arguments, message in (
        ((noisy_file, "--out", out), "already exists"),
        ((noisy_file, "--out", noisy_file, "--overwrite"), "never replaced"),
        ((out, "--out", tmp_path / "twice.h5"), "restored already"),
        ((noisy_file, "--out", tmp_path / "a.h5", "--method", "magic"), "hs-dncnn"),
        ((noisy_file, "--out", tmp_path / "a.h5", "--weights", noisy_file), "does not hold weights"),
        ((tmp_path / "absent.h5", "--out", tmp_path / "a.h5"), "does not exist"),
    ):
        assert hsscan("restore", *arguments) == 2
        assert message in capsys.readouterr().err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["noisy.npz", "restored.h5"]


@pytest.mark.parametrize("method", restore.METHODS)
def test_fine_tuning_beats_the_shipped_weights_on_a_held_out_day(pairs, tmp_path, capsys, method):
    out = tmp_path / "mine.safetensors"
    assert hsscan("train", "rig", *pairs, "--out", out, "--method", method, "--steps", 20) == 0
    printed = capsys.readouterr().out
    assert "hold out  day2" in printed
    assert "Yours gain" in printed
    assert restore.check_weights(out) == method


def test_an_interrupted_run_resumes_from_its_checkpoint(pairs, tmp_path, capsys, monkeypatch):
    losses, real_loss = [], fine_tuning.component_loss

    def interrupted_once(*arguments):
        losses.append(real_loss(*arguments))
        if len(losses) == 5:
            raise KeyboardInterrupt
        return losses[-1]

    monkeypatch.setattr(fine_tuning, "component_loss", interrupted_once)
    command = ("train", "rig", *pairs, "--out", tmp_path / "mine.safetensors", "--steps", 6)
    assert hsscan(*command, "--resume") == 2
    assert hsscan(*command) == 1
    assert hsscan(*command) == 2
    assert "--resume" in capsys.readouterr().err
    assert hsscan(*command, "--resume") == 0
    assert len(losses) == 7  # only the interrupted step ran twice
    assert not list(tmp_path.glob("*.checkpoint"))


def test_weights_learnt_from_interleaved_scans_restore_a_scan(tmp_path, capsys):
    bench = BenchRig(tmp_path)
    for site in ("north", "south"):
        bench.scan(site, rows=8, cols=12, exposures_ms=[10, 50, 200], site=site)
    out = tmp_path / "mine.safetensors"
    assert hsscan("train", "rig", tmp_path, "--out", out) == 2
    assert "two days or sites" in capsys.readouterr().err
    assert (
        hsscan("train", "rig", tmp_path, "--out", out, "--group-by", "site", "--short-ms", 50, "--steps", 2)
        == 0
    )
    assert "hold out  south" in capsys.readouterr().out
    process_scan(ScanFolder(tmp_path / "south"), ProcessingChoices(weights=out))
    assert read_cube(tmp_path / "south").attrs["weights_sha256"] == checksum(out)


@pytest.fixture(scope="module")
def clean_cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    for seed, name in enumerate(("train/a", "train/b", "test/c")):
        write_cube(folder / f"{name}.npz", crop_scene(30, 40, seed).cube)
    np.savez(folder / "spectra.npz", reflectance=crop(8, 8).reshape(64, -1))
    return folder


def test_the_papers_experiment_leaves_a_table_and_a_plot(clean_cubes, tmp_path, capsys):
    out = tmp_path / "paper"
    command = ["train", "paper", "--train", clean_cubes / "train", "--out", out, "--range-nm", 598, 607]
    command += ["--loss", "l2+kl", "--weight-decay", 1e-4, "--steps", 2, "--doublings", 2, "--crops", 1]
    assert hsscan(*command, "--test", clean_cubes / "train/a.npz") == 2
    assert "both --train and --test" in capsys.readouterr().err
    assert hsscan(*command, "--test", clean_cubes / "test", "--per-group", "--keep-weights") == 0
    table = (out / "table.md").read_text()
    for text in (
        "per-band affine fit",
        "hs-dae l2+kl",
        "hs-lambda l2+kl",
        "231,640 parameters, 4 steps",
        "not rank",
    ):
        assert text in table
    assert len(list(out.glob("weights/*.safetensors"))) == 3 * 2
    assert (out / "quality-by-wavelength.png").read_bytes().startswith(b"\x89PNG")


@torch.no_grad()
def score_on_unseen_scenes(model, method, cube):
    rng = np.random.default_rng(1)
    source = SceneSource([cube], crop(8, 8).reshape(64, -1), 32)
    scenes = [source.real(rng) for _ in range(8)]
    if method == "hs-dncnn":
        return group_score(model, simulated_groups(scenes, 32, rng))
    return component_score(model, [simulated_components(scene, rng) for scene in scenes])


@pytest.mark.parametrize("method", restore.METHODS)
def test_the_shipped_recipe_improves_on_the_network_it_starts_from(clean_cubes, tmp_path, method):
    out, unseen = tmp_path / "new.safetensors", read_cube(clean_cubes / "test/c.npz")
    command = ["train", "shipped", clean_cubes / "train", "--spectra", clean_cubes / "spectra.npz"]
    assert hsscan(*command, "--out", out, "--hold-out", "b", "--method", method, "--steps", 6) == 0
    noisy = exposed(crop())[0][..., 500:600]
    assert gain_db(restore.denoise(noisy, NM[500:600], method, out), noisy, crop()[..., 500:600]) > 3

    torch.manual_seed(0)  # the recipe's own seed
    model = NETWORKS[method]().eval()
    untrained_db = score_on_unseen_scenes(model, method, unseen)
    load_weights(model, out, method)
    assert score_on_unseen_scenes(model, method, unseen) > untrained_db + 0.02


def test_the_solvers_recipe_moves_its_network_and_refuses_a_photograph_with_no_mask(tmp_path, capsys):
    scene, out = crop(32, 32), tmp_path / "solver.safetensors"
    plants = scene[..., np.searchsorted(NM, 800)] > 3 * scene[..., np.searchsorted(NM, 670)]
    for name in "ab":
        colours = scene[..., np.searchsorted(NM, [620, 550, 460])] ** 0.45
        Image.fromarray(np.uint8(255 * colours)).save(tmp_path / f"{name}.jpg")
        Image.fromarray(plants).save(tmp_path / f"{name}_mask.png")
    (tmp_path / "library").mkdir()
    library = tmp_path / "library/spectra.npz"
    np.savez(library, reflectance=scene[::4, ::4].reshape(64, -1), wavelengths_nm=NM)
    command = [
        "train",
        "solver",
        tmp_path,
        "--spectra",
        library,
        "--hold-out",
        "b",
        "--steps",
        5,
        "--out",
        out,
    ]
    assert hsscan(*command) == 0
    model = SceneNet()
    load_weights(model, out, "solver")
    assert model.log_stiffness.abs().max() > 0  # it starts at 0, and its gradient passes through the solver

    (tmp_path / "a_mask.png").unlink()
    assert hsscan(*command, "--overwrite") == 2
    assert "a_mask.png" in capsys.readouterr().err
