import tracemalloc

import h5py
import numpy as np
import pytest
from scipy import io

from cassi.images import read_image
from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from tests.files.leaves import NM, VALUES, save_envi


def peak_bytes(work):
    work()  # what is imported on first use is not counted
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [
        ((100, 100, 100), {"dtype": "S3000"}, "holds text"),
        ((100, 100, 100), {"dtype": ("f8", (400,))}, "holds records"),
        ((501, 1000, 1000), {"dtype": "f8"}, "of 8 bytes, and the limit"),
        ((2, 2, 2), {"dtype": "f4", "maxshape": (None,) * 3, "chunks": (900,) * 3}, "in chunks of"),
    ],
)
def test_a_small_file_that_declares_gigabytes_costs_nothing(hsscan, tmp_path, shape, options, reason):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", shape, **options)
    assert reason in hsscan("info", tmp_path / "a.h5").err
    assert peak_bytes(lambda: hsscan("info", tmp_path / "a.h5")) < 1e6


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_variables_beside_the_cube_are_not_loaded(tmp_path, suffix):
    arrays = {"cube": VALUES, "wl": NM, "mask": VALUES[..., 0], "spare": np.zeros((1000, 1000))}
    path = tmp_path / f"a{suffix}"
    io.savemat(path, arrays, do_compression=True) if suffix == ".mat" else np.savez(path, **arrays)
    np.testing.assert_array_equal(read_cube(path).values, VALUES)
    assert peak_bytes(lambda: (read_cube(path), read_image(path, "mask"))) < arrays["spare"].nbytes / 2


def test_running_out_of_memory_is_not_called_damage(hsscan, tmp_path, monkeypatch):
    monkeypatch.setattr(np, "fromfile", lambda *_, **__: np.empty(2**60, np.uint8))
    message = hsscan("info", save_envi(tmp_path / "a.hdr")).err
    assert ("not enough memory" in message, "damaged" in message) == (True, False)


def test_packing_to_integers_needs_no_copy_of_the_cube(hsscan, tmp_path):
    values = np.tile(VALUES, (8, 4, 10))
    write_cube(tmp_path / "a.h5", Cube(values, np.arange(400, 1010), values, np.zeros(values.shape, "u2")))
    arguments = "convert", tmp_path / "a.h5", tmp_path / "b.hdr", "--data-type", "int16", "--overwrite"
    assert peak_bytes(lambda: hsscan(*arguments)) < 2 * values.nbytes
    np.testing.assert_allclose(read_cube(tmp_path / "b.hdr").values, values, atol=6e-5)
