import codecs
from pathlib import Path

import numpy as np
import pytest

from hscube.errors import InputError
from scanner.acquire import run_scan
from scanner.devices import StreamingMotors, open_rig, simulated_options
from scanner.models import Config, ScanRequest, Unattended, load_config
from scanner.store import References, ScanFolder
from testkit.rig import compute_reflectance, raw_of

TEXT = "# Müller's rig, 10° wedges\n[motors]\nport = 'COM3'\n\n[panel]\ncalibration_file = 'panel.csv'\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "panel.csv").write_text("300,0.98\n700,0.99\n1100,0.98\n")
    (tmp_path / "rig.toml").write_bytes(data)
    config = load_config(tmp_path / "rig.toml")
    assert (config.motors.port, config.panel.calibration_file) == ("COM3", tmp_path / "panel.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_config_that_is_not_utf_8_is_refused_and_no_code_page_is_guessed(tmp_path, encoding):
    (tmp_path / "rig.toml").write_text(TEXT, encoding)
    with pytest.raises(InputError, match="not UTF-8 in line 1, and TOML must be"):
        load_config(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[motors]\nprot = 'COM3'", "no setting motors.prot; the nearest is motors.port"),
        ("[Motors]\nport = 'COM3'", "the nearest is motors"),
        ("stale_frames = 2", "the nearest is spectrometer.stale_frames"),
        ("[motors]\nsteps_per_deg = 17,8", "line 2.*decimal point"),
        ('[panel]\ncalibration_file = "C:\\Users\\panel.csv"', "single quotes"),
        ("[panel]\ncalibration_file = 'absent.csv'", "panel.calibration_file: there is no file"),
        ("[spectrometer]\nstale_frames = 3", "0, 1 or 2"),
        ("[processing]\nrange_nm = [900, 400]", "lower end"),
        ("[pointing]\nwedge_deg = nan", "pointing.wedge_deg"),
        ("[pointing]\nbeam_deg = [[900, 0.3], [400, 0.3]]", "wavelengths must increase"),
        pytest.param("a" + ".a" * 5000 + " = 1", "400 in a line", id="long"),
        pytest.param("a = " + "[\n" * 5000, "nests", id="deep"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "rig.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "rig.toml")


def test_the_docs_list_every_setting_and_their_example_loads(tmp_path, documented):
    page = (Path(__file__).parents[2] / "docs/config.md").read_text("utf-8")
    names = [f"{section}.{name}" for section, names in Config().model_dump().items() for name in names]
    assert [name for name in names if f"| `{name}` |" not in page] == []
    (tmp_path / "rig.toml").write_text(documented("config.md", "toml")[0])
    assert load_config(tmp_path / "rig.toml").panel.size_deg == (2.4, 1.6)


def test_the_documented_motor_class_scans(tmp_path, documented):
    (tmp_path / "my_motors.py").write_text(documented("config.md", "python")[0])
    (tmp_path / "rig.toml").write_text(documented("config.md", "toml")[1])
    options = simulated_options(tmp_path / "data", load_config(tmp_path / "rig.toml"))
    request, folder = ScanRequest(rows=8, cols=8, exposures_ms=[200]), tmp_path
    with open_rig(options) as rig:
        assert not isinstance(rig.motors, StreamingMotors)
        run_scan(rig, options.config, request, ScanFolder(folder), References(options.data_dir), Unattended())
    cube = compute_reflectance(folder)
    truth = rig.simulator.truth(raw_of(folder).header.grid.directions_deg, cube.bands_nm)
    visible = (cube.bands_nm > 450) & (cube.bands_nm < 850)
    assert np.abs(cube.values - truth)[..., visible].sum() / truth[..., visible].sum() < 0.03


def test_a_broken_motor_class_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text("class Engine: pass")
    options = simulated_options(tmp_path, Config(motors={"driver": tmp_path / "mine.py"}))
    with pytest.raises(InputError, match="class Motors"), open_rig(options):
        pass
