"""The one check that every command makes before it writes a file."""

from collections.abc import Iterable
from pathlib import Path

from hscube.atomic import refuse_existing
from hscube.errors import InputError
from hscube.formats.files import files_read
from scanner.store.folder import ScanFolder


def refuse_harmful_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace a file unasked and, even when asked, a scan's own file or one that is being read."""
    being_read = [file for path in inputs for file in files_read(path) if file.is_file()]
    for output in outputs:
        if scan := ScanFolder.owning(output):
            raise InputError(
                f"{output} belongs to the scan in {scan.path}, and is never replaced. Choose another name."
            )
        if output.exists() and any(map(output.samefile, being_read)):
            raise InputError(f"{output} is an input, and is never replaced. Choose another name.")
        refuse_existing(output, overwrite)
