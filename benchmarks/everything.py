"""Time and peak memory of all that users call, on a small, a usual and a ten-times scan.

python -m benchmarks.everything [--seed N] [--sizes small usual large]

Memory is the peak of the process and its children together. The scans are 10 ms sweeps on the fast clock.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from testkit.daemon import HSSCAN, Daemon, until

SIZES = {"small": (13, 31), "usual": (45, 90), "large": (142, 285)}
COMMANDS = {
    "scan": "scan --simulate --seed {seed} --rows {rows} --cols {cols} --exposures 10 --out scan",
    "process": "process scan --overwrite",
    "restore": "restore scan/reflectance.h5 --out restored.h5",
    "indices": "indices scan --out maps.h5",
    "table": "table scan --out table.csv",
    "report": "report scan --out report.html",
    "convert to ENVI": "convert scan cube.hdr",
    "cassi simulate": "cassi simulate scan --out cassi",
}
CALLS = {  # what is set up beforehand, and what is timed
    "reflectance": (
        "from scanner.processing import measure; from scanner.store import ScanFolder",
        "measure(ScanFolder(Path('scan')))",
    ),
    "restore.denoise": (
        "import restore; restore.warm_up(); c = read_cube(Path('scan/reflectance.h5'))",
        "restore.denoise(c.values, c.bands_nm)",
    ),
    "all indices and maps": (
        "from scanner.analysis import analyse; c = read_cube(Path('scan'))",
        "analyse(c).shares()",
    ),
    "write ENVI": ("c = read_cube(Path('scan'))", "write_cube(Path('python.hdr'), c)"),
}
ROUTES = {
    "the page": "/",
    "a first picture": "{scan}/pictures/NDVI",
    "another picture": "{scan}/pictures/NDRE",
    "a spectrum": "{scan}/spectrum?region=3,4",
    "table": "{scan}/table.csv",
    "report": "{scan}/report.html",
    "export ENVI": "{scan}/export?format=envi",
}
_PYTHON = (
    "import time; from pathlib import Path; from hscube.formats import *; {}\n"
    "t = time.perf_counter(); {}; print(time.perf_counter() - t)"
)


@contextmanager
def watching(process):
    """Yield [seconds, peak MB], filled in at the end."""
    figures, over, started_s = [0.0, 0.0], threading.Event(), time.perf_counter()

    def sample():
        while True:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                figures[1] = max(figures[1], sum(each.memory_info().rss for each in family) / 1e6)
            if over.wait(0.05):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield figures
    finally:
        figures[0] = time.perf_counter() - started_s
        over.set()
        sampler.join()


def run(command, folder):
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with watching(process) as figures:
        output, errors = process.communicate()
    if process.returncode:
        sys.exit(f"{command} failed:\n{errors}")
    return figures, output


def over_rest(folder, rows, cols, seed):
    started_s = time.perf_counter()
    with Daemon(folder / "daemon", "--seed", seed) as daemon:
        daemon.health()
        yield "daemon ready", [time.perf_counter() - started_s, daemon.process.memory_info().rss / 1e6]
        until(lambda: daemon.health()["worker"] == daemon.health()["devices"]["state"] == "ready")
        with watching(daemon.process) as figures:
            scan_id = daemon.submit(rows=rows, cols=cols, mode="sweep")
            until(lambda: daemon.scan(scan_id)["pixels_done"] == rows * cols, slowest_s=0.05)
        yield "scan, to its last pixel", figures
        with watching(daemon.process) as figures:
            with watching(daemon.process) as judged:
                until(lambda: daemon.scan(scan_id)["verdict"], slowest_s=0.05)
            until(lambda: daemon.scan(scan_id)["state"] == "done", slowest_s=0.05)
        yield "from there to the verdict", judged
        yield "from there to the restored cube", figures
        for name, route in ROUTES.items():
            address = route.format(scan=f"/scans/{scan_id}")
            with watching(daemon.process) as figures, daemon.http.stream("GET", address) as answer:
                sum(map(len, answer.raise_for_status().iter_bytes()))
            yield name, figures


def measure(folder, rows, cols, seed):
    yield "Command: --help", run([*HSSCAN, "--help"], folder)[0]
    for name, line in COMMANDS.items():
        yield (
            f"Command: {name}",
            run([*HSSCAN, *line.format(rows=rows, cols=cols, seed=seed).split()], folder)[0],
        )
    for name, code in CALLS.items():
        (_, megabytes), output = run([sys.executable, "-c", _PYTHON.format(*code)], folder)
        yield f"Python: {name}", [float(output), megabytes]
    for name, figures in over_rest(folder, rows, cols, seed):
        yield f"REST: {name}", figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=31)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    given, table = parser.parse_args(), defaultdict(list)
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, (seconds, megabytes) in measure(Path(folder), *SIZES[size], given.seed):
                table[name].append(f"{seconds:.2f} s, {megabytes:,.0f} MB")
    print("| |", " | ".join("{} x {}".format(*SIZES[size]) for size in given.sizes), "|")
    print("|---" * (len(given.sizes) + 1) + "|")
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
