"""`hsscan calibrate` and the daemon's check, as their user meets them."""

import subprocess

import pytest

from scanner.cli.main import run
from scanner.models import Config
from scanner.store import References
from testkit.daemon import HSSCAN, Daemon, until


@pytest.fixture
def rig_file(tmp_path):
    """The simulated prisms are true, so a config that says otherwise is a rig that is off."""
    path = tmp_path / "rig.toml"
    path.write_text("[pointing]\nzero_deg = [3.0, -2.0]\n[camera]\nindex = 0\n")
    return path


def test_the_command_mends_what_the_check_finds(tmp_path, rig_file, capsys):
    arguments = ["calibrate", "--simulate", "--config", str(rig_file), "--data-dir", str(tmp_path / "data")]
    assert run([*arguments, "--check"]) == 1
    assert "Run `hsscan calibrate`" in capsys.readouterr().err

    done = subprocess.run([*HSSCAN, *arguments], capture_output=True, text=True, check=True)
    assert "6/6 steps" in done.stderr and "Frame latency" in done.stdout and "Beam width" in done.stdout
    assert References(tmp_path / "data").apply(Config()).pointing.zero_deg == pytest.approx((0, 0), abs=0.05)
    assert run([*arguments, "--check"]) == 0


def test_the_daemon_checks_at_its_start_and_keeps_the_rig(tmp_path, rig_file, capsys):
    with Daemon(tmp_path / "data", "--config", rig_file) as daemon:
        check = until(lambda: daemon.health()["devices"]["pointing_check"])
        assert check["passed"] is False
        assert run(["calibrate", "--simulate", "--data-dir", str(daemon.data_dir)]) == 2
        assert "Stop it" in capsys.readouterr().err
    assert check["message"] in daemon.log()


@pytest.mark.parametrize("options", [["--check", "--keep-wedge"], ["--panel", "above"]])
def test_contradictory_options_are_refused(tmp_path, capsys, options):
    assert run(["calibrate", "--simulate", "--data-dir", str(tmp_path), *options]) == 2
    assert options[1] in capsys.readouterr().err
