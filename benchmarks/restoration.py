"""What the default restoration promises besides its score.

python -m benchmarks.restoration DATA [real] [intervals] [fluorescence] [false-features] [scale]
"""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import label, uniform_filter

import restore
from hscube.crop import crop_scene
from hscube.formats import read_cube
from hscube.light import FLAME_AXIS_NM, detected_sun
from restore.training.simulated_data import expose, noise_variance

WHITE_COUNTS_IN_10_MS = {"dim": 575, "bright": 2600}


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def on_flame(cube):
    """Return a scene of at most 45 x 90 pixels at the FLAME's channels, and their wavelengths."""
    stride = max(1, min(cube.values.shape[0] // 45, cube.values.shape[1] // 90))
    nm = FLAME_AXIS_NM[
        (max(404, cube.bands_nm[0]) <= FLAME_AXIS_NM) & (min(1000, cube.bands_nm[-1]) >= FLAME_AXIS_NM)
    ]
    return PchipInterpolator(cube.bands_nm, cube.values[::stride, ::stride][:45, :90], axis=2)(nm).astype(
        np.float32
    ), nm


def own_noise(values):
    """The usual estimates: second differences where the bands are dense, else regression on the others."""
    spectra = values.reshape(-1, values.shape[2]).astype(float)
    pixels, bands = spectra.shape
    if bands > 256 or pixels < 2 * bands:
        return rms(np.diff(spectra, 2)) / np.sqrt(6)
    precision = np.linalg.inv(np.cov(spectra.T))
    return float(np.sqrt(np.mean(pixels / (pixels - bands) / np.diag(precision))))


def real(data):
    """The truth here holds the cube's own noise, so only a larger added noise can be removed with gain."""
    print("| Cube | Own noise | Change / own noise | Gain, dB, at 2 and 10 times that | In the interval |")
    print("|---|---|---|---|---|")
    envi = [data / "envi/plantcv_corn.hdr", data / "envi/onepix_bip.hdr"]
    for path in [*sorted(data.glob("v*/*/*.npz")), *envi]:
        cube, rng = read_cube(path), np.random.default_rng(0)
        truth, noise = cube.values, own_noise(cube.values)
        change = rms(restore.denoise(truth, cube.bands_nm) - truth)
        gains, covered = [], []
        for std in (2 * noise, 10 * noise):
            restored, sigma = restore.estimate(truth + rng.normal(0, std, truth.shape), cube.bands_nm)
            gains.append(f"{20 * np.log10(std / rms(restored - truth)):.1f}")
            covered.append(f"{np.mean(np.abs(restored - truth) <= 1.96 * sigma):.0%}")
        cells = path.stem, f"{noise:.2g}", f"{change / noise:.3f}", ", ".join(gains), ", ".join(covered)
        print(f"| {' | '.join(cells)} |", flush=True)


def intervals(data):
    for path in sorted(data.glob("*/test/*.npz")):
        truth, nm = on_flame(read_cube(path))
        truth = np.clip(0.9 * truth / np.percentile(truth, 99.5), 0, 1)
        for light, counts in WHITE_COUNTS_IN_10_MS.items():
            restored, sigma = restore.estimate(
                expose(truth, counts * detected_sun(nm), np.random.default_rng(0)), nm
            )
            covered = np.mean(np.abs(restored - truth) <= 1.96 * sigma)
            print(f"{path.stem}, {light}: {covered:.1%} in the 95% interval")


def fluorescence(_, share=0.03, seeds=5):
    """Fluorescence adds the same light everywhere, so it shows as reflectance where the sun is weak."""
    scene = crop_scene(45, 90)
    truth, nm = on_flame(scene.cube)
    sun = detected_sun(nm)
    line = np.maximum(np.interp(nm, (755, 772), detected_sun(np.array([755, 772]))) / sun - 1, 0) * (
        abs(nm - 763.5) < 8.5
    )
    for side, light in product((8, 16), WHITE_COUNTS_IN_10_MS):
        cover = uniform_filter(scene.leaves.astype(float), side, mode="constant")
        top, left = np.maximum(np.array(np.unravel_index(cover.argmax(), cover.shape)) - side // 2, 0)
        patch = np.zeros_like(scene.leaves)
        patch[top : top + side, left : left + side] = True
        glow = (
            share * (patch & scene.leaves)[..., None] * truth[..., [np.searchsorted(nm, 755)]] * line
        ).astype(np.float32)
        white = WHITE_COUNTS_IN_10_MS[light] * sun
        kept = []
        for seed in range(seeds):
            plain = expose(truth, white, np.random.default_rng(seed))
            kept.append(
                np.vdot(restore.denoise(plain + glow, nm) - restore.denoise(plain, nm), glow)
                / np.vdot(glow, glow)
            )
        sigmas = np.sqrt(np.sum(glow**2 / noise_variance(truth, white)))
        print(
            f"{share:.0%} fluorescence in {side} x {side} pixels, {light} "
            f"(peak {glow.max():.3f}, {sigmas:.1f} sigma in all): "
            f"{np.mean(kept):.2f} kept, {min(kept):.2f} at worst",
            flush=True,
        )


def false_features(_, seeds=5):
    """Count the spots of 5 sigma or more that restoration invents in a scene that has none."""
    truth, nm = on_flame(crop_scene(45, 90).cube)
    truth = np.broadcast_to(truth.mean(axis=(0, 1)), truth.shape)
    white = WHITE_COUNTS_IN_10_MS["bright"] * detected_sun(nm)
    counts = []
    for seed in range(seeds):
        error = (restore.denoise(expose(truth, white, np.random.default_rng(seed)), nm) - truth) / np.sqrt(
            noise_variance(truth, white)
        )
        energy = np.sum(error**2, axis=2)
        spots = label(energy > 0.5)[0]
        counts.append(int(np.sum(np.bincount(spots.ravel(), energy.ravel())[1:] > 25)))
    print(f"False features in a plain 45 x 90 scene: {counts}")


def timed(rows, cols, bands):
    """Return the best of two runs in wall and CPU seconds, and the peak memory in MB (Linux only)."""
    crop = crop_scene(45, 90).cube
    scene = crop.values[np.ix_(np.arange(rows) % 45, np.arange(cols) % 90)].astype(np.float16)
    nm = np.linspace(404, 1000, bands)
    cube, rng = np.empty((rows, cols, bands), np.float32), np.random.default_rng(0)
    for row in range(rows):
        cube[row] = expose(
            PchipInterpolator(crop.bands_nm, scene[row], axis=1)(nm), 2600 * detected_sun(nm), rng
        )
    del scene
    restore.warm_up()
    times = []
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        restore.estimate(cube, nm)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return *np.min(times, axis=0), int(
        re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    ) / 1e3


def scale(_):
    for shape in ((45, 90, 2500), (142, 285, 2500), (512, 512, 31)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a process each, for its peak memory
            wall_s, cpu_s, peak_mb = pool.submit(timed, *shape).result()
        limit_mb = 4 * 4e-6 * np.prod(shape) + 500
        print(
            f"{shape}: {wall_s:.2f} s, {cpu_s:.2f} s of CPU, peak {peak_mb:.0f} MB (limit {limit_mb:.0f})",
            flush=True,
        )


def main():
    parts = {
        each.__name__.replace("_", "-"): each
        for each in (real, intervals, fluorescence, false_features, scale)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given.data)


if __name__ == "__main__":
    main()
