"""The experiment's table, and its plot of quality by wavelength."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hscube.atomic import replacing
from hscube.cube import Array
from restore.paper.experiment import Result
from restore.scores import score_table

TABLE, PLOT = "table.md", "quality-by-wavelength.png"
_CAUTION = "The networks had too little training to converge, so these rows do not rank them."
_CONVERGED_STEPS = 3000  # about 300 epochs of the paper's 44 cubes


def write_report(results: Sequence[Result], centres_nm: Array, folder: Path) -> str:
    """Write the table and the plot, and return the table. `results` begins with the input's."""
    trained = [each for each in results if each.run]
    budgets = {
        each.name: f"{each.parameters:,} parameters, {each.steps:,} steps, {each.seconds:.0f} s"
        for each in trained
    }
    table = score_table({each.name: each.scores for each in results}, {"Size and training": budgets})
    if any(each.steps < _CONVERGED_STEPS for each in trained):
        table += f"\n\n{_CAUTION}"
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / TABLE) as path:
        path.write_text(table + "\n", "utf-8")
    # Plot each network's best run by validation score. Choosing by test score would flatter it.
    best = {
        each.run.network: each for each in sorted(trained, key=lambda each: each.validation_db) if each.run
    }
    baselines = [each for each in results if not each.run]
    with replacing(folder / PLOT) as path:
        _plot([*baselines, *best.values()], centres_nm).savefig(path, dpi=110)
    return table


def _plot(results: Sequence[Result], centres_nm: Array) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    for result in results:
        label = f"{result.name} ({result.steps:,} steps)" if result.run else result.name
        if result.run and len(centres_nm) > 2:
            correlation = np.corrcoef(result.psnr_by_group, results[0].psnr_by_group)[0, 1]
            label += f", r = {correlation:.2f} with input"
        style = ".-" if result.run else ".--"
        upper.plot(centres_nm, result.psnr_by_group, style, label=label, markersize=4)
        lower.plot(centres_nm, result.ssim_by_group, style, markersize=4)
    upper.set(ylabel="PSNR (dB)", title="Short exposure against long, for each group of 20 channels")
    lower.set(ylabel="SSIM", xlabel="Wavelength (nm)")
    for axes in (upper, lower):
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
