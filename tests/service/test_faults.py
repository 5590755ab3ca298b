import sys

import pytest

from scanner.processing import publish_measured
from scanner.store import ScanFolder
from testkit.daemon import SMALL
from testkit.evidence import error_from_scene, measured
from testkit.rig import BenchRig

faults = (
    pytest.importorskip("testkit.faults") if sys.platform == "linux" else pytest.skip(allow_module_level=True)
)

GRID = {"rows": 8, "cols": 10}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = BenchRig(tmp_path_factory.mktemp("calm")).scan(**SMALL | GRID)
    publish_measured(ScanFolder(folder))
    error = error_from_scene(folder)
    assert error.worst < 0.1
    return error


def survives(daemon, fault, undisturbed):
    seen = []

    def start(pixels=0):
        scan_id = daemon.submit(**GRID)
        daemon.wait_pixels(scan_id, pixels)
        seen.append(measured(daemon.folder(scan_id)))
        return scan_id

    scan = daemon.wait_done(fault(daemon, start))
    folder = daemon.folder(scan["id"])
    assert scan["pixels_done"] == measured(folder).done.sum() == 80
    assert seen[0].lost_or_changed(folder) == 0
    assert error_from_scene(folder).is_no_worse_than(undisturbed)
    return folder


@pytest.mark.parametrize("name", faults.WIRE_FAULTS)
def test_a_fault_on_a_wire_costs_only_time_and_is_logged(daemon, undisturbed, name):
    folder = survives(daemon, faults.WIRE_FAULTS[name], undisturbed)
    assert "WARNING" in (folder / "scan.log").read_text()


@pytest.mark.parametrize("name", faults.OUTSIDE_FAULTS)
def test_a_fault_from_outside_costs_only_time(slow, undisturbed, name):
    survives(slow, faults.OUTSIDE_FAULTS[name], undisturbed)


def test_a_fault_that_never_ends_pauses_the_queue_and_says_what_it_is(daemon):
    controls = faults.Controls(daemon.data_dir)
    controls.inject("short_frame", after_s=faults.MID_SCAN_S, times=10_000)
    try:
        first, second = daemon.submit(**GRID), daemon.submit(**GRID)
        assert "frame" in daemon.wait_state(first, "paused")["message"]
        assert daemon.wait_state(second, "paused")["held_by"] == first
    finally:
        controls.inject("short_frame", times=0)
    daemon.tell(first, "resume")
    daemon.wait_done(first), daemon.wait_done(second)
