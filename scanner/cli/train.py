"""hsscan train: weights for your rig, the paper's experiment, and the shipped weights."""

from collections.abc import Iterable
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError
from restore import METHODS, method_named
from restore.paper import choices
from scanner.cli import shared_options as shared

if TYPE_CHECKING:
    from torch import nn

    from hscube.training.loop import Outcome

_MINUTES = click.FloatRange(0, 7 * 24 * 60, min_open=True)
_steps = click.option(
    "--steps", type=click.IntRange(1), help="Stop after this many steps, if that comes first."
)


_method = click.option("--method", default="default", metavar="NAME", help=f"{' or '.join(METHODS)}.")
_spectra = click.option(
    "--spectra", required=True, type=shared.EXISTING, help="An .npz with `reflectance` (spectrum, band)."
)
_weights_options = shared.stacked(
    click.option("--out", required=True, type=shared.PATH, help="The .safetensors file to write."),
    click.option("--minutes", default=10.0, type=_MINUTES, help="The training time."),
    _steps,
    click.option("--resume", is_flag=True, help="Carry on an interrupted run from its checkpoint."),
    shared.overwrite,
)


def _checkpoint(out: Path, inputs: Iterable[Path], method: str, resume: bool, overwrite: bool) -> Path:
    """Return where the run keeps its state, once it is certain that nothing will be lost unasked."""

    shared.check_outputs([out], inputs, overwrite, ".safetensors")
    checkpoint = out.with_suffix(f".{method}.checkpoint")
    if resume and not checkpoint.exists():
        raise InputError(f"There is nothing to resume: {checkpoint} does not exist.")
    if not resume and checkpoint.exists():
        raise InputError(f"An interrupted run left {checkpoint}. Add --resume, or delete it to start again.")
    return checkpoint


@click.group()
def train() -> None:
    """Train restoration networks."""


