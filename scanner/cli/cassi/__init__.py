"""hsscan cassi: coded-aperture snapshot cameras."""

import click

from scanner.cli.cassi import designing, using

cassi = click.Group(
    "cassi",
    [designing.design, designing.tables, using.simulate, using.reconstruct, using.mask],
    help="Design and simulate coded-aperture snapshot cameras, and reconstruct their snapshots.",
)
