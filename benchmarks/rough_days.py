"""Does "good" mean right? Scans of sharp canopies with troubles drawn at random, against undisturbed ones.

python -m benchmarks.rough_days troubles|calm|clouds|wind|resumes [--count N] [--seed N] [--scenes FOLDER]
"""

import argparse
import logging
import tempfile
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from hscube.crop import crop_scene
from hscube.formats import write_cube
from scanner.devices import DeviceError
from scanner.geometry import plan_scan
from scanner.models import Config, NeedsUser, ScanRequest
from scanner.models.config import LightConfig
from scanner.processing.judging import judge
from testkit.rig import compute_reflectance, compute_restored, raw_of, temporary_rig
from testkit.scenes import closed_canopy, within
from testkit.troubles import Timeline, cast, scan_through, wrong_share

ROWS, COLS = 30, 40
MODES = [("sweep", 50), ("step", 50), ("sweep", 10)]
OF_THE_SKY = ("clouds", "short cloud")
TROUBLES = (*OF_THE_SKY, "panel shadow", "plot shadow", "wind", "slip", "unplug", "other plot", "card")
TROUBLES += ("backlash", "warm-up", "dark drift", "late hand")


def drawn(trouble, rng, rig, scan_s, other_scene):
    """Return the simulator's settings for this trouble, and its (seconds from the start, action) pairs."""
    at_s, change = rng.uniform(0, scan_s), rig.controls.change
    match trouble:
        case "clouds":
            return {"clouds": True}, []
        case "short cloud":
            return {}, [(at_s, partial(cast, rig, "all", rng.uniform(2, 8), rng.uniform(0.1, 0.5)))]
        case "panel shadow":
            seconds = rng.choice([rng.uniform(3, 20), 1e6])
            return {}, [(at_s, partial(cast, rig, "panel", seconds, rng.uniform(0.05, 0.3)))]
        case "plot shadow":
            band = {"width_deg": rng.uniform(1, 4), "heading_deg": rng.uniform(0, 360)}
            seconds = scan_s * rng.uniform(0.1, 1)
            return {}, [(at_s, partial(cast, rig, "plot", seconds, rng.uniform(0.1, 0.6), **band))]
        case "wind":
            return {"wind": True, "sway_deg": rng.uniform(0.03, 0.25)}, []
        case "slip":
            slip_deg = [*rng.permutation([np.exp(rng.uniform(np.log(0.5), np.log(8))), 0])]
            return {"slip_deg": slip_deg}, [(at_s, partial(rig.controls.inject, "lost_steps"))]
        case "unplug":
            return {}, [(at_s, partial(rig.controls.inject, "usb_unplug"))]
        case "other plot":  # a swap before the opening tie line is a scan of the other plot, and no splice
            return {}, [(max(at_s, 2.5), partial(change, scene=other_scene))]
        case "card":
            until_s = at_s + rng.choice([rng.uniform(1, 10), 1e6])
            return {}, [(at_s, partial(change, cover="white")), (until_s, partial(change, cover="none"))]
        case "backlash":
            return {"backlash_deg": rng.uniform(0.1, 1)}, []
        case "warm-up":
            return {"warm_up_dark_counts": rng.uniform(50, 500), "warm_up_gain": rng.uniform(-0.1, 0.1)}, []
        case "dark drift":
            return {"dark_drift_counts_per_s": rng.uniform(0.5, 4)}, []
    return {"hand_late_s": rng.uniform(2, 15)}, []


def request_for(mode, white="panel"):
    return {"rows": ROWS, "cols": COLS, "mode": mode[0], "exposures_ms": [mode[1]], "white": white}


@cache
def undisturbed(scene, mode, compute):
    with temporary_rig(scene=scene, seed=999) as rig:
        return compute(rig.scan(**request_for(mode)))


def rough_scan(rng, scene, other_scene, mode, white, troubles, compute, **simulation):
    """Return the verdict's label, the shares of wrong pixels and of values within 95%, and the time."""
    has_lamp = white == "target" and not set(troubles) & set(OF_THE_SKY)
    config, asked = Config(light=LightConfig(lamp=has_lamp)), request_for(mode, white)
    with temporary_rig(config, scene=scene, seed=int(rng.integers(1e6)), **simulation) as rig:
        rig.controls.change(clouds="clouds" in troubles)
        while white != "panel" and not rig.references.last_white():
            with suppress(NeedsUser):
                rig.capture("hand")
        scan_s, settings, actions = plan_scan(ScanRequest(**asked), rig.config, True).expected_s, {}, []
        for trouble in troubles:
            own, timed = drawn(trouble, rng, rig, scan_s, other_scene)
            settings |= own
            actions += timed
        rig.controls.change(**settings)
        folder = scan_through(rig, control=Timeline(rig, *actions), **asked)
        if not (folder / "raw.h5").exists() or not raw_of(folder).is_complete:
            return "paused", np.nan, np.nan, np.nan
        cube = compute_reflectance(folder)
        verdict = judge(cube)
        cube = cube if compute is compute_reflectance else compute(folder)
        core = within(cube, 420, 900).select(slice(2, -2), slice(2, -2), slice(None, None, 10))
        errors = core.values - rig.truth(folder, core.bands_nm)[2:-2, 2:-2]
        covered = np.mean(np.abs(errors) <= 1.96 * core.noise)
        wrong = wrong_share(cube, undisturbed(scene, mode, compute))
        return verdict.label, wrong, covered, raw_of(folder).duration_s / scan_s


