import os
import re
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


def udev_rules(*parts):
    lines = (DEPLOY / "60-hsscan.rules").read_text().splitlines()
    return [line for line in lines if not line.startswith("#") and all(part in line for part in parts)]


@pytest.mark.parametrize("effect", ['GROUP="plugdev"', 'ATTR{power/control}="on"'])
def test_the_udev_rules_cover_every_vendor_that_the_driver_opens(effect):
    from seabreeze.pyseabreeze.devices import USBTransport

    (rule,) = udev_rules(effect)
    covered = re.search(r'ATTR{idVendor}=="(.*?)"', rule)[1].split("|")
    assert set(covered) == {f"{vendor:04x}" for vendor, _ in USBTransport.vendor_product_ids}


def test_an_ftdi_adapter_gets_a_short_latency_timer_without_a_replug():
    assert udev_rules('SUBSYSTEM=="usb-serial"', 'DRIVER=="ftdi_sio"', 'ATTR{latency_timer}="1"')
    assert "--subsystem-match=usb-serial" in (DEPLOY / "install.sh").read_text()
    assert not udev_rules('ACTION=="add"'), "the installer's `udevadm trigger` sends `change`"


def test_the_service_may_open_the_camera():
    unit = (DEPLOY / "hsscan.service").read_text()
    assert "DeviceAllow=char-video4linux rw" in unit and "modprobe@videodev.service" in unit
    groups = re.search(r"^SupplementaryGroups=(.*)", unit, re.M)[1]
    assert "video" in groups.split()
    assert f"for group in {groups};" in (DEPLOY / "install.sh").read_text()


def install(wheelhouse, python=sys.executable):
    command = ["sh", DEPLOY / "install.sh", "--wheelhouse", wheelhouse, "--root", wheelhouse / "root"]
    return subprocess.run(command, env=os.environ | {"PYTHON": python}).returncode


def write_wheel(folder, requires="", name="hsscan"):
    """Stand in for the real one, which needs torch."""
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\nProvides-Extra: camera\n{requires}"
        wheel.writestr(f"{name}-1.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-1.dist-info/entry_points.txt", f"[console_scripts]\n{name} = os:getcwd\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")


@linux_only
def test_the_installer_works_from_a_wheelhouse_with_the_cameras_library_and_keeps_the_config(tmp_path):
    assert install(tmp_path) == 2, "a wheelhouse with no hsscan in it"
    write_wheel(tmp_path, "Requires-Dist: opencv; extra == 'camera'\n")
    write_wheel(tmp_path, name="opencv")
    config = tmp_path / "root/etc/hsscan/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("# mine")
    assert install(tmp_path) == 0
    assert config.read_text() == "# mine"
    for path in (
        "opt/hsscan/bin/hsscan",
        "opt/hsscan/bin/opencv",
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
