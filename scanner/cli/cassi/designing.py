"""hsscan cassi design and tables: the commands that train."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cassi.recipe import MAX_SHOTS, PERIODS, Recipe
from hscube.errors import InputError
from scanner.cli import shared_options as shared
from scanner.cli.cassi import options
from scanner.cli.cassi.options import FOLDER, Number

if TYPE_CHECKING:
    from cassi.camera import System
    from cassi.stages import Stages
    from hscube.cube import Array

_MAX_SPARSITY = 200
_DICTIONARY = {"layout", "sparsity", "atoms", "blocks"}
_JOINT = {"population", "generations", "rounds", "repeats", "eta", "beta"}
_LEARNED = {"steps", "minutes", "start"}
_NOT_FOR = {"random": _JOINT | _LEARNED, "paper": _LEARNED, "best": _DICTIONARY | _JOINT}


def _as_sparsity(context: click.Context, option: click.Parameter, value: Any) -> int | None:
    return None if value == "tuned" else click.IntRange(1, _MAX_SPARSITY).convert(value, option, context)


def _size(name: str, low: int, high: int, text: str) -> shared.Decorator:
    return click.option(f"--{name}", default=getattr(Recipe, name), type=click.IntRange(low, high), help=text)


_shared = shared.stacked(
    _size("shots", 1, MAX_SHOTS, "Snapshots, each through its own mask."),
    click.option(
        "--response", default="rgb", metavar="mono|rgb|FILE", help="The sensor, or a table of its curves."
    ),
    click.option(
        "--bands", default="400:700:10", metavar="NM", callback=options.as_wavelengths, help="The camera's."
    ),
    click.option("--step", default=1, help="The dispersion, in pixels a band."),
    options.cube_wavelengths,
    click.option(
        "--noise",
        "noise_std",
        default=Recipe.noise_std,
        type=Number(0, 1),
        help="The snapshots' noise to design for, as a share of the scene's peak.",
    ),
    click.option(
        "--layout",
        default=Recipe.layout,
        type=click.Choice(["per-block", *(f"period-{period}" for period in PERIODS)]),
        help="Of the mask. The paper's, per-block, cannot be built.",
    ),
    click.option(
        "--sparsity",
        default=str(Recipe.sparsity),
        metavar="N|tuned",
        callback=_as_sparsity,
        help="Atoms a block.",
    ),
    _size("atoms", 8, 10_000, "In the dictionary."),
    _size("blocks", 8, 50_000, "To train the dictionary on."),
    _size("population", 2, 2000, "Of the genetic algorithm."),
    _size("generations", 1, 2000, "Of the genetic algorithm."),
    _size("rounds", 1, 20, "Of Algorithm 2, at most."),
    _size("repeats", 1, 100, "Of gradient steps and K-SVD in Algorithm 1."),
    click.option(
        "--eta", default=Recipe.eta, type=Number(0, 10), help="Algorithm 1's step, scaled to H and D."
    ),
    click.option("--beta", type=Number(0, 1), help="Algorithm 1's step itself, in place of --eta."),
    options.seed,
    click.option(
        "--work",
        type=click.Path(file_okay=False, path_type=Path),
        help="Keep finished stages here, for other runs too. By default they lie beside --out until done.",
    ),
    shared.overwrite,
)


@contextmanager
def _resumable(out: Path, work: Path | None) -> Iterator[Stages]:
    from cassi.stages import Stages

    own = out.resolve().with_name(f"{out.resolve().name}.cassi-stages")
    yield Stages(work or own)
    if not work:
        shutil.rmtree(own)


@click.command()
@click.option("--train", required=True, type=FOLDER, help="A folder of cubes or scans.")
@click.option("--method", default="best", type=click.Choice(list(_NOT_FOR)))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The design file to write.")
@click.option("--system", default="dual", type=click.Choice(["dual", "single"]), help="How many dispersers.")
@_shared
@_size("steps", 1, 10_000_000, "Of training, for best.")
@click.option(
    "--minutes", default=Recipe.minutes, type=Number(0, min_open=True), help="End those steps by then."
)
@click.option(
    "--start", metavar="DESIGN", help="For best: begin with this design's network, such as best-3's."
)
def design(
    train: Path,
    method: str,
    out: Path,
    system: System,
    response: str,
    bands: Array,
    step: int,
    wavelengths: Array | None,
    work: Path | None,
    overwrite: bool,
    start: str | None,
    **choices: Any,
) -> None:
    """Choose a mask and train its reconstruction. Repeat an interrupted command to resume it."""
    source = click.get_current_context().get_parameter_source
    if unused := [name for name in sorted(_NOT_FOR[method]) if source(name) is ParameterSource.COMMANDLINE]:
        raise InputError(f"--{unused[0]} does not apply to --method {method}.")

    from scanner.store import find_cubes

    cubes = find_cubes(train)
    shared.check_outputs([out], [*cubes, response, start], overwrite)

    import cassi
    from cassi.best.training import design_best
    from cassi.camera import Camera, sensor_response
    from cassi.cubes import read_training_set
    from cassi.design_files import write_design
    from cassi.paper.algorithms import design_paper, design_random

    camera, recipe = Camera(system, bands, sensor_response(response, bands), step), Recipe(**choices)
    earlier, data = cassi.load(start) if start else None, read_training_set(cubes, bands, wavelengths)
    with _resumable(out, work) as stages:
        made = (
            design_best(data, camera, recipe, stages, earlier)
            if method == "best"
            else (design_paper if method == "paper" else design_random)(data, camera, recipe, stages)
        )
        used = {name: value for name, value in asdict(recipe).items() if name not in _NOT_FOR[method]}
        write_design(out, replace(made, about={"method": method} | used | made.about))
    click.echo(f"Wrote {out}: {made.summary()}.")
    for name, value in made.about.items():
        click.echo(f"  {name}: {value}")


@click.command()
@click.argument("train", type=FOLDER)
@click.option("--test", type=FOLDER, help="The cubes to score. By default a strip held out of each in TRAIN.")
@options.out_folder
@click.option("--literal", is_flag=True, help="Also print the paper's literal J and global SSIM.")
@click.option(
    "--optimise",
    multiple=True,
    default=["1", "3"],
    type=click.Choice(["1", "2", "3", "5", "10"]),
    help="Shots for which the curve runs Algorithm 2. May be repeated.",
)
@_shared
def tables(
    train: Path,
    test: Path | None,
    out: Path,
    literal: bool,
    optimise: tuple[str, ...],
    response: str,
    bands: Array,
    step: int,
    wavelengths: Array | None,
    work: Path | None,
    overwrite: bool,
    **choices: Any,
) -> None:
    """Redraw the paper's Tables 1-4 and its shots curve, training on the cubes in TRAIN."""
    from cassi.camera import Camera, sensor_response
    from cassi.cubes import read_scene, read_training_set
    from cassi.paper.algorithms import Study
    from cassi.paper.tables import FILES, Tables
    from scanner.store import find_cubes

    cubes, test_cubes = find_cubes(train), find_cubes(test) if test else []
    shared.check_outputs([out / name for name in FILES], [*cubes, *test_cubes, response], overwrite)
    camera = Camera("dual", bands, sensor_response(response, bands), step)
    data = read_training_set(cubes, bands, wavelengths)
    scenes = [read_scene(path, bands, wavelengths) for path in test_cubes] or data.held_out_scenes()
    sensor = "three stacked Gaussian layers" if response == "rgb" else Path(response).name
    with _resumable(out, work) as stages:
        redrawn = Tables(Study(data, Recipe(**choices), stages), camera, scenes, literal)
        click.echo(redrawn.write(out, sensor, sorted(set(map(int, optimise)))))
    click.echo(f"Wrote {' and '.join(FILES)} in {out}.")
