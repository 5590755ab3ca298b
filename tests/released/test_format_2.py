"""A scan of format version 2, which has no tie lines, opens whole."""

import zipfile
from pathlib import Path

import numpy as np

from hscube.formats import read_cube
from scanner.processing.judging import judge
from testkit.rig import compute_reflectance


def test_a_compact_scan_opens_and_gives_the_same_values_again(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format-2-scan.zip")).extractall(tmp_path)
    folder = tmp_path / "done"
    stored, again = read_cube(folder / "reflectance.h5"), compute_reflectance(folder)
    assert (stored.attrs["format_version"], read_cube(folder).is_restored) == (2, True)
    assert np.nanmax(np.abs(again.values - stored.values) / stored.noise) < 0.25
    assert judge(again).label == "unchecked no_dark no_flat_field"