@train.command()
@click.argument("scans", nargs=-1, type=shared.EXISTING)
@click.option(
    "--pair",
    "files",
    multiple=True,
    type=(shared.EXISTING, shared.EXISTING),
    metavar="SHORT LONG",
    help="Two cubes of one scene.",
)
@click.option(
    "--short-ms",
    type=click.FloatRange(0, min_open=True),
    help="The input exposure.  [default: each scan's shortest]",
)
@click.option(
    "--group-by", default="day", type=click.Choice(["day", "site", "scan"]), help="What is held out whole."
)
@click.option(
    "--hold-out", multiple=True, metavar="GROUP", help="A day or site to judge by.  [default: the last fifth]"
)
@click.option("--from-scratch", is_flag=True, help="Start from new weights, not the shipped ones.")
@_method
@_weights_options
def rig(
    scans: tuple[Path, ...],
    files: tuple[tuple[Path, Path], ...],
    short_ms: float | None,
    group_by: str,
    hold_out: tuple[str, ...],
    from_scratch: bool,
    out: Path,
    method: str,
    minutes: float,
    steps: int | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Fine-tune on your own interleaved SCANS, or on pairs of cubes."""
    method = method_named(method)
    if not scans and not files:
        raise click.UsageError("Give scan folders, or --pair SHORT LONG.")
    checkpoint = _checkpoint(out, chain(*files), method, resume, overwrite)

    from hscube.training.loop import Budget, best_device
    from restore.scores import score_table
    from restore.training.fine_tuning import advice, judge, train_on_pairs
    from restore.training.pairs import split
    from restore.weights import save_weights
    from scanner.cli.training_data import file_pairs, gathered, scan_pairs

    pairs = gathered(chain(scan_pairs(scans, group_by, short_ms), file_pairs(files, group_by)))
    learnt, held_out = split(pairs, hold_out)
    for role, part in (("train", learnt), ("hold out", held_out)):
        for pair in part:
            click.echo(f"{role:8}  {pair.group}  {pair.name}: {pair.left_out_share:.1%} of pixels left out")
    model, outcome = train_on_pairs(learnt, method, Budget(minutes, steps), checkpoint, from_scratch)
    save_weights(model, out)
    checkpoint.unlink(missing_ok=True)
    click.echo(f"Wrote {out} after {outcome.steps} steps on {best_device().type}. Held-out scores:")
    results = judge(model, method, held_out)
    click.echo(f"{score_table(results)}\n{advice(results, method, out)}")


@train.command()
@click.option(
    "--train",
    "learnt",
    required=True,
    multiple=True,
    type=shared.EXISTING,
    help="Interleaved scans, or clean cubes to simulate.",
)
@click.option(
    "--test", required=True, multiple=True, type=shared.EXISTING, help="The same, for the scores only."
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the table and the plot.",
)
@click.option(
    "--network", "networks", multiple=True, default=choices.NETWORKS, type=click.Choice(choices.NETWORKS)
)
@click.option("--loss", "losses", multiple=True, default=choices.LOSSES, type=click.Choice(choices.LOSSES))
@click.option(
    "--weight-decay", "decays", multiple=True, default=choices.WEIGHT_DECAYS, type=click.FloatRange(0, 1)
)
@click.option("--range-nm", default=choices.RANGE_NM, type=(float, float), metavar="LOW HIGH")
@click.option("--per-group", is_flag=True, help="Train one model for every 20 channels, as the paper does.")
@click.option("--kl-weight", default=1.0, type=click.FloatRange(0))
@click.option(
    "--doublings", default=7, type=click.IntRange(1, 7), help="The depth of the two large networks."
)
@click.option(
    "--crops", default=4, type=click.IntRange(1, 100), help="Scenes simulated from each clean training cube."
)
@click.option("--minutes", default=1.0, type=_MINUTES, help="The training time of each model.")
@_steps
@click.option("--keep-weights", is_flag=True, help="Save each model's best weights; HS-DAE's take 315 MB.")
@shared.overwrite
def paper(
    learnt: tuple[Path, ...],
    test: tuple[Path, ...],
    out: Path,
    networks: tuple[str, ...],
    losses: tuple[str, ...],
    decays: tuple[float, ...],
    range_nm: tuple[float, float],
    crops: int,
    minutes: float,
    steps: int | None,
    keep_weights: bool,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Train and compare the three networks of Cheplanov et al. (2024)."""
    from hscube.training.loop import Budget
    from restore.paper.experiment import Experiment, Protocol
    from restore.paper.report import PLOT, TABLE, write_report
    from restore.training.pairs import split
    from scanner.cli.training_data import gathered, paper_pairs

    shared.check_outputs([out / TABLE, out / PLOT], [*learnt, *test], overwrite)
    pairs, test_pairs = (
        gathered(paper_pairs(learnt, range_nm, crops, 0)),
        gathered(paper_pairs(test, range_nm, 1, 1)),
    )
    if in_both := {pair.group for pair in pairs} & {pair.group for pair in test_pairs}:
        raise InputError(f"{min(in_both)} is in both --train and --test, which would flatter the scores.")
    experiment = Experiment(*split(pairs), test_pairs)
    protocol = Protocol(
        Budget(minutes, steps), weights_folder=out / "weights" if keep_weights else None, **settings
    )
    results = experiment.baselines()
    for run in product(networks, losses, decays):
        results.append(experiment.result_of(choices.Run(*run), protocol))
        table = write_report(
            results, experiment.group_centres_nm, out
        )  # an interruption keeps the runs so far
    click.echo(f"{table}\nWrote {out / TABLE} and {out / PLOT}.")


@train.command()
@click.argument("cubes", nargs=-1, required=True, type=shared.EXISTING)
@_spectra
@click.option(
    "--hold-out",
    required=True,
    multiple=True,
    metavar="NAME",
    help="A cube to validate on, without its extension.",
)
@_method
@_weights_options
def shipped(
    cubes: tuple[Path, ...],
    spectra: Path,
    hold_out: tuple[str, ...],
    out: Path,
    method: str,
    minutes: float,
    steps: int | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Train on simulated exposures of clean CUBES and synthetic scenes, as the shipped weights were."""
    method = method_named(method)
    checkpoint = _checkpoint(out, [*cubes, spectra], method, resume, overwrite)

    from hscube.formats import read_cube
    from hscube.training.loop import Budget
    from restore.training.shipped import train_shipped
    from scanner.cli.training_data import cube_files, read_library

    files = cube_files(cubes)
    if not set(hold_out) < {file.stem for file in files}:
        raise InputError(
            f"--hold-out must name some, but not all, of {', '.join(file.stem for file in files)}."
        )
    learnt, held_out = (
        [read_cube(file) for file in files if (file.stem in hold_out) == held] for held in (False, True)
    )
    model, outcome = train_shipped(
        method, learnt, held_out, read_library(spectra), Budget(minutes, steps), checkpoint
    )
    _keep(model, outcome, out, checkpoint)


@train.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_spectra
@click.option(
    "--hold-out",
    required=True,
    multiple=True,
    metavar="NAME",
    help="A photograph to validate on, without its extension.",
)
@_weights_options
def solver(
    folder: Path,
    spectra: Path,
    hold_out: tuple[str, ...],
    out: Path,
    minutes: float,
    steps: int | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Train the solver's network as the shipped one was, on a FOLDER of crop photographs and cubes."""
    checkpoint = _checkpoint(out, [spectra], "solver", resume, overwrite)

    from hscube.training.loop import Budget
    from restore.training.solver import train_solver
    from scanner.cli.training_data import canopy_sources

    model, outcome = train_solver(
        *canopy_sources(folder, spectra, hold_out), Budget(minutes, steps), checkpoint
    )
    _keep(model, outcome, out, checkpoint)


def _keep(model: nn.Module, outcome: Outcome, out: Path, checkpoint: Path) -> None:
    from restore.weights import save_weights

    save_weights(model, out)
    checkpoint.unlink(missing_ok=True)
    click.echo(
        f"Wrote {out} after {outcome.steps} steps; the validation score is {outcome.best_score:.2f} dB."
    )
