"""How well a sweep's tracker follows real Grbl firmware, given a position every 50 ms.

python -m benchmarks.tracking DATA
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

from scanner.acquire.tracking import Tracker
from scanner.devices import PositionReport
from scanner.geometry import REFERENCE_LIMITS, Risley, Timeline
from scanner.models import Pointing

PITCH_DEG = 0.2


def main(data: Path):
    risley = Risley(Pointing())
    for path in sorted((data / "grbl").glob("sweep_*.json")):
        sweep = json.loads(path.read_text())
        moves = np.array(
            [re.findall(r"[XYF](-?[\d.]+)", line) for line in sweep["lines"] if "X" in line], float
        )
        timeline = Timeline(np.vstack([sweep["start_deg"], moves[:, :2]]), moves[:, 2] / 60, REFERENCE_LIMITS)
        trace = np.array(sweep["trace_ms_x_y"])
        times_s, angles_deg = trace[:, 0] / 1000, trace[:, 1:]
        tracker = Tracker(timeline, 1 / REFERENCE_LIMITS.steps_per_deg, 0.0)
        for time_s, angles in zip(times_s[10::10], angles_deg[10::10], strict=True):
            tracker.observe(PositionReport(time_s, tuple(angles)))
        planned_s, doubts_s = tracker.planned_at(times_s)
        errors = np.linalg.norm(
            risley.direction(timeline.angles_at(planned_s)) - risley.direction(angles_deg), axis=1
        )
        kept = (doubts_s <= sweep["ms_per_pixel"] / 2000) & (planned_s > 0.032)
        print(
            f"{path.stem}: {kept.mean():.0%} of the time is trusted, with errors of "
            f"{np.sqrt(np.mean(errors[kept] ** 2)) / PITCH_DEG:.3f} pixels rms "
            f"and {errors[kept].max() / PITCH_DEG:.2f} at most"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
