"""How close scans come to the built-in crop, which no network has trained on, against the time they take.

python -m benchmarks.scan_quality [--scene CUBE] [--plot docs/images/quality-vs-time.png]
"""

import argparse
from pathlib import Path

import numpy as np

from hscube.bands import bin_bands
from hscube.cube import Cube
from testkit.rig import compute_reflectance, compute_restored, raw_of, temporary_rig
from testkit.scenes import within

EXPOSURES_MS = {"sweep": (3.8, 10, 50), "step": (10, 50, 200)}
PAPER_S = {"paper, 10 ms": 172, "paper, 200 ms": 941}


def decibels(rig, folder, cube):
    """Return the PSNR of 10 nm bands over 420-900 nm, without a border of two pixels."""
    cube = within(cube, 420, 900)
    errors = bin_bands(Cube(cube.values - rig.truth(folder, cube.bands_nm), cube.bands_nm), 10).values
    return -10 * np.log10(np.mean(errors[2:-2, 2:-2] ** 2))


def score(scene, mode, exposure_ms):
    """Return a 45 x 90 scan's duration, and the PSNR of its measured and its restored cube."""
    with temporary_rig(scene=scene) as rig:
        folder = rig.scan(rows=45, cols=90, exposures_ms=[exposure_ms], mode=mode)
        measured, restored = (
            decibels(rig, folder, each(folder)) for each in (compute_reflectance, compute_restored)
        )
        seconds = raw_of(folder).duration_s
    print(f"{mode} {exposure_ms} ms: {seconds:.1f} s, measured {measured:.1f} dB, restored {restored:.1f} dB")
    return seconds, measured, restored


def plot(scores, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7.5, 4.6), layout="constrained").subplots()
    for mode, colour in (("sweep", "tab:green"), ("step", "tab:blue")):
        seconds, measured, restored = zip(*scores[mode], strict=True)
        axes.plot(seconds, restored, "o-", color=colour, label=f"{mode}, restored")
        axes.plot(seconds, measured, "o--", color=colour, markerfacecolor="white", label=f"{mode}, measured")
        for exposure_ms, *point in zip(EXPOSURES_MS[mode], seconds, restored, strict=True):
            offset = (-6, 7) if mode == "sweep" else (4, -13)
            axes.annotate(
                f"{exposure_ms} ms",
                point,
                offset,
                textcoords="offset points",
                color=colour,
                ha="right" if mode == "sweep" else "left",
            )
    for label, seconds in PAPER_S.items():
        axes.axvline(seconds, color="grey", linestyle=":")
        axes.text(
            seconds,
            0.02,
            f"{label}: {seconds} s ",
            rotation=90,
            ha="right",
            transform=axes.get_xaxis_transform(),
        )
    axes.set(
        xscale="log",
        xlabel="Scan time of 45 x 90 pixels (s)",
        ylabel="PSNR of 10 nm bands, 420-900 nm (dB)",
    )
    axes.set_xticks([20, 50, 100, 200, 500, 1000, 2000], [20, 50, 100, 200, 500, 1000, 2000])
    axes.margins(0.13, 0.1)
    axes.figure.legend(loc="outside upper center", ncols=4, fontsize="small")
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", type=Path)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    scores = {mode: [score(given.scene, mode, each) for each in own] for mode, own in EXPOSURES_MS.items()}
    if given.plot:
        plot(scores, given.plot)


if __name__ == "__main__":
    main()
