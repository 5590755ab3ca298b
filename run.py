"""Run hsscan from a checkout: `python3 run.py COMMAND ...`, or `python3 run.py test`.

The first call makes a virtual environment in .venv, with the Python that .python-version names.
This file itself must run under any python3, so it keeps to old syntax and the standard library.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VERSION = (ROOT / ".python-version").read_text().strip()
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
TORCH = "torch==2.16.0"
CPU_TORCH, CPU_TORCH_INDEX = TORCH + "+cpu", "https://download.pytorch.org/whl/cpu"


def succeeds(*command: str, quietly: bool = False) -> bool:
    output = subprocess.DEVNULL if quietly else None
    try:
        return subprocess.call(command, cwd=ROOT, stdout=output, stderr=output) == 0
    except OSError:
        return False


def is_right_python(*python: str, having: str) -> bool:
    check = f"import sys, {having}; sys.exit('%d.%d' % sys.version_info[:2] != {VERSION!r})"
    return succeeds(*python, "-c", check, quietly=True)


def find_python() -> "list[str]":
    launcher = [["py", f"-{VERSION}"]] if os.name == "nt" else []
    for python in [[sys.executable], [f"python{VERSION}"], *launcher]:
        if is_right_python(*python, having="ensurepip"):
            return python
    sys.exit(
        f"hsscan needs Python {VERSION} with venv (Debian: python{VERSION}-venv); some of its libraries "
        f"have no build for a later one yet. Install it, put python{VERSION} on the PATH, and run this again."
    )


def pip_install(*arguments: str, quietly: bool = False) -> bool:
    command = [PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *arguments]
    return succeeds(*command, quietly=quietly)


def install_with_uv(target: str) -> None:
    """Do most of pip's work in a third of its time. uv ignores pip's settings, so it runs only if asked."""
    if os.environ.get("HSSCAN_USE_UV") and pip_install("uv"):
        succeeds(PYTHON, "-m", "uv", "pip", "install", "-q", "--python", PYTHON, "--editable", target)


def prefer_cpu_torch() -> None:
    """On Linux the usual torch brings several GB of CUDA, which only an NVIDIA GPU can use."""
    if sys.platform != "linux" or shutil.which("nvidia-smi"):
        return
    if pip_install("--no-deps", "--no-index", TORCH, quietly=True):  # installed, or among local wheels
        return
    impatiently = ["--retries", "0", "--timeout", "10"]
    if not pip_install("--no-deps", *impatiently, "--index-url", CPU_TORCH_INDEX, CPU_TORCH, quietly=True):
        print("The CPU build of torch is out of reach. Taking the usual, larger one.", file=sys.stderr)


def prepare(target: str) -> None:
    """Install `target` unless this version of pyproject.toml has been installed already."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + target.encode()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{digest[:16]}"
    if not is_right_python(PYTHON, having="pip"):
        python = find_python()
        print(f"Making {ENVIRONMENT} afresh, with Python {VERSION}.", file=sys.stderr)
        if not succeeds(*python, "-m", "venv", "--clear", str(ENVIRONMENT)):
            sys.exit(f"Could not make {ENVIRONMENT}; the reason is above.")
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    prefer_cpu_torch()
    install_with_uv(target)
    if not pip_install("--editable", target):
        sys.exit(
            "The installation failed; pip's message is above. Without a network, see docs/deployment.md."
        )
    stamp.touch()


def main(arguments: "list[str]") -> int:
    if arguments[:1] == ["test"]:
        prepare(".[dev]")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "-q", "-n", "3", "--dist", "loadgroup", *arguments[1:]], cwd=ROOT
        )
    prepare(".")
    command = [PYTHON, "-m", "scanner.cli", *arguments]
    if os.name == "posix":
        os.execv(PYTHON, command)  # so that signals reach the daemon itself
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
