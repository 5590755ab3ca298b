import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scanner.models import Config, load_config

DEPLOY = Path(__file__).parents[2] / "deploy"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")


def test_the_example_config_shows_the_defaults():
    assert load_config(DEPLOY / "config.toml").model_dump() == Config().model_dump()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    unit = tmp_path / "hsscan.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/hsscan/bin/hsscan", sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "hsscan" in verified.stderr) == (0, False), verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=25", unit], check=True)


def install(wheelhouse, python=sys.executable):
    command = ["sh", DEPLOY / "install.sh", "--wheelhouse", wheelhouse, "--root", wheelhouse / "root"]
    return subprocess.run(command, env=os.environ | {"PYTHON": python}).returncode


def write_wheel(folder, requires=""):
    """Stand in for the real one, which needs torch."""
    with zipfile.ZipFile(folder / "hsscan-1-py3-none-any.whl", "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: hsscan\nVersion: 1\n{requires}"
        wheel.writestr("hsscan-1.dist-info/METADATA", metadata)
        wheel.writestr("hsscan-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("hsscan-1.dist-info/entry_points.txt", "[console_scripts]\nhsscan = os:getcwd\n")
        wheel.writestr("hsscan-1.dist-info/RECORD", "")


@linux_only
def test_the_installer_works_from_a_wheelhouse_and_keeps_the_config(tmp_path):
    assert install(tmp_path) == 2, "a wheelhouse with no hsscan in it"
    write_wheel(tmp_path)
    config = tmp_path / "root/etc/hsscan/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("# mine")
    assert install(tmp_path) == 0
    assert config.read_text() == "# mine"
    for path in (
        "opt/hsscan/bin/hsscan",
        "etc/systemd/system/hsscan.service",
        "etc/udev/rules.d/60-hsscan.rules",
    ):
        assert (tmp_path / "root" / path).exists()


@linux_only
def test_another_pythons_environment_is_rebuilt_but_only_from_a_whole_wheelhouse(tmp_path):
    programs = tmp_path / "root/opt/hsscan/bin"
    programs.mkdir(parents=True)
    (programs / "python").symlink_to(shutil.which("false"))
    (programs / "left-over").touch()
    write_wheel(tmp_path, "Requires-Dist: numpy\n")
    assert install(tmp_path) == 1
    assert (programs / "left-over").exists()
    write_wheel(tmp_path)
    assert install(tmp_path) == 0
    assert (programs / "hsscan").exists() and not (programs / "left-over").exists()


@linux_only
def test_the_installer_asks_for_the_projects_python(tmp_path, capfd):
    assert install(tmp_path, python="false") == 2
    version = (DEPLOY.parent / ".python-version").read_text().strip()
    assert f"needs Python {version} " in capfd.readouterr().err
