import numpy as np
import pytest
import torch

import cassi
from cassi.best import learned_design, network
from cassi.design_files import SHIPPED
from hscube.errors import InputError


@pytest.fixture(scope="module")
def designs():
    return {name: cassi.load(name) for name in SHIPPED}


def psnr(design, scene, noise_std=0.0):
    estimate = design.reconstruct(design.capture(scene, noise_std), noise_std)
    assert estimate.shape == scene.shape
    return -10 * np.log10(np.square(estimate - scene).mean())


def test_shipped_designs_are_small_and_can_be_built(designs):
    assert sum(path.stat().st_size for path in SHIPPED.values()) < 10_000_000
    for name, design in designs.items():
        code = design.code(21, 70)
        assert code.shape == (int(name[-1]), 21, 70, 31)
        assert set(np.unique(code)) == {0, 1}
        assert np.array_equal(code[:, :, 1:, :-1], code[:, :, :-1, 1:])


@pytest.mark.parametrize(("name", "noise_std"), [("best-1", 0), ("best-3", 0), ("best-3", 0.01)])
def test_shipped_designs_beat_the_linear_estimator(designs, make_scene, name, noise_std):
    scene, design = make_scene(44, 68, seed=11), designs[name]
    assert psnr(design, scene, noise_std) > psnr(design.linear(), scene, noise_std) + 1.5


@pytest.mark.parametrize("size", [(8, 8), (9, 33), (30, 40)])
def test_any_size_is_reconstructed(designs, make_scene, size):
    assert psnr(designs["best-3"], make_scene(48, 48, seed=12)[: size[0], : size[1]]) > 38


def test_the_unit_of_the_snapshots_does_not_matter(designs, make_scene):
    design = designs["best-1"]
    measured = design.capture(make_scene(16, 32), 0.004)
    np.testing.assert_allclose(
        design.reconstruct(4096 * measured, 4096 * 0.004) / 4096,
        design.reconstruct(measured, 0.004),
        atol=1e-5,
    )
    assert np.abs(design.reconstruct(0 * measured)).max() < 1e-20


def test_tiles_and_single_precision_cost_nothing(designs, make_scene, monkeypatch):
    design, scene = designs["best-1"], make_scene(64, 128, seed=13)
    whole = psnr(design, scene)
    monkeypatch.setattr(learned_design, "_TILE", (32, 64))
    monkeypatch.setattr(network, "mixed_precision", lambda device: torch.autocast("cpu", enabled=False))
    assert psnr(design, scene) == pytest.approx(whole, abs=0.15)


@pytest.mark.parametrize(
    ("measured", "noise_std", "message"),
    [
        (np.ones((1, 8, 8, 3)), 0, r"shape \(3, row, col, 3\)"),
        (np.ones((3, 4, 8, 3)), 0, "at least 8 x 8"),
        (np.full((3, 8, 8, 3), np.nan), 0, "not finite"),
        (np.ones((3, 8, 8, 3)), -1, "0 or more"),
    ],
)
def test_unusable_snapshots_are_refused(designs, measured, noise_std, message):
    with pytest.raises(InputError, match=message):
        designs["best-3"].reconstruct(measured, noise_std)
