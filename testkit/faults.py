"""Every fault of a field day, as something that happens to one scan of a running daemon.

Each takes the daemon and `start`, which submits the scan and returns its id. It sees that the fault struck,
does what the user is told to do, and returns the id. `start(pixels=N)` waits for N pixels as well.
"""

import resource
from contextlib import suppress
from functools import partial

import h5py
import psutil

from firmware_sim.controls import Controls
from testkit.daemon import until

MID_SCAN_S = 4.0  # of the rig's time; the opening whites take about 2


def on_the_wire(daemon, start, *faults):
    """The first fault strikes in the middle of the scan, the others when the rig is opened again."""
    controls = Controls(daemon.data_dir)
    until(lambda: daemon.health()["devices"]["state"] == "ready")
    for fault in faults:
        controls.inject(fault, after_s=MID_SCAN_S)
    scan_id = start()
    until(lambda: not any(map(controls.pending, faults)))
    return scan_id


def unplugged(daemon, start, device):
    controls = Controls(daemon.data_dir)
    scan_id = start(pixels=1)
    controls.change(**{f"{device}_plugged": False})
    try:
        scan = daemon.wait_state(scan_id, "paused")
        assert scan["resumes_itself"], scan["message"]
        assert daemon.health()["devices"]["state"] == "missing"
    finally:
        controls.change(**{f"{device}_plugged": True})
    return scan_id


def full_disk(daemon, start):
    """The system refuses the device process's writes, as it does when a disk has no room."""
    scan_id = start(pixels=1)
    writer = daemon.child("device process")
    limits = writer.rlimit(resource.RLIMIT_FSIZE)
    writer.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        assert "disk" in daemon.wait_state(scan_id, "paused")["message"]
    finally:
        with suppress(psutil.NoSuchProcess):
            writer.rlimit(resource.RLIMIT_FSIZE, limits)
    daemon.tell(scan_id, "resume").raise_for_status()
    return scan_id


def killed_device_process(daemon, start):
    scan_id = start(pixels=1)
    daemon.child("device process").kill()
    return scan_id


def killed_worker(daemon, start):
    until(lambda: daemon.health()["worker"] == "ready")  # the daemon itself ends one that is comparing
    worker = daemon.child("restoration worker")
    worker.suspend()  # so that it dies with this scan in its hands
    try:
        scan_id = start()
        daemon.wait_state(scan_id, "restoring")
    finally:
        worker.kill()
    return scan_id


def viewer_holds_the_file(daemon, start):
    scan_id = start(pixels=1)
    daemon.tell(scan_id, "pause").raise_for_status()
    daemon.wait_state(scan_id, "paused")
    with h5py.File(daemon.folder(scan_id) / "raw.h5"):
        daemon.tell(scan_id, "resume").raise_for_status()
        daemon.wait_done(scan_id)
    return scan_id


def clock_jumps(daemon, start):
    controls = Controls(daemon.data_dir)
    scan_id = start(pixels=1)
    try:
        controls.change(clock_jump_s=86_400.0)
        daemon.wait_pixels(scan_id, daemon.scan(scan_id)["pixels_total"] // 2)
        controls.change(clock_jump_s=-3_600.0)
        daemon.wait_done(scan_id)
    finally:
        controls.change(clock_jump_s=0.0)
    return scan_id


def _wire(*faults):
    return lambda daemon, start: on_the_wire(daemon, start, *faults)


_ON_USB = ("usb_hang", "usb_silence", "short_frame", "shifted_frame", "usb_unplug")
_ON_SERIAL = ("serial_unplug", "alarm", "banner", "line_noise", "reply_noise")
WIRE_FAULTS = {
    **{fault: _wire(fault) for fault in _ON_USB + _ON_SERIAL},
    "failed_open": _wire("usb_unplug", "failed_open"),
    "failed_homing": _wire("banner", "failed_homing"),
}
# These are caused from outside at a moment of real time, so their scan must be slow enough to be caught.
OUTSIDE_FAULTS = {
    "spectrometer_replugged": partial(unplugged, device="spectrometer"),
    "motors_replugged": partial(unplugged, device="motors"),
    "full_disk": full_disk,
    "killed_device_process": killed_device_process,
    "killed_worker": killed_worker,
    "viewer_holds_the_file": viewer_holds_the_file,
    "clock_jumps": clock_jumps,
}
