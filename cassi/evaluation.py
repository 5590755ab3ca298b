"""Try a design on a scene with a peak of 1: the reconstruction, the paper's scores and a picture."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cassi.cubes import Scene
from cassi.design import Design
from hscube.atomic import replacing
from hscube.colour import NO_DATA_RGB
from hscube.cube import Array, Cube, Flag, FlagBits
from hscube.formats import write_cube
from hscube.formats.png import picture
from hscube.metrics import ssim

FILES = ("snapshots.npz", "reconstruction.h5", "metrics.json", "picture.png")


@dataclass(frozen=True)
class Quality:
    psnr_db: float  # from one mean square error over the whole cube
    ssim: float  # in 7 x 7 windows, averaged over the bands
    sam_rad: float
    global_ssim: float  # with the whole cube as one window, which the paper seems to use


def reconstruction(design: Design, scene: Scene, noise_std: float = 0.0, seed: int = 0) -> Array:
    """Photograph the scene with the design, and return the cube that it reconstructs."""
    rows, cols = scene.known.shape
    return design.reconstruct(design.capture(scene.values, noise_std, seed), noise_std)[:rows, :cols]


def psnr_db(estimate: Array, scene: Scene) -> float:
    return float(-10 * np.log10(np.square(estimate - scene.values)[scene.known].mean(dtype=float) + 1e-20))


def quality(estimate: Array, scene: Scene) -> Quality:
    """Score the known pixels. Only the windowed SSIM includes the others, with their filled-in values."""
    ours, truth = estimate[scene.known].astype(float), scene.values[scene.known].astype(float)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(truth, axis=1)
    cosines = ((ours * truth).sum(axis=1) / np.maximum(lengths, 1e-30))[truth.any(axis=1)]
    sam_rad = float(np.arccos(cosines.clip(-1, 1)).mean())
    return Quality(psnr_db(estimate, scene), ssim(estimate, scene.values), sam_rad, _global_ssim(ours, truth))


def _global_ssim(x: Array, y: Array) -> float:
    """SSIM with one window over everything, and the constants of Wang et al. (2004)."""
    c1, c2, mean_x, mean_y = 0.01**2, 0.03**2, x.mean(), y.mean()
    structure = (2 * ((x * y).mean() - mean_x * mean_y) + c2) / (x.var() + y.var() + c2)
    return float(structure * (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1))


def simulate(design: Design, scene: Scene, noise_std: float, seed: int, folder: Path) -> dict[str, Quality]:
    """Write `FILES` in the scene's own units. `noise_std` is a share of its peak. Return the scores."""
    designs = {"design": design, "linear estimator": design.linear(), "no mask (control)": design.control()}
    estimates = {name: reconstruction(each, scene, noise_std, seed) for name, each in designs.items()}
    scores = {name: quality(estimate, scene) for name, estimate in estimates.items()}
    snapshots, bands_nm = design.capture(scene.values, noise_std, seed), design.camera.wavelengths_nm

    folder.mkdir(parents=True, exist_ok=True)
    snapshots_file, cube_file, metrics_file, picture_file = (folder / name for name in FILES)
    with replacing(snapshots_file) as partial:
        np.savez(partial, snapshots=snapshots * scene.peak, noise_std=noise_std * scene.peak)
    values = np.where(scene.known[..., None], estimates["design"] * scene.peak, np.nan)
    flags = np.isnan(values) * FlagBits(Flag.MISSING)
    attrs = {"cassi_design": json.dumps(design.about), "cassi_noise_std": noise_std * scene.peak}
    write_cube(cube_file, Cube(values, bands_nm, flags=flags, attrs=attrs), overwrite=True)
    setting = {"shots": design.aperture.shots, "layout": design.aperture.layout, "noise_std": noise_std}
    setting |= {"peak": scene.peak, "pixels_left_out": int((~scene.known).sum())}
    with replacing(metrics_file) as partial:
        partial.write_text(
            json.dumps(setting | {name: asdict(score) for name, score in scores.items()}, indent=1)
        )
    with replacing(picture_file) as partial:
        _figure(scene, snapshots, estimates, scores["design"], bands_nm).savefig(partial, dpi=100)
    return scores


def _figure(
    scene: Scene, snapshots: Array, estimates: dict[str, Array], score: Quality, bands_nm: Array
) -> Figure:
    figure = Figure(figsize=(13, 8), layout="constrained")
    top, (error_axes, *spectrum_axes) = figure.subplots(2, 3)
    # One picture of both, so that they share an exposure.
    truth_rgb, estimate_rgb = np.hsplit(
        picture(Cube(np.hstack([scene.values, estimates["design"]]), bands_nm)), 2
    )
    truth_rgb[~scene.known] = estimate_rgb[~scene.known] = NO_DATA_RGB
    first = snapshots[0] if snapshots.shape[3] == 3 else snapshots[0].sum(axis=2)
    views = {
        "Scene" if scene.known.all() else "Scene (magenta: missing or flagged)": truth_rgb,
        f"Snapshot 1 of {len(snapshots)}": (first / first.max()).clip(0, 1) ** (1 / 2.2),
        f"Reconstruction, {score.psnr_db:.1f} dB": estimate_rgb,
    }
    for axes, (title, view) in zip(top, views.items(), strict=True):
        axes.imshow(view, cmap="gray")
        axes.set_title(title)
    errors = np.where(
        scene.known, np.sqrt(np.square(estimates["design"] - scene.values).mean(axis=2)), np.nan
    )
    figure.colorbar(error_axes.imshow(errors, cmap="magma", vmin=0), shrink=0.8)
    error_axes.set_title("rms error, as a share of the peak")

    brightness = scene.values.mean(axis=2)
    known_brightness = brightness[scene.known]
    bright = brightness >= float(np.median(known_brightness))
    lit = np.argwhere(scene.known & bright)
    ranked = lit[np.argsort(errors[tuple(lit.T)])]
    for axes, label, share in zip(
        spectrum_axes, ("Median error", "99th percentile"), (0.5, 0.99), strict=True
    ):
        row, col = ranked[int(share * len(ranked))]
        axes.plot(bands_nm, scene.peak * scene.values[row, col], "k", linewidth=3, label="scene")
        for (name, estimate), style in zip(estimates.items(), ("C1-", "C0--", "C7:"), strict=True):
            axes.plot(bands_nm, scene.peak * estimate[row, col], style, label=name)
        axes.set(title=f"{label}: row {row}, column {col}", xlabel="wavelength, nm")
    spectrum_axes[0].legend()
    return figure
