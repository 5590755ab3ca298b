from dataclasses import replace

import numpy as np
import pytest
import torch

from hscube.cube import Cube, Flag
from hscube.errors import InputError
from hscube.synthetic import synthetic_scene
from hscube.training.loop import Budget, train
from restore.paper.networks import build, paper_loss
from restore.training.pairs import Pair, cleaned, split
from tests.restore.exposures import NM, crop, exposed


@pytest.mark.parametrize(
    ("network", "loss", "parameters"),
    [
        ("hs-dncnn", "l2", 231_600),
        ("hs-dncnn", "l2+kl", 231_640),
        ("hs-dae", "l1", 78_661_260),
        ("hs-lambda", "l1", 4_603_700),
    ],
)
def test_the_papers_networks_have_their_published_sizes(network, loss, parameters):
    with torch.device("meta"):
        model = build(network, loss)
        assert model(torch.zeros(2, 20, 30, 40)).shape == (2, 20, 30, 40)
    assert sum(each.numel() for each in model.parameters()) == parameters


def test_kl_ignores_an_offset_and_is_half_the_variance_of_a_wrong_shape():
    generator = torch.Generator().manual_seed(0)
    target = 0.3 + 0.1 * torch.rand(2, 20, 6, 6, generator=generator)
    error = 0.1 * torch.randn(target.shape, generator=generator)
    assert paper_loss("l1+kl", target + 0.1, target) == pytest.approx(0.1, abs=1e-5)
    kl = paper_loss("l2+kl", target + error, target) - paper_loss("l2", target + error, target)
    assert float(kl) == pytest.approx(float(error.var(dim=1, correction=0).mean()) / 2, rel=0.05)


def test_training_keeps_the_weights_that_validated_best():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    climbing = torch.optim.SGD(model.parameters(), lr=1)

    def nearness_to_3():
        return -abs(model.weight.item() - 3)

    train(
        model,
        [climbing],
        lambda _: -model.weight.sum(),
        nearness_to_3,
        Budget(10, 12),
        label="",
        schedule=lambda _: 1,
    )
    assert model.weight.item() == pytest.approx(3, abs=1e-3)


def exposed_pair(group="monday"):
    return Pair("plot", group, *(Cube(exposed(crop(), ms, ms)[0], NM) for ms in (10, 200)))


def test_pixels_spoiled_by_wind_or_saturation_are_left_out():
    pair = exposed_pair()
    pair.long.values[5, 6] *= 1.1  # a leaf turned between the two exposures
    flags = np.zeros(crop().shape, np.uint8)
    flags[12, 20, 300:400] = Flag.SATURATED
    left_out = np.isnan(cleaned(replace(pair, long=replace(pair.long, flags=flags))).long.values)
    assert left_out[5, 6].all()
    assert left_out[12, 20].sum() == 100
    assert left_out.any(axis=2).sum() == 2


def test_exposures_of_different_scenes_are_refused():
    other = Cube(exposed(crop(seed=1), 200)[0], NM)
    with pytest.raises(InputError, match="same scene"):
        cleaned(replace(exposed_pair(), long=other))


def test_whole_groups_are_held_out():
    pair = exposed_pair()
    pairs = [replace(pair, group=group) for group in "abbcc"]
    assert [[each.group for each in part] for part in split(pairs)] == [list("abb"), list("cc")]
    assert [each.group for each in split(pairs, ["b"])[1]] == list("bb")
    with pytest.raises(InputError, match="the groups are a, b, c"):
        split(pairs, ["d"])


def test_synthetic_scenes_are_varied_and_within_range():
    spectra = crop(8, 8)[..., ::50].reshape(64, -1)
    first, second = (synthetic_scene(spectra, 20, 30, np.random.default_rng(seed)) for seed in (0, 1))
    assert first.shape == (20, 30, spectra.shape[1])
    assert 0 <= first.min() < first.max() <= 1
    assert np.abs(first - second).mean() > 0.02
