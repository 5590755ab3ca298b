"""Redraw the paper's Tables 1 to 4 and its curve of quality against shots, beside the published figures."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from cassi.aperture import Aperture, blue_noise
from cassi.blocks import check_block_size
from cassi.camera import Camera, sensor_response
from cassi.cubes import Scene
from cassi.design import Design
from cassi.evaluation import psnr_db, quality, reconstruction
from cassi.paper.algorithms import PASSES_PER_REPEAT, Study
from cassi.paper.coherence import design_coherence, literal_j, mean_square_cosine, mutual_coherence, sensed
from cassi.paper.dictionary import ink_svd, orthogonal_dictionary
from cassi.paper.sparse_design import SparseDesign
from hscube.atomic import replacing
from hscube.cube import Array

# The figures that Tao et al. (2020) print, by the names of their tables' rows.
_SYSTEMS = ("SD-mono", "SD-RGB", "DD-mono", "DD-RGB")

# Table 1: (mu, J) for each of the systems.
_PUBLISHED_COHERENCE = {
    "K-SVD, random": ((1, 0.9872), (1, 0.9857), (1, 0.9848), (1, 0.9817)),
    "INK-SVD, random": ((0.9537, 0.6709), (0.9408, 0.6400), (0.9176, 0.5675), (0.8507, 0.5016)),
    "K-SVD, blue noise": ((1, 0.9838), (1, 0.9824), (1, 0.9822), (1, 0.9801)),
}

# Table 2.
_PUBLISHED_J = {
    "CA0 D0": 0.9817,
    "CA1 D0": 0.9805,
    "CA0 D1": 0.8267,
    "CA1 D1": 0.8116,
    "CA2 D1": 0.8096,
    "CA2 D2": 0.8189,
}

# Tables 2 to 4: PSNR in dB, SSIM and SAM, each the mean over the paper's three images.
_PUBLISHED_QUALITY = {
    "CA0 D0": (34.60, 0.9864, 0.132),
    "CA1 D0": (35.27, 0.9884, 0.124),
    "CA0 D1": (40.12, 0.9960, 0.067),
    "CA1 D1": (40.43, 0.9962, 0.064),
    "CA2 D1": (40.46, 0.9963, 0.064),
    "CA2 D2": (40.82, 0.9965, 0.061),
    "SD-mono": (33.17, 0.9822, 0.116),
    "SD-RGB": (34.87, 0.9874, 0.108),
    "DD-mono": (34.15, 0.9847, 0.133),
    "DD-RGB": (34.92, 0.9875, 0.127),
    "SD-mono, OD": (34.92, 0.9864, 0.106),
    "SD-mono, BN": (35.35, 0.9890, 0.105),
    "DD-RGB, optimised": (40.82, 0.9965, 0.061),
    "0.001, plain": (34.90, 0.9875, 0.127),
    "0.001, optimised": (40.68, 0.9964, 0.063),
    "0.005, plain": (34.27, 0.9817, 0.133),
    "0.005, optimised": (38.36, 0.9940, 0.089),
    "0.01, plain": (33.44, 0.9822, 0.150),
    "0.01, optimised": (35.93, 0.9894, 0.129),
}

FILES = ("tables.md", "shots.png")
NOISE_STDS = (0.001, 0.005, 0.01)
CURVE_SHOTS = (1, 2, 3, 5, 10)
_DRAWS = 3
_BASELINE_PASSES = 3
_QUALITY_HEADINGS = ("PSNR dB / SSIM / SAM", "published")

_PREFACE = """# The paper's tables, redrawn

Tao, Zhu, Sun, Wu and Zheng (2020), doi:10.1364/OE.396260. Our figures are means over {scenes} scene(s), and
the published ones over the paper's three, which are other scenes: compare differences between rows.

Run with {recipe}.

A dagger marks a table with figures whose definition differs from the paper's:

- **Coherence** is Jc, the mean squared cosine between the columns of H D, over {draws} random masks. The
  paper does not say how it normalises its J, and draws 1,000.
- **SSIM** is in 7 x 7 windows, averaged over the bands. The paper's is probably one global window.
- **The sensor** is {sensor}. The paper's is a Foveon, whose curves it does not give.
- **The mask layout** is {layout}. The paper's is per-block, which cannot be built; it also idealises a
  single disperser, by giving each block its own detector.
