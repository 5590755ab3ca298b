"""Time and peak memory of the file commands: on files that declare gigabytes, and on small and large ones.

    python -m benchmarks.files_limits

Each command runs in a process of its own, on Linux, with its address space capped at 1 GB.
"""

import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from scipy import io

from hscube.cube import Cube
from hscube.formats import write_cube

CAP_BYTES = 2**30
SCAN_SHAPE = (142, 285, 2500)
COMMANDS = [
    "info strings.h5",
    "info declared.h5",
    "info beside.mat",
    "convert small.h5 out.hdr --data-type int16",
    "convert scan.h5 out.hdr --data-type int16",
    "convert scan.h5 out.tif",
    "convert counts.hdr out.hdr --white white.hdr --dark 100",
    "table one.csv",
    "table across.csv",
    "table folder",
]


def make_files(folder):
    with h5py.File(folder / "strings.h5", "w") as file:
        file.create_dataset("cube", (100, 100, 100), "S3000")
    with h5py.File(folder / "declared.h5", "w") as file:
        file.create_dataset("cube", (1000, 1000, 400), "f4", chunks=True)
    large = {f"large{number}": np.zeros((8000, 8000)) for number in range(6)}
    io.savemat(folder / "beside.mat", {"cube": np.ones((4, 5, 6)), **large}, do_compression=True)
    nm = np.linspace(400, 1000, SCAN_SHAPE[2])
    leaf = np.where(nm > 710, 0.45, 0.05).astype(np.float32)
    for name, grid in (("small", (4, 5)), ("scan", SCAN_SHAPE[:2])):
        values = np.tile(leaf, (*grid, 1))
        write_cube(folder / f"{name}.h5", Cube(values, nm, values, np.zeros(values.shape, np.uint16)))
    write_cube(folder / "counts.hdr", Cube((100 + 3000 * values).astype(np.uint16), nm), interleave="bil")
    write_cube(folder / "white.hdr", Cube(np.full((10, *SCAN_SHAPE[1:]), 3100, np.uint16), nm))
    (folder / "folder").mkdir()
    for path in [folder / "one.csv", *(folder / f"folder/{number}.csv" for number in range(200))]:
        np.savetxt(path, np.transpose([nm, leaf]), "%.5f", ",")
    np.savetxt(folder / "across.csv", [nm, *[leaf] * 1000], "%.5f", ",")


def measure(command, folder):
    writes = ["--overwrite"] if command.startswith("convert") else []
    process = subprocess.Popen(
        [sys.executable, "-m", "scanner.cli", *command.split(), *writes],
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    )
    message = process.stderr.read().strip()
    _, status, usage = os.wait4(process.pid, 0)
    outcome = message if status else "done"
    print(
        f"| `{command}` | {usage.ru_utime + usage.ru_stime:.2f} | {usage.ru_maxrss / 1e3:.0f} | {outcome} |"
    )


def main():
    print(f"A large cube is {SCAN_SHAPE}: {4e-6 * np.prod(SCAN_SHAPE):.0f} MB of float32.\n")
    print("| Command | CPU s | Peak MB | Outcome |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # or this process's peak would count as each command's
            pool.submit(make_files, Path(folder)).result()
        for command in COMMANDS:
            measure(command, folder)


if __name__ == "__main__":
    main()
