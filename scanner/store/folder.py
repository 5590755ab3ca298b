"""The files of a scan's folder, and the user's labels, which live outside raw.h5."""

from codecs import BOM_UTF8
from pathlib import Path

from pydantic import ValidationError

from hscube.atomic import replacing
from hscube.errors import InputError
from scanner.request import Labels, explain

RAW, REFLECTANCE, RESTORED, LABELS = "raw.h5", "reflectance.h5", "restored.h5", "labels.json"
COMPARISON = "comparison.json"
_PANEL = "panel"


def holds_scan(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RAW, REFLECTANCE, RESTORED))


def refuse_scan_file(path: Path) -> None:
    """Keep an export from taking the place of a scan's own cube."""
    if path.name.lower() in (REFLECTANCE, RESTORED) and path.with_name(RAW).exists():
        raise InputError(f"{path} belongs to a scan. Choose another name.")


def kept_panel_file(folder: Path) -> Path | None:
    """Return the panel calibration that was given after the scan, which outranks the one in raw.h5."""
    return max((folder / _PANEL).glob("[!.]*"), key=lambda path: path.stat().st_mtime_ns, default=None)


def keep_panel_file(folder: Path, panel_file: Path) -> None:
    (folder / _PANEL).mkdir(exist_ok=True)
    with replacing(folder / _PANEL / panel_file.name) as path:
        path.write_bytes(panel_file.read_bytes())


def read_labels(folder: Path) -> Labels:
    path = folder / LABELS
    try:
        return (
            Labels.model_validate_json(path.read_bytes().removeprefix(BOM_UTF8))
            if path.exists()
            else Labels()
        )
    except ValidationError as error:
        raise InputError(f"{path} must hold a scan's labels, as JSON in UTF-8: {explain(error)}") from error


def write_labels(folder: Path, labels: Labels) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / LABELS) as path:
        path.write_text(labels.model_dump_json(indent=1), "utf-8")
