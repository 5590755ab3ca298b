"""What the computer adds to a scan in real time, and what the fast clock costs it.

    python -m benchmarks.host_overhead

The fast clock counts only motors, wires and exposures, so the same scan in real time is longer by the
computer's share: drivers, storage and the simulator itself. A free-running spectrometer hides most of that
while it exposes; an on-demand one hides none.
"""

import time

import h5py

from testkit.rig import temporary_rig

LIMIT_MS = 1.5


def timed_scan(request: dict, **simulation) -> tuple[float, float]:
    """Return a scan's `duration_s`, and the processor's seconds with connecting and homing."""
    with temporary_rig(**simulation) as rig:
        start_s = time.process_time()
        folder = rig.scan(**request)
        processor_s = time.process_time() - start_s
        with h5py.File(folder / "raw.h5") as raw:
            return float(raw.attrs["duration_s"]), processor_s


def main() -> None:
    step = {"rows": 15, "cols": 30, "exposures_ms": [10], "mode": "step"}
    pixels = step["rows"] * step["cols"]
    timed_scan({"rows": 2, "cols": 2})  # loads what is imported on first use
    for model in ("free-running", "on-demand"):
        fast_s, processor_s = timed_scan(step, frame_model=model)
        real_s, _ = timed_scan(step, frame_model=model, realtime=True)
        print(
            f"{model}: {fast_s:.2f} s, and {real_s:.2f} s in real time: "
            f"{1000 * (real_s - fast_s) / pixels:.2f} ms more a pixel (limit {LIMIT_MS}); "
            f"the fast scan took {1000 * processor_s / pixels:.2f} ms of the processor a pixel"
        )
    duration_s, processor_s = timed_scan({"rows": 45, "cols": 90, "exposures_ms": [10], "mode": "sweep"})
    print(f"fast clock: a 45 x 90 sweep of {duration_s:.1f} s takes {processor_s:.2f} s of the processor")


if __name__ == "__main__":
    main()
