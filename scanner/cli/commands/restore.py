"""hsscan restore: denoise a cube file."""

from pathlib import Path

import click

from restore import METHODS


@click.command()
@click.argument("source", metavar="CUBE", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The cube to write.")
@click.option(
    "--method", default="default", metavar="NAME", help=f"{' or '.join(METHODS)}; the first is the default."
)
@click.option("--weights", type=click.Path(path_type=Path), help="Your own weights, from `hsscan train rig`.")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
def command(source: Path, out: Path, method: str, weights: Path | None, overwrite: bool) -> None:
    """Remove the noise from a cube, or from a scan folder's reflectance."""
    import restore
    from hscube.errors import InputError
    from hscube.formats import read_cube, write_cube
    from hscube.formats.files import check_target
    from scanner.store.folder import REFLECTANCE

    method = restore.method_named(method)
    check_target(out, overwrite)
    file = source / REFLECTANCE if (source / REFLECTANCE).exists() else source
    if file.is_file() and out.exists() and out.samefile(file):
        raise InputError(
            f"{out} is the measured cube, which restoration never replaces. Choose another name."
        )
    cube = read_cube(file)
    if cube.is_restored:
        raise InputError(
            f"{source} has been restored already, by {cube.attrs['method']}. Give the measured cube."
        )
    write_cube(out, restore.restore_cube(cube, method, weights), overwrite)
    noise = "noise estimated from the cube" if cube.noise is None else "the cube's own noise map"
    click.echo(f"Wrote {out}: restored by {method}, with {noise}.")
