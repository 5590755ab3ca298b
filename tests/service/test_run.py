import ast
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the interpreters here are shell scripts")


@pytest.fixture
def checkout(tmp_path):
    for name in ("run.py", ".python-version", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


@pytest.fixture
def run(checkout, monkeypatch):
    """run.py on a computer with no GPU and nothing on its PATH. Its pip finds no CPU torch."""
    names = runpy.run_path(str(checkout / "run.py"))["prepare"].__globals__
    installs = []
    names["pip_install"] = lambda *words, quietly=False: installs.append(words) or "--editable" in words
    monkeypatch.setenv("PATH", str(checkout))
    return SimpleNamespace(**names, installs=installs)


def script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def test_an_old_python_can_parse_it():
    ast.parse((ROOT / "run.py").read_text(), feature_version=(3, 7))


def test_a_missing_python_is_named_and_the_environment_is_kept(checkout):
    (checkout / ".python-version").write_text("3.99\n")
    script(checkout / ".venv/bin/python", "exit 1")
    ended = subprocess.run([sys.executable, checkout / "run.py"], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith("hsscan needs Python 3.99")
    assert (checkout / ".venv/bin/python").exists()


def test_another_pythons_environment_is_rebuilt_once_with_the_one_on_the_path(run, checkout, monkeypatch):
    script(checkout / f"python{run.VERSION}", f'exec "{sys.executable}" "$@"')
    script(checkout / ".venv/bin/python", "exit 1")
    script(checkout / ".venv/bin/left-over", "")
    monkeypatch.setattr(sys, "executable", run.PYTHON)
    run.prepare(".")
    assert run.is_right_python(run.PYTHON, having="pip")
    assert not (checkout / ".venv/bin/left-over").exists()
    assert run.installs[-1] == ("--editable", "."), "it goes on without the CPU build of torch"
    run.installs.clear()
    run.prepare(".")
    assert not run.installs


def test_uv_is_tried_only_if_asked_and_pip_still_has_the_last_word(run, checkout, monkeypatch):
    script(checkout / ".venv/bin/python", 'case "$2" in uv) touch uv-ran; exit 1 ;; esac')
    run.prepare.__globals__["pip_install"] = lambda *words, quietly=False: not run.installs.append(words)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.delenv("HSSCAN_USE_UV", raising=False)
    run.prepare(".")
    assert not (checkout / "uv-ran").exists()
    monkeypatch.setenv("HSSCAN_USE_UV", "1")
    run.prepare(".[dev]")
    assert (checkout / "uv-ran").exists()
    assert run.installs[-1] == ("--editable", ".[dev]")
