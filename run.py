"""Run hsscan from a checkout: `python3 run.py COMMAND ...`, or `python3 run.py test`.

The first call makes a virtual environment in .venv. It uses the standard library alone.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
CPU_TORCH, CPU_TORCH_INDEX = "torch==2.13.0+cpu", "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str, quietly: bool = False) -> bool:
    command = [PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=quietly).returncode == 0


def install_torch() -> bool:
    """On Linux the usual torch brings several GB of CUDA, which only an NVIDIA GPU can use."""
    if sys.platform != "linux" or shutil.which("nvidia-smi"):
        return True
    from_local_wheels = pip_install("--no-deps", "--no-index", CPU_TORCH, quietly=True)
    return from_local_wheels or pip_install("--no-deps", "--index-url", CPU_TORCH_INDEX, CPU_TORCH)


def prepare(target: str) -> None:
    """Install `target` unless this version of pyproject.toml has been installed already."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + target.encode()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{digest[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    if not Path(PYTHON).exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    if not (install_torch() and pip_install("--editable", target)):
        sys.exit(
            "The installation failed; pip's message is above. Without a network, see docs/deployment.md."
        )
    stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before pip can check)
        sys.exit("hsscan needs Python 3.11 or newer.")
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
