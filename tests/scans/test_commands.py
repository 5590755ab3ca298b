import json

import numpy as np
import pytest
import xarray
from PIL import Image

from hscube.formats import read_cube
from scanner.cli.main import run


def test_the_demo_restores_draws_and_overwrites_nothing(tmp_path, capsys):
    arguments = ["demo", "--rows", "12", "--cols", "16", "--out", str(tmp_path)]
    assert run(arguments) == 0
    assert "PSNR" in capsys.readouterr().out
    scores = json.loads((tmp_path / "comparison.json").read_text())
    assert scores["default"]["psnr_db"] > scores["raw"]["psnr_db"] + 10
    assert Image.open(tmp_path / "demo.png").size == (1300, 800)
    for name in ("reflectance.h5", "restored.h5"):
        with xarray.open_dataset(tmp_path / name, engine="h5netcdf") as cube:
            assert cube.reflectance.dims == cube.noise.dims == cube.flags.dims == ("row", "col", "wavelength")
    assert run(arguments) == 2


def test_processing_again_leaves_raw_alone_and_replaces_only_when_told(bench, tmp_path, capsys):
    rig = bench()
    folder = rig.scan("scans/a", rows=4, cols=5, exposures_ms=[50])
    rig.controls.change(light=0.5)
    dimmer = rig.scan("scans/b", rows=4, cols=5, exposures_ms=[50])
    raw = (folder / "raw.h5").read_bytes()

    def level(*options):
        assert run(["process", str(folder), *options]) == 0
        return np.nanmedian(read_cube(folder / "reflectance.h5").values)

    first = level()
    assert run(["process", str(folder)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    (panel := tmp_path / "panel.csv").write_text("nm,reflectance\n300,0.5\n700,0.5\n1100,0.5\n")
    assert level("--overwrite", "--panel", str(panel)) == pytest.approx(first / 2, rel=0.01)
    assert level("--overwrite", "--white", str(dimmer), "--method", "hs-dncnn") == pytest.approx(
        first, rel=0.02
    )
    assert read_cube(folder / "restored.h5").attrs["method"] == "hs-dncnn"
    for bad in (["--method", "magic"], ["--white", str(panel)], ["--day", "1999-01-01"]):
        assert run(["process", str(folder), "--overwrite", *bad]) == 2
    assert run(["process", str(rig.folder / "scans")]) == 1  # one has results, and the other gets them
    assert (dimmer / "restored.h5").exists()
    assert (folder / "raw.h5").read_bytes() == raw
