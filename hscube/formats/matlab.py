"""MATLAB files, with the variables of an .npz cube. Version 5 is written; 7.3 is read too."""

from pathlib import Path

import h5py
import numpy as np
from scipy import io

from hscube.atomic import replacing
from hscube.cube import Cube
from hscube.formats.hdf5 import dataset_shapes
from hscube.formats.npz import from_named_arrays, named_arrays
from hscube.formats.stored_numbers import Stored, find_cube


def write(path: Path, cube: Cube) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        io.savemat(file, named_arrays(cube))


def read(path: Path) -> Stored:
    if h5py.is_hdf5(path):
        return _read_version_7_3(path)
    shapes = {name: shape for name, shape, _ in io.whosmat(path)}
    find_cube(shapes)  # refuses a file that is too large before it is loaded
    return from_named_arrays(io.loadmat(path), shapes)


def _read_version_7_3(path: Path) -> Stored:
    # MATLAB stores columns first, so HDF5 shows every array with its axes reversed.
    with h5py.File(path, "r", locking=False) as file:
        shapes = {name: shape[::-1] for name, shape in dataset_shapes(file).items() if name != "attrs"}
        find_cube(shapes)
        return from_named_arrays({name: np.transpose(file[name][()]) for name in shapes}, shapes)
