from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassi.aperture import blue_noise, random_aperture
from cassi.blocks import block_matrices, sense, snapshot_blocks, to_blocks
from cassi.camera import Camera, sensor_response
from cassi.design import Design
from cassi.linear import fit_prior
from hscube.errors import InputError

NM = np.array([450.0, 500.0, 550.0, 600.0, 650.0])


@st.composite
def setups(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    shots, rows, cols, colours, step = (draw(st.integers(1, most)) for most in (3, 3, 6, 3, 3))
    bands = draw(st.integers(2, 5))
    camera = Camera(draw(st.sampled_from(["dual", "single"])), NM[:bands], rng.random((colours, bands)), step)
    mask = rng.random((shots, rows, camera.mask_width(cols)))
    return camera, mask.round() if draw(st.booleans()) else mask, rng.standard_normal((rows, cols, bands))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(setups())
def test_forward_is_the_formula_and_adjoint_its_transpose(setup):
    camera, mask, cube = setup
    rows, cols, bands = cube.shape
    expected = np.zeros((len(mask), rows, camera.frame_width(cols), camera.colours))
    for k, r, c, v, band in product(*map(range, (*expected.shape, bands))):
        shift = camera.step * band
        if camera.system == "dual":
            expected[k, r, c, v] += camera.response[v, band] * mask[k, r, c + shift] * cube[r, c, band]
        elif 0 <= c - shift < cols:
            expected[k, r, c, v] += (
                camera.response[v, band] * mask[k, r, c - shift] * cube[r, c - shift, band]
            )
    code = camera.code(mask, cols)
    np.testing.assert_allclose(camera.forward(code, cube), expected, atol=1e-12)
    frame = np.random.default_rng(0).standard_normal(expected.shape)
    assert np.vdot(expected, frame) == pytest.approx(np.vdot(cube, camera.adjoint(code, frame)))


@pytest.mark.parametrize("sensor", ["mono", "rgb"])
@pytest.mark.parametrize(
    ("system", "layout"),
    [("dual", "per-block"), ("dual", "period-8"), ("dual", "period-32"), ("single", "per-block")],
)
def test_block_matrices_measure_what_the_full_frame_does(system, layout, sensor):
    rng = np.random.default_rng(0)
    camera = Camera(system, NM, sensor_response(sensor, NM), step=2)
    aperture, cube = random_aperture(camera, 2, layout, rng), rng.random((16, 48, 5))
    seen = snapshot_blocks(camera, Design(camera, aperture, None).capture(cube))
    phases = block_matrices(camera, aperture)
    for col, blocks in enumerate(to_blocks(cube).swapaxes(0, 1)):
        np.testing.assert_allclose(sense(phases[col % len(phases)], blocks.T).T, seen[:, col], atol=1e-5)


@pytest.mark.parametrize(
    ("system", "sensor", "rows", "bits"),
    [
        ("single", "mono", 912, 192),
        ("single", "rgb", 2736, 192),
        ("dual", "mono", 192, 912),
        ("dual", "rgb", 576, 912),
    ],
)
def test_sizes_are_the_papers(system, sensor, rows, bits):
    nm = np.arange(400.0, 701.0, 10.0)
    camera = Camera(system, nm, sensor_response(sensor, nm))
    aperture = random_aperture(camera, 3, "per-block", np.random.default_rng(0))
    assert aperture.tile.size == bits
    assert len(sense(block_matrices(camera, aperture)[0], np.ones((1984, 1)))) == rows


@pytest.mark.parametrize("system", ["dual", "single"])
@pytest.mark.parametrize("layout", ["per-block", "period-32"])
def test_linear_estimate_explains_the_snapshots_and_beats_no_mask(system, layout, make_scene):
    rng = np.random.default_rng(0)
    camera = Camera(system, NM, sensor_response("mono", NM))
    prior = fit_prior(
        np.concatenate([to_blocks(make_scene(32, 32, 5, seed)).reshape(-1, 8, 8, 5) for seed in range(8)])
    )
    design, cube = (
        Design(camera, random_aperture(camera, 3, layout, rng), prior),
        make_scene(24, 40, 5, seed=9),
    )
    measured = design.capture(cube)
    estimate = design.reconstruct(measured)
    blind = design.control().reconstruct(design.control().capture(cube))
    assert np.abs(design.capture(estimate) - measured).mean() < 0.01 * measured.mean()
    assert np.square(estimate - cube).mean() < 0.25 * np.square(blind - cube).mean()


def test_blue_noise_shots_are_complementary_and_spread_out():
    rng = np.random.default_rng(0)
    tile = blue_noise(random_aperture(Camera("dual", NM, np.ones((1, 5))), 3, "period-32", rng), rng).tile
    assert (tile.sum(axis=0) == 1).all()
    assert tile.mean(axis=(1, 2)) == pytest.approx(1 / 3, abs=0.03)
    assert (tile & np.roll(tile, 1, axis=2)).mean() < 0.6 / 9  # independent cells would give 1 / 9


@pytest.mark.parametrize(
    "text", ["nm,r,g\n400,0.5,2\n700,2,0.5\n", "Sensor\r\n\r\nnm;r;g\r\n700;2;0,5\r\n400;0,5;2\r\n"]
)
def test_response_table_is_interpolated_and_scaled(tmp_path, text):
    (tmp_path / "sensor.csv").write_text(text)
    response = sensor_response(str(tmp_path / "sensor.csv"), np.array([400.0, 550.0, 700.0, 750.0]))
    np.testing.assert_allclose(response, [[0.25, 0.625, 1, 0], [1, 0.625, 0.25, 0]])


def test_response_table_with_a_hole_is_refused(tmp_path):
    (tmp_path / "sensor.csv").write_text("nm,r,g\n400,,2\n500,0.7,1\n600,1.5,1\n700,2,0.5\n")
    with pytest.raises(InputError, match="empty cell"):
        sensor_response(str(tmp_path / "sensor.csv"), NM)


def test_mask_of_the_wrong_width_is_refused():
    with pytest.raises(InputError, match=r"8 columns.*needs 12"):
        Camera("dual", NM, np.ones((1, 5))).code(np.ones((1, 8, 8)), 8)
