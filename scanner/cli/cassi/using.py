"""hsscan cassi simulate, reconstruct and mask."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hscube.errors import InputError
from scanner.cli import shared_options as shared
from scanner.cli.cassi import options
from scanner.cli.cassi.options import FILE, Number

if TYPE_CHECKING:
    from hscube.cube import Array

_SIDE = click.IntRange(1, 8192)


@click.command()
@click.argument("cube", type=click.Path(path_type=Path))
@click.option("--design", "name", default="best-3", metavar="DESIGN", help="best-1, best-3 or a design file.")
@options.out_folder
@click.option(
    "--noise", default=0.0, type=Number(0, 1), help="On the snapshots, as a share of the cube's peak."
)
@options.cube_wavelengths
@options.seed
@shared.overwrite
def simulate(
    cube: Path, name: str, out: Path, noise: float, wavelengths: Array | None, seed: int, overwrite: bool
) -> None:
    """Photograph a cube or a scan's folder with a design, reconstruct it and score the result."""
    import cassi
    from cassi import evaluation
    from cassi.cubes import read_scene

    shared.check_outputs([out / file for file in evaluation.FILES], [cube, name], overwrite)
    design = cassi.load(name)
    scene = read_scene(cube, design.camera.wavelengths_nm, wavelengths)
    scores = evaluation.simulate(design, scene, noise, seed, out)
    click.echo(f"{name}: {design.summary()}.\n{'':20}{'PSNR dB':>8}{'SSIM':>8}{'SAM rad':>9}")
    for rival, score in scores.items():
        click.echo(f"{rival:20}{score.psnr_db:8.2f}{score.ssim:8.4f}{score.sam_rad:9.4f}")
    if not scene.known.all():
        click.echo(
            f"{(~scene.known).sum():,} of {scene.known.size:,} pixels are missing or flagged, and left out."
        )
    click.echo(f"Wrote {', '.join(evaluation.FILES)} in {out}.")


@click.command()
@click.argument("snapshot", type=FILE)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="The cube to write; a .png goes beside it."
)
@click.option("--mask", "mask_file", type=FILE, help="A single-disperser camera's measured mask.")
@click.option(
    "--wavelengths",
    metavar="NM",
    callback=options.as_wavelengths,
    help="With --mask: the camera's bands, as in 450:650:10, a list or a file.",
)
@click.option("--response", default="mono", metavar="mono|rgb|FILE", help="With --mask: the sensor.")
@click.option("--leftward", is_flag=True, help="With --mask: longer wavelengths land further left.")
@click.option(
    "--smoothing", default=0.05, type=Number(0.001, 1), help="With --mask: more for a noisier camera."
)
@click.option("--iterations", default=70, type=click.IntRange(2, 10_000), help="With --mask.")
@click.option(
    "--design", "name", metavar="DESIGN", help="In place of --mask: the design that took the snapshots."
)
@click.option("--noise", type=Number(0), help="With --design: the noise, in the snapshots' unit.")
@shared.overwrite
def reconstruct(
    snapshot: Path,
    out: Path,
    mask_file: Path | None,
    wavelengths: Array | None,
    response: str,
    leftward: bool,
    smoothing: float,
    iterations: int,
    name: str | None,
    noise: float | None,
    overwrite: bool,
) -> None:
    """Reconstruct the cube behind a snapshot (.mat, .npz, .npy, .tif or .png)."""
    import cassi
    from cassi.images import read_image
    from cassi.snapshot import reconstruct_snapshot
    from hscube.cube import Cube
    from hscube.formats import files_written, write_cube

    targets = list(dict.fromkeys([out, out.with_name(f"{out.stem}.png")]))
    written = [file for target in targets for file in files_written(target)]
    shared.check_outputs(written, [snapshot, mask_file, name, response], overwrite)
    measured = read_image(snapshot, "snapshots")
    if name and noise is not None and not mask_file:
        design = cassi.load(name)
        cube = Cube(design.reconstruct(measured, noise), design.camera.wavelengths_nm)
    elif mask_file and wavelengths is not None and not name:
        transmittance = read_image(mask_file, "mask")
        values = reconstruct_snapshot(
            measured, transmittance, wavelengths, response, leftward, iterations, smoothing
        )
        cube = Cube(values, wavelengths)
    else:
        raise InputError(
            "Give --mask and --wavelengths for a single-disperser camera, or else --design and --noise."
        )
    for target in targets:
        write_cube(target, cube, overwrite)
    click.echo(f"Wrote {' and '.join(map(str, targets))}: {' x '.join(map(str, cube.values.shape))}.")


@click.command()
@click.argument("name", metavar="DESIGN")
@click.option("--rows", default=512, type=_SIDE, help="Of the scene.")
@click.option("--cols", default=512, type=_SIDE, help="Of the scene.")
@click.option(
    "--pitch-um",
    required=True,
    type=Number(0.1, 10_000),
    help="One cell: a detector pixel, as seen at the mask.",
)
@options.out_folder
@shared.overwrite
def mask(name: str, rows: int, cols: int, pitch_um: float, out: Path, overwrite: bool) -> None:
    """Export a design's masks as PNG, one for each shot: white is open."""
    import cassi
    from cassi.images import write_mask

    design = cassi.load(name)
    masks = design.aperture.mask(design.camera, rows, cols)
    files = [f"mask-{shot}-pitch-{pitch_um:g}um.png" for shot in range(1, len(masks) + 1)]
    shared.check_outputs([out / file for file in files], [name], overwrite)
    out.mkdir(parents=True, exist_ok=True)
    for file, cells in zip(files, masks, strict=True):
        write_mask(out / file, cells, pitch_um)
        high, wide = cells.shape
        click.echo(
            f"Wrote {out / file}: {wide} x {high} cells of {pitch_um:g} um, "
            f"{wide * pitch_um / 1000:.2f} x {high * pitch_um / 1000:.2f} mm, {cells.mean():.0%} open."
        )
