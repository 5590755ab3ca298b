"""How long a 45 x 90 sweep takes, how its frames lie, and how well each knows where it looked.

python -m benchmarks.sweep_time [--exposure 3.8] [--seeds 8] [--realtime] [--clouds]
"""

import argparse

import numpy as np

from scanner.geometry import plan_scan
from scanner.models import ScanRequest
from scanner.store import frame_cols
from testkit.pointing import scan_with_pointing_errors
from testkit.rig import raw_of, temporary_rig


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exposure", type=float, default=3.8, help="in ms")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--realtime", action="store_true")
    parser.add_argument("--clouds", action="store_true")
    given = parser.parse_args()
    request = {"rows": 45, "cols": 90, "exposures_ms": [given.exposure]}

    print("Errors, distances from the row and spacings are in pixels.")
    print("seed  seconds  expected  frames  stepped  error: rms  worst  off row  ", end="")
    print("spacing: median  worst  over 1.1")
    for seed in range(given.seeds):
        with temporary_rig(seed=seed, scene_seed=seed, realtime=given.realtime, clouds=given.clouds) as rig:
            folder, errors = scan_with_pointing_errors(rig, **request)
            raw, expected_s = raw_of(folder), plan_scan(ScanRequest(**request), rig.config, True).expected_s
            frames, grid = raw.scene, raw.header.grid
            off_row = np.abs(grid.row_at(frames["direction_deg"][:, 1]) - frames["row"])
            rows = [frames[frames["row"] == row] for row in range(grid.rows)]
            spacings = np.concatenate([np.diff(np.sort(frame_cols(row, grid))) for row in rows])
            print(
                f"{seed:4}  {raw.duration_s:7.2f}  {expected_s:8.2f}  {len(frames):6}  "
                f"{frames['on_cell'].sum():7}  {np.sqrt(np.mean(errors**2)):10.3f}  {errors.max():5.2f}  "
                f"{off_row.max():7.2f}  {np.median(spacings):15.2f}  {spacings.max():5.2f}  "
                f"{spacings[spacings > 1.1].sum() / spacings.sum():8.0%}"
            )


if __name__ == "__main__":
    main()