def resumed(rng, scene, other_scene, mode, white):
    """Return whether a scan that loses its spectrometer goes on at another plot, and whether at its own."""
    asked = request_for(mode, white)
    with temporary_rig(scene=scene, seed=int(rng.integers(1e6)), clouds=bool(rng.random() < 0.3)) as rig:
        while white != "panel" and not rig.references.last_white():
            with suppress(NeedsUser):
                rig.capture("hand")
        scan_s = plan_scan(ScanRequest(**asked), rig.config, True).expected_s
        at_s = rng.choice([rng.uniform(1.5, 4), rng.uniform(4, 12), rng.uniform(5, 0.8 * scan_s)])
        unplug = partial(rig.controls.inject, "usb_unplug")
        with suppress(DeviceError):
            rig.scan(**asked, control=Timeline(rig, (at_s, unplug)))
        goes_on = []
        for plot in (other_scene, scene):
            rig.controls.change(scene=plot)
            before = len(raw_of(rig.folder / "scan").scene)
            with suppress(DeviceError, NeedsUser):
                rig.scan(**asked, control=UnplugWhenScanning(rig), confirmed=True)
            goes_on.append(len(raw_of(rig.folder / "scan").scene) > before)
        return at_s, *goes_on


class UnplugWhenScanning(Timeline):
    """Ends a scan soon after it has added a frame to its rows, which is all that needs to be seen."""

    def __init__(self, rig):
        super().__init__(rig)
        self._rig, self._before, self._looks = rig, len(raw_of(rig.folder / "scan").scene), 0

    def stop_requested(self):
        self._looks += 1
        if self._looks % 100 == 0 and len(raw_of(self._rig.folder / "scan").scene) > self._before:
            self._rig.controls.inject("usb_unplug")
        return False


def scene_pairs(folder, given, seed):
    """Return the files of scenes, each with another plot to mistake it for."""
    cubes = {f"crop-{each}": crop_scene(ROWS, COLS, seed + each, fine=True).cube for each in range(2)}
    cubes |= {f"closed-{each}": closed_canopy(ROWS, COLS, seed + each) for each in range(2)}
    cubes["sicker"] = closed_canopy(ROWS, COLS, seed, sickness=0.6)
    for name, cube in cubes.items():
        write_cube(folder / f"{name}.npz", cube)
    names = ("crop-0", "crop-1"), ("closed-0", "sicker"), ("closed-1", "closed-0")
    own = sorted(given.glob("*.npz")) if given else []
    return [tuple(folder / f"{name}.npz" for name in pair) for pair in names] + [
        *zip(own, own[1:] + own[:1], strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["troubles", "calm", "clouds", "wind", "resumes"])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", help="repeat just these scans of the draw")
    parser.add_argument("--white", nargs="+", default=["panel", "target", "hand"])
    parser.add_argument("--scenes", type=Path, help="a folder of .npz cubes, used beside the built-in crops")
    parser.add_argument("--restored", action="store_true", help="judge the restored cube, not the measured")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    compute, results = compute_restored if given.restored else compute_reflectance, []
    with tempfile.TemporaryDirectory() as folder:
        pairs = scene_pairs(Path(folder), given.scenes, given.seed)
        for number in given.only or range(given.count):
            rng = np.random.default_rng([given.seed, number])
            scenes, mode = pairs[number * len(pairs) // given.count], MODES[rng.integers(len(MODES))]
            white = str(rng.choice(given.white))
            print(f"{number:3} {scenes[0].stem:12} {mode[0]:5} {mode[1]:2} ms {white:6}", end=" ")
            if given.what == "resumes":
                results.append(resumed(rng, *scenes, mode, white))
                print(
                    "lost at {:.1f} s; spliced: {}; went on at its own plot: {}".format(*results[-1]),
                    flush=True,
                )
                continue
            troubles = {
                "troubles": rng.choice(TROUBLES, rng.integers(1, 3), False).tolist(),
                "clouds": ["clouds"],
            }
            troubles = troubles.get(given.what, [])
            results.append(
                rough_scan(rng, *scenes, mode, white, troubles, compute, wind=given.what == "wind")
            )
            print(
                troubles,
                "{}: {:.1%} wrong, {:.1%} within 95%, time x {:.2f}".format(*results[-1]),
                flush=True,
            )
    if given.what == "resumes":
        _, spliced, went_on = np.sum(results, axis=0)
        print(f"Of {len(results)}: {spliced:.0f} spliced, and {went_on:.0f} went on at their own plot.")
        return
    print(dict(Counter(label for label, *_ in results)))
    wrong, covered, _ = np.transpose([numbers for label, *numbers in results if label == "good"])
    print(
        f"Good: {len(wrong)} of {len(results)}. Of those, {np.sum(wrong > 0.01)} have over 1% wrong", end=" "
    )
    print(f"(most {wrong.max():.1%}); their intervals hold {covered.mean():.1%} (least {covered.min():.1%}).")


if __name__ == "__main__":
    main()