"""


class Tables:
    """With `literal`, cells also show J and SSIM as the paper prints their formulas."""

    def __init__(self, study: Study, camera: Camera, scenes: Sequence[Scene], literal: bool) -> None:
        """`camera` is the dual-disperser RGB one; the other three systems follow from it."""
        self._study, self._scenes, self._literal, self._camera = study, scenes, literal, camera
        mono = sensor_response("mono", camera.wavelengths_nm)
        self._cameras = {
            name: Camera(
                "single" if name.startswith("SD") else "dual",
                camera.wavelengths_nm,
                mono if name.endswith("mono") else camera.response,
                camera.step,
            )
            for name in _SYSTEMS
        }
        check_block_size(self._cameras["SD-RGB"], study.recipe.shots)
        check_block_size(self._cameras["SD-mono"], max(CURVE_SHOTS))
        self._steps = study.algorithm_2(camera, study.recipe.shots)
        self._optimised = study.design(camera, self._steps[-1].aperture, self._steps[-1].dictionary)

    def write(self, folder: Path, sensor: str, optimised_shots: Sequence[int]) -> str:
        """Write `FILES` and return the text. The curve runs Algorithm 2 for each of `optimised_shots`."""
        recipe = self._study.recipe
        sizes = (
            f"{recipe.shots} shots, {recipe.atoms} atoms, {recipe.blocks} training blocks, "
            f"sparsity {recipe.sparsity or 'tuned'}, {recipe.population} x {recipe.generations} generations, "
            f"at most {recipe.rounds} round(s), seed {recipe.seed}"
        )
        parts = [
            _PREFACE.format(
                scenes=len(self._scenes), recipe=sizes, draws=_DRAWS, sensor=sensor, layout=recipe.layout
            )
        ]
        if self._literal:
            parts.append("In brackets: J = ||A^T A - I||^2 as printed, and the SSIM of one global window.\n")
        tables = self._coherence, self._progress, self._systems, self._noise
        parts += [table() for table in tqdm(tables, desc="tables")]
        curves = self._curves(optimised_shots)
        rows = [
            [name, *(f"{curve[k]:.2f}" if k in curve else "" for k in CURVE_SHOTS)]
            for name, curve in curves.items()
        ]
        parts.append(_table("PSNR in dB against shots", ["design", *map(str, CURVE_SHOTS)], rows))
        parts.append(
            "In the paper's plot, one optimised shot equals 5 to over 10 plain ones.\n\n![](shots.png)\n"
        )
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / FILES[0]) as partial:
            partial.write_text("\n".join(parts), encoding="utf-8")
        with replacing(folder / FILES[1]) as partial:
            _plot(curves).savefig(partial, dpi=110)
        return "\n".join(parts)

    def _coherence(self) -> str:
        study, shots, first = self._study, self._study.recipe.shots, self._study.first_dictionary
        ink = study.stages.run(ink_svd, study.blocks, first, _BASELINE_PASSES)
        rows = []
        for (name, theirs), dictionary in zip(_PUBLISHED_COHERENCE.items(), (first, ink, first), strict=True):
            cells = []
            for camera in self._cameras.values():
                draws = [study.random_mask(camera, shots, draw) for draw in range(_DRAWS)]
                masks = [self._blue_noise_mask(camera)] if "blue" in name else draws
                matrices = (matrix for mask in masks for matrix in sensed(camera, mask, dictionary))
                mu, jc = np.mean([(mutual_coherence(a), mean_square_cosine(a)) for a in matrices], axis=0)
                cells.append(f"{mu:.4f} / {jc:.4f}{self._printed_j(camera, masks[0], dictionary)}")
            rows.append([f"{name}, mu(D) = {mutual_coherence(dictionary):.2f}", *cells])
            rows.append(["published", *(f"{mu:g} / {j:.4f}" for mu, j in theirs)])
        return _table("Table 1: coherence, mu / J †", ["dictionary, mask", *self._cameras], rows)

    def _progress(self) -> str:
        study, camera, (start, *later) = self._study, self._camera, self._steps
        states = {step.name: (step.aperture, step.dictionary) for step in (start, later[0])}
        states["CA0 D1"] = start.aperture, study.better_dictionary(camera, start.aperture, start.dictionary)
        states |= {step.name: (step.aperture, step.dictionary) for step in later[1:]}
        passes, rounds = study.recipe.repeats * PASSES_PER_REPEAT, len(later) // 2
        states[f"control for CA0 D1: {passes} plain K-SVD passes"] = start.aperture, study.equal_passes(1)
        states[f"control for {later[-1].name}: {rounds * passes} plain passes"] = (
            later[-1].aperture,
            study.equal_passes(rounds),
        )
        rows = [
            [
                name,
                f"{design_coherence(camera, *state):.4f}{self._printed_j(camera, *state)}",
                str(_PUBLISHED_J.get(name, "")),
                *self._scored(name, study.design(camera, *state))[1:],
            ]
            for name, state in states.items()
        ]
        rows += [[name, "", "", *cells] for name, *cells in self._controls(0.0)]
        return _table(
            "Table 2: DD-RGB through Algorithm 2 †", ["step", "Jc", "published J", *_QUALITY_HEADINGS], rows
        )

    def _systems(self) -> str:
        study, single = self._study, self._cameras["SD-mono"]
        designs = {name: self._plain(name, study.recipe.shots) for name in self._cameras}
        orthogonal = study.stages.run(orthogonal_dictionary, study.blocks, _BASELINE_PASSES)
        designs["SD-mono, OD"] = study.design(single, designs["SD-mono"].aperture, orthogonal)
        designs["SD-mono, BN"] = study.design(single, self._blue_noise_mask(single), study.first_dictionary)
        designs["DD-RGB, optimised"] = self._optimised
        rows = [
            [*self._scored(name, design), f"{self._psnr(design.linear()):.2f}"]
            for name, design in designs.items()
        ]
        tuned = self._optimised.tuned(study.held_out, 0.0)
        rows.append([*self._scored(f"DD-RGB, optimised, sparsity tuned to {tuned.sparsity}", tuned), ""])
        rows.append([*self._scored("no mask (control)", tuned.control()), ""])
        return _table("Table 3: systems †", ["system", *_QUALITY_HEADINGS, "linear estimator, dB"], rows)

    def _noise(self) -> str:
        designs = {"plain": self._plain("DD-RGB", self._study.recipe.shots), "optimised": self._optimised}
        rows = []
        for std in NOISE_STDS:
            rows += [self._scored(f"{std}, {name}", design, std) for name, design in designs.items()]
            rows += [[f"{std}, {name}", *cells] for name, *cells in self._controls(std)]
        return _table("Table 4: DD-RGB with noise †", ["sigma, design", *_QUALITY_HEADINGS], rows)

    def _curves(self, optimised_shots: Sequence[int]) -> dict[str, dict[int, float]]:
        families: dict[str, dict[int, Design]] = {
            name: {shots: self._plain(name, shots) for shots in CURVE_SHOTS} for name in ("SD-mono", "DD-RGB")
        }
        ends = {shots: self._study.algorithm_2(self._camera, shots)[-1] for shots in optimised_shots}
        families["DD-RGB, optimised"] = {
            shots: self._study.design(self._camera, end.aperture, end.dictionary)
            for shots, end in ends.items()
        }
        families["DD-RGB, linear estimator"] = {
            shots: design.linear() for shots, design in families["DD-RGB"].items()
        }
        families["no mask (control)"] = {1: self._optimised.control()}
        return {
            name: {shots: self._psnr(design) for shots, design in family.items()}
            for name, family in tqdm(families.items(), desc="shots curve")
        }

    def _plain(self, system: str, shots: int) -> SparseDesign:
        camera = self._cameras[system]
        return self._study.design(
            camera, self._study.random_mask(camera, shots), self._study.first_dictionary
        )

    def _blue_noise_mask(self, camera: Camera) -> Aperture:
        recipe = self._study.recipe
        return blue_noise(self._study.random_mask(camera, recipe.shots), np.random.default_rng(recipe.seed))

    def _printed_j(self, camera: Camera, aperture: Aperture, dictionary: Array) -> str:
        if not self._literal:
            return ""
        return f" ({np.mean([literal_j(a) for a in sensed(camera, aperture, dictionary)]):.3g})"

    def _controls(self, noise_std: float) -> list[list[str]]:
        controls = {
            "linear estimator": self._optimised.linear(),
            "no mask (control)": self._optimised.control(),
        }
        return [self._scored(name, design, noise_std) for name, design in controls.items()]

    def _scored(self, name: str, design: Design, noise_std: float = 0.0) -> list[str]:
        scores = [astuple(quality(reconstruction(design, scene, noise_std), scene)) for scene in self._scenes]
        *ours, global_ssim = np.mean(scores, axis=0)
        cell, theirs = "{:.2f} / {:.4f} / {:.3f}", _PUBLISHED_QUALITY.get(name)
        return [
            name,
            cell.format(*ours) + f" ({global_ssim:.4f})" * self._literal,
            cell.format(*theirs) if theirs else "",
        ]

    def _psnr(self, design: Design) -> float:
        return float(np.mean([psnr_db(reconstruction(design, scene), scene) for scene in self._scenes]))


def _table(title: str, headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))
    return f"## {title}\n\n{''.join(lines)}"


def _plot(curves: dict[str, dict[int, float]]) -> Figure:
    figure = Figure(figsize=(8.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        (line,) = axes.plot(list(curve), list(curve.values()), "o-", label=name)
        if name in _PUBLISHED_QUALITY:
            axes.plot(3, _PUBLISHED_QUALITY[name][0], "x", color=line.get_color(), markersize=9)
    axes.plot([], [], "kx", label="published, on other scenes")
    axes.set(xlabel="shots", ylabel="PSNR, dB", xticks=CURVE_SHOTS)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure
