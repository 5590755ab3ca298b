"""How close scans come to real scenes, and a plot of quality against scan time.

python -m benchmarks.scan_quality DATA [--plot docs/images/quality-vs-time.png]
"""

import argparse
from pathlib import Path

from firmware_sim.scene import load_scene
from hscube.metrics import nsad, psnr
from restore import restore_cube
from testkit.rig import compute_reflectance, raw_of, temporary_rig
from testkit.scenes import blurred, within

SCENES = ("test/salinas_a", "train/samson", "train/aviris_vegetation")
EXPOSURES_MS = (4, 10, 50, 200)
PAPER_S = {"paper, 10 ms": 172, "paper, 200 ms": 941}


def score(scene, mode, exposure_ms):
    """Return a 45 x 90 scan's duration, and the PSNR of its measured and its restored cube."""
    with temporary_rig(scene=scene) as rig:
        folder = rig.scan(rows=45, cols=90, exposures_ms=[exposure_ms], mode=mode)
        measured = compute_reflectance(folder)
        cubes = [within(cube, 420, 880) for cube in (measured, restore_cube(measured))]
        truth = rig.truth(folder, cubes[0].bands_nm)
        return raw_of(folder).duration_s, *(psnr(cube.values, truth) for cube in cubes)


def plot(scene, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7.5, 4.6), layout="constrained").subplots()
    for mode, colour in (("sweep", "tab:green"), ("step", "tab:blue")):
        seconds, measured, restored = zip(*(score(scene, mode, each) for each in EXPOSURES_MS), strict=True)
        axes.plot(seconds, restored, "o-", color=colour, label=f"{mode}, restored")
        axes.plot(seconds, measured, "o--", color=colour, markerfacecolor="white", label=f"{mode}, measured")
        for exposure_ms, *point in zip(EXPOSURES_MS, seconds, measured, restored, strict=True):
            print(f"{mode} {exposure_ms} ms: {point[0]:.1f} s, {point[1]:.1f} dB, restored {point[2]:.1f}")
            offset = (-6, 7) if mode == "sweep" else (4, -13)
            axes.annotate(
                f"{exposure_ms} ms",
                point[::2],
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
        ylabel="PSNR against the scene, 420-880 nm (dB)",
    )
    axes.set_xticks([20, 50, 100, 200, 500, 1000, 2000], [20, 50, 100, 200, 500, 1000, 2000])
    axes.margins(0.13, 0.1)
    axes.figure.legend(loc="outside upper center", ncols=4, fontsize="small")
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--scenes", nargs="*", default=SCENES)
    given = parser.parse_args()
    samson = load_scene(given.data / "vnir/train/samson.npz")
    if given.plot:
        return plot(blurred(samson, 1.5, (45, 90)), given.plot)

    with temporary_rig(scene=blurred(samson, 4)) as rig:
        folder = rig.scan(rows=30, cols=40)
        cube = within(compute_reflectance(folder), 450, 850)
        print(f"samson, 30 x 40 at 10,50,200: NSAD {nsad(cube.values, rig.truth(folder, cube.bands_nm)):.2%}")
    for name in given.scenes:
        scene = blurred(load_scene(given.data / f"vnir/{name}.npz"), 1.5, (45, 90))
        sweep_s, _, sweep_db = score(scene, "sweep", 10)
        step_s, step_db, _ = score(scene, "step", 200)
        print(
            f"{name}: restored 10 ms sweep {sweep_db:.1f} dB in {sweep_s:.1f} s, "
            f"measured 200 ms step {step_db:.1f} dB in {step_s:.0f} s: {sweep_db - step_db:+.1f} dB"
        )
    return None


if __name__ == "__main__":
    main()
