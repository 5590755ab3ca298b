import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scanner.models import Config, load_config

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_example_config_shows_the_defaults():
    assert load_config(DEPLOY / "config.toml").model_dump() == Config().model_dump()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    unit = tmp_path / "hsscan.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/hsscan/bin/hsscan", sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "hsscan" in verified.stderr) == (0, False), verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=25", unit], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")
def test_the_installer_works_from_a_wheelhouse_and_keeps_the_config(tmp_path):
    def install():
        command = ["sh", DEPLOY / "install.sh", "--wheelhouse", tmp_path, "--root", tmp_path / "root"]
        return subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}).returncode

    assert install() == 2, "a wheelhouse with no hsscan in it"
    with zipfile.ZipFile(tmp_path / "hsscan-1-py3-none-any.whl", "w") as wheel:  # the real one needs torch
        wheel.writestr("hsscan-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hsscan\nVersion: 1\n")
        wheel.writestr("hsscan-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("hsscan-1.dist-info/entry_points.txt", "[console_scripts]\nhsscan = os:getcwd\n")
        wheel.writestr("hsscan-1.dist-info/RECORD", "")
    config = tmp_path / "root/etc/hsscan/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("# mine")
    assert install() == 0
    assert config.read_text() == "# mine"
    for path in (
        "opt/hsscan/bin/hsscan",
        "etc/systemd/system/hsscan.service",
        "etc/udev/rules.d/60-hsscan.rules",
    ):
        assert (tmp_path / "root" / path).exists()
