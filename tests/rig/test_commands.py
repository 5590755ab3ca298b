import io
from types import SimpleNamespace

import click
import pytest

from firmware_sim.controls import Controls
from scanner.cli.main import run
from scanner.cli.rig_options import rig_options
from scanner.devices import DeviceError, Diagnosis, RigOptions, open_rig, simulated_options
from scanner.models import Config, load_config
from scanner.store import References


@pytest.fixture
def hsscan(tmp_path, capsys):
    """Run a command on one simulated rig, and return its status and all that it printed."""

    def run_one(*arguments, config=""):
        (tmp_path / "rig.toml").write_text(f"# a rig\n{config}")
        status = run(
            [*arguments, "--simulate", "--data-dir", str(tmp_path), "--config", str(tmp_path / "rig.toml")]
        )
        return status, "".join(capsys.readouterr())

    return run_one


def chosen(*arguments, one_off=False):
    command = click.command()(rig_options(one_off)(lambda options: options))
    return command.main([str(each) for each in arguments], standalone_mode=False)


def test_doctor_passes_the_reference_rig_with_its_references(hsscan):
    status, report = hsscan("doctor")
    assert status == 0
    assert "FAIL" not in report and "gearing" not in report
    assert "hsscan white" not in report


@pytest.mark.parametrize(
    ("change", "config", "status", "advice"),
    [
        ({"motors_plugged": False}, "", 1, "Check its cable"),
        ({"spectrometer_plugged": False}, "", 1, "No spectrometer is on USB"),
        ({"frame_model": "two-then-idle"}, "", 1, "stale_frames = 2"),
        ({"frame_model": "on-demand"}, "", 0, "stale_frames = 0"),
        ({"serial_latency_ms": 8}, "", 0, "latency timer"),
        ({"grbl_settings": {1: 25, 110: 90_000}}, "", 0, "Send $1=255"),
        ({"grbl_settings": {27: 0.05}}, "", 1, "pull-off $27"),
        ({"grbl_settings": {24: 25}}, "", 0, "Send $24=600"),
        ({"grbl_settings": {24: 3600}}, "", 0, "Send $24=600"),
        ({"grbl_settings": {25: 500}}, "", 0, "Send $25=3600"),
        ({"grbl_settings": {26: 0}}, "", 0, "Send $26=25"),
        ({"grbl_settings": {26: 5000}}, "", 0, "Send $26=25"),
        ({"grbl_settings": {27: 4}}, "", 0, "Send $27=8"),
        ({"grbl_settings": {24: 0}}, "", 1, "Send $24=600"),
        ({"grbl_settings": {120: 0}}, "", 1, "Send $120=13000"),
        ({"grbl_settings": {25: 100}}, "", 1, "service.connect_s"),
        ({"homes_z": True}, "", 1, "homes Z"),
        ({"steps_per_deg": 41, "grbl_settings": {100: 40, 101: 40}}, "", 0, "Check the gearing"),
        ({}, "[motors]\nsteps_per_deg = 20", 1, "Send $101=20"),
        ({}, "[pointing]\nwedge_deg = 9", 0, "hsscan calibrate"),
        ({}, "[panel]\ncalibration_file = 'rig.toml'", 2, "holds no table of numbers"),
        ({}, "[service]\nkeep_free_mb = 1_000_000_000", 1, "Copy old scans away"),
    ],
)
def test_doctor_says_how_to_fix_it(hsscan, tmp_path, change, config, status, advice):
    Controls(tmp_path).change(**change)
    found_status, report = hsscan("doctor", config=config)
    assert advice in report
    assert found_status == status


def test_doctor_passes_over_the_homing_settings_of_a_rig_without_switches(tmp_path):
    options = simulated_options(tmp_path, home_switches=False, grbl_settings={24: 0, 25: 500, 26: 0, 27: 1})
    assert {finding.level for finding in Diagnosis(options).motors()} == {"ok"}


@pytest.mark.parametrize("port", ["/absent/ttyUSB0", "COM99"])
@pytest.mark.parametrize(
    ("listed", "fix"),
    [
        ([], "Plug in the controller."),
        (
            [SimpleNamespace(device="COM3", description="Uno", vid=0x2341)],
            "Set motors.port in the config to one of: COM3 (Uno).",
        ),
    ],
)
def test_doctor_names_a_missing_port(tmp_path, monkeypatch, port, listed, fix):
    monkeypatch.setattr("scanner.devices.diagnosis.comports", lambda: listed)
    findings = Diagnosis(RigOptions(Config(motors={"port": port}), tmp_path)).motors()
    assert list(findings) == [("FAIL", "port", f"There is no {port}.", fix)]


def test_doctor_does_not_call_a_listed_port_missing(tmp_path, monkeypatch):
    listed = [SimpleNamespace(device="COM99", description="Uno", vid=0x2341)]
    monkeypatch.setattr("scanner.devices.diagnosis.comports", lambda: listed)
    (finding,) = Diagnosis(RigOptions(Config(motors={"port": "com99"}), tmp_path)).motors()
    assert (finding.level, finding.subject) == ("FAIL", "controller")


@pytest.mark.parametrize("home_switches", [True, False])
def test_jog_works_with_the_documented_motor_class(hsscan, tmp_path, documented, home_switches):
    (tmp_path / "my_motors.py").write_text(documented("config.md", "python")[0])
    Controls(tmp_path).change(home_switches=home_switches)
    status, report = hsscan("jog", "--by", "10", "-20", config=documented("config.md", "toml")[1])
    assert status == 0, report
    assert list(Controls(tmp_path).memory.shaft_steps) == [400, -800]


def test_jog_sets_the_zero_by_hand(hsscan, tmp_path, monkeypatch):
    no_switches = "[motors]\nhome_switches = false"
    assert hsscan("jog", "--by", "10", "-20", config=no_switches)[0] == 0
    options = simulated_options(tmp_path, load_config(tmp_path / "rig.toml"))
    with pytest.raises(DeviceError, match="hsscan jog"), open_rig(options):
        pass
    monkeypatch.setattr("sys.stdin", io.StringIO("-9,5 20\nleft\n9999 0\n\ny\n"))
    assert hsscan("jog", config=no_switches)[0] == 0
    with open_rig(options) as rig:
        assert rig.motors.position() == (0, 0)
        assert rig.simulator.shafts.steps == (20, 0)
    assert not References(tmp_path).apply(options.config).pointing.calibrated


@pytest.mark.parametrize("arguments", [["--zero"], ["--by", "1000", "0"], ["--by", "nan", "0"]])
def test_jog_refuses_before_moving(hsscan, tmp_path, arguments):
    assert hsscan("jog", *arguments)[0] == 2
    assert list(Controls(tmp_path).memory.shaft_steps) == [0, 0]


def test_real_and_simulated_rigs_never_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, appauthor: tmp_path / name)
    real, simulated = chosen().data_dir, chosen("--simulate").data_dir
    assert real != simulated
    References(real).remember(panel_configured_at=(1, 2))
    with pytest.raises(ValueError, match="belongs to a real rig"):
        chosen("--simulate", "--data-dir", real)
    with pytest.raises(ValueError, match="belongs to a simulated rig"):
        chosen("--data-dir", simulated)
    assert not chosen("--simulate", one_off=True).data_dir.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--seed", 0], "Add --simulate"), (["--simulate", "--scene", "absent.npz"], "does not exist")],
)
def test_options_that_cannot_work_are_refused(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        chosen(*arguments, "--data-dir", tmp_path)
