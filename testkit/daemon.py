"""A real `hsscan serve --simulate` on a free loopback port, for tests and benchmarks."""

import re
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from firmware_sim.controls import Controls

HSSCAN = [sys.executable, "-m", "scanner.cli"]
PATIENCE_S = 150
SMALL = {"rows": 4, "cols": 5, "exposures_ms": [10], "mode": "step"}


def until(condition, patience_s=PATIENCE_S, slowest_s=0.2):
    """Return the first true value of `condition()`. A long wait asks less often, since asking costs CPU."""
    began_s = time.monotonic()
    while not (value := condition()):
        if (waited_s := time.monotonic() - began_s) > patience_s:
            raise TimeoutError(f"Still false after {patience_s} s: {condition}")
        time.sleep(min(0.05 + waited_s / 10, slowest_s))
    return value


class Daemon:
    def __init__(self, data_dir, *arguments, token=None):
        self.data_dir, self.arguments, self.token = data_dir, arguments, token

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        command = ["serve", "--simulate", "--port", 0, "--data-dir", self.data_dir, *self.arguments]
        command += ["--token", self.token] if self.token else []
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with (self.data_dir / "stderr.txt").open("a") as errors:
            self.process = psutil.Popen(
                [*HSSCAN, *map(str, command)], stdout=subprocess.PIPE, stderr=errors, text=True
            )
        with self.process.stdout as output:
            address = re.search(r"http://\S+", output.readline())
        if not address:
            raise RuntimeError(f"The daemon ended with status {self.process.wait()}:\n{self.log()}")
        self.url = address[0]
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        return self

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.http.close()
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        try:
            return self.process.wait(60)
        except psutil.TimeoutExpired:
            self.process.kill()
            raise

    def kill(self, with_children=False):
        """Send SIGKILL, to the children too for a power cut, and wait until every process has gone."""
        self.http.close()
        children = self.process.children()
        for process in [self.process, *(children if with_children else [])]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        until(lambda: not any(map(is_alive, children)))

    def log(self):
        return (self.data_dir / "stderr.txt").read_text()

    def child(self, name):
        """Return this daemon's own "device process" or "restoration worker"."""

        def latest():
            pids = re.findall(rf"The {name} is process (\d+)", self.log())[-1:]
            return next((c for c in self.process.children() if str(c.pid) in pids and is_alive(c)), None)

        return until(latest)

    def without_restoration(self):
        """Freeze the worker before it has loaded torch, which is most of what a daemon costs to start."""
        self.child("restoration worker").suspend()
        return self

    def set_realtime(self, realtime):
        """The simulator chooses its clock when the rig is opened, so the device process is replaced."""
        Controls(self.data_dir).change(realtime=realtime)
        earlier = self.child("device process")
        earlier.kill()
        until(lambda: not is_alive(earlier))

    def clear_queue(self):
        """Cancel all unfinished work, the newest first so that none of it starts."""
        queue = self.http.get("/queue").raise_for_status().json()
        for reference in reversed(queue["references"]):
            self.http.post(f"/white/{reference['id']}/cancel")
        for scan in reversed(queue["scans"]):
            self.tell(scan["id"], "cancel")
        until(lambda: not self.health()["running"])

    def return_to_default_crop(self):
        """A scan with no plot's name sees the crop of the last one that had a name."""
        controls = Controls(self.data_dir)
        if controls.memory.plot_seed:
            controls.memory.plot_seed = 0
            controls.change()  # makes the simulator look again

    def capture(self, **order):
        """Return the capture of a reference once it has ended."""
        white = self.http.post("/white", json=order or None).raise_for_status().json()

        def ended():
            latest = self.http.get(f"/white/{white['id']}").json()
            return latest["state"] not in ("queued", "running") and latest

        return until(ended)

    def folder(self, scan_id):
        return self.data_dir / "scans" / scan_id

    def health(self):
        return self.http.get("/health").raise_for_status().json()

    def submit(self, **request):
        return self.http.post("/scans", json=SMALL | request).raise_for_status().json()["id"]

    def scan(self, scan_id):
        return self.http.get(f"/scans/{scan_id}").raise_for_status().json()

    def tell(self, scan_id, action, **query):
        return self.http.post(f"/scans/{scan_id}/{action}", params=query)

    def wait_for(self, scan_id, condition):
        """Return the scan once `condition(scan)` holds. One that ends without that is an error."""

        def reached():
            scan = self.scan(scan_id)
            if condition(scan):
                return scan
            if scan["state"] in ("done", "failed", "cancelled") and not (
                scan["processing"] or scan["comparing"]
            ):
                raise AssertionError(f"The scan is {scan['state']}. {scan['message']}")
            return None

        return until(reached)

    def wait_state(self, scan_id, *states):
        return self.wait_for(scan_id, lambda scan: scan["state"] in states)

    def wait_pixels(self, scan_id, pixels=1):
        return self.wait_for(scan_id, lambda scan: scan["pixels_done"] >= pixels)

    def wait_done(self, scan_id):
        """Return the scan once it is done, which it must reach with no help."""
        scan = self.wait_for(scan_id, lambda s: s["state"] in ("done", "paused") and not s["resumes_itself"])
        if scan["state"] != "done":
            raise AssertionError(f"The scan is paused. {scan['message']}")
        return scan


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
