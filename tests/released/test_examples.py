"""A program that follows the released manual keeps working."""

import multiprocessing
import re
import shlex
import shutil
import subprocess
from datetime import date
from pathlib import Path

import click
import pytest

from restore.weights import shipped_file
from scanner.cli.main import hsscan, run
from testkit.daemon import Daemon
from testkit.rig import BenchRig

pytestmark = pytest.mark.xdist_group("manual")  # they share `libraries_loaded_once`

_, *_PAGES = re.split(r"^## (.*)$", Path(__file__).with_name("examples.md").read_text("utf-8"), flags=re.M)
EXAMPLES = {
    page: re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    for page, text in zip(_PAGES[::2], _PAGES[1::2], strict=True)
}
# These need real hardware, outside data or many minutes. Other tests run the same commands on small inputs.
ONLY_PARSED = ("--config rig.toml", "DATA/", "--minutes 10")
# Most of the time would go on simulating pixels. Scans whose size no later line relies on get fewer.
FEWER_PIXELS = {
    "--clouds --rows 45 --cols 90": "--clouds --rows 9 --cols 12",
    '"rows": 45, "cols": 90': '"rows": 9, "cols": 12',
    "rows=45, cols=90": "rows=15, cols=24",
    **{
        f"--out {name}\n": f"--rows 9 --cols 12 --out {name}\n"
        for name in ("zoom", "plot7", "scan", "plot-a1")
    },
}


def follow(page, **replacements):
    """Run a page's examples in the present folder, with `replacements` for what the reader fills in."""
    for language, block in EXAMPLES[page]:
        for placeholder, value in (FEWER_PIXELS | replacements).items():
            block = block.replace(placeholder, value)
        if language == "python":
            exec(block, {})
        else:
            for line in block.replace("\\\n", "").splitlines():
                run_line(line)


def run_line(line):
    words = shlex.split(line, comments=True)
    if words[0] == "source" or words[:2] == ["hsscan", "serve"]:  # the test has done these
        assert words[0] == "source" or is_understood([word for word in words[1:] if word != "&"])
    elif words[0] != "hsscan":
        subprocess.run(["bash", "-c", line.replace("curl", "curl -sSf --noproxy '*'")], check=True)
    elif any(mark in line for mark in ONLY_PARSED):
        assert is_understood(words[1:]), line
    else:
        assert run(words[1:]) == 0, line


def is_understood(words):
    command = hsscan
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
    return not left_over


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def libraries_loaded_once(monkeypatch):
    """Fork each command's processes from one that has loaded torch. The service's tests start them afresh."""
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["restore.api", "scanner.acquire.calibration", "scanner.service"])
        monkeypatch.setattr("scanner.service.child.process_context", lambda: context)


def test_a_first_day_whose_45_by_90_scan_takes_under_35_mb():
    follow("first-scan")
    assert sum(path.stat().st_size for path in Path("day/a1").iterdir()) < 35e6


def test_processing_again(tmp_path):
    for name in ("day/a1", "day/a2"):
        assert run(["process", str(BenchRig(tmp_path).scan(name, rows=4, cols=5, exposures_ms=[10]))]) == 0
    Path("spectralon.csv").write_text("nm,reflectance\n300,0.98\n700,0.99\n1100,0.98\n")
    shutil.copy(shipped_file("subspace-net"), "our-rig.safetensors")
    follow("scan-files", **{"2027-05-14": date.today().isoformat()})


@pytest.mark.parametrize("page", ["formats", "results", "restoration", "calibration", "cassi", "simulator"])
def test_a_page_of_commands(page):
    follow(page)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_daemon_by_curl_by_command_and_from_python(tmp_path, monkeypatch):
    with Daemon(tmp_path / "data") as daemon:
        monkeypatch.setenv("HSSCAN_URL", daemon.url)
        follow("rest", **{"localhost:8000": daemon.url})
        follow("page", **{"$SCAN": f"{daemon.url}/scans/{daemon.http.get('/scans').json()[0]['id']}"})
    assert list(tmp_path.glob("*-restored.zip"))
