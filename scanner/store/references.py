"""What a rig remembers between scans: whites, a flat field, a dark, its calibration and its panel."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydantic import ValidationError

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.errors import InputError
from scanner.geometry import REFERENCE_LIMITS, MotionLimits
from scanner.models import (
    FORMAT_VERSION,
    Calibration,
    Config,
    StoredPointing,
    Tolerant,
    WhiteMode,
    WhiteSummary,
    explain,
)
from scanner.store.folder import ScanFolder
from scanner.store.layout import EventName


@dataclass(frozen=True)
class StoredWhite:
    summary: WhiteSummary
    counts: Array  # (frame, pixel)


@dataclass(frozen=True)
class Flat:
    directions_deg: Array  # (point, 2)
    gains: Array  # (point, broad band), relative to the axis


@dataclass(frozen=True)
class Thumbnail:
    """Enough of a plot's picture to know it again."""

    plot: str
    directions_deg: Array  # (point, 2)
    values: Array  # (point, channel)


class PanelPlace(Tolerant):
    centre_deg: tuple[float, float]
    size_deg: tuple[float, float]


class CameraMount(Tolerant):
    """What turns a direction in the review camera's picture into the scanner's."""

    roll_deg: float = 0.0
    scale: float = 1.0


class RigMemory(Tolerant):
    """The file rig.json."""

    format_version: int = FORMAT_VERSION
    pointing: StoredPointing | None = None
    panel: PanelPlace | None = None
    panel_configured_at: tuple[float, float] | None = None  # a new position in the config outranks `panel`
    camera_mount: CameraMount | None = None
    limits: MotionLimits = REFERENCE_LIMITS
    last_white: WhiteSummary | None = None


class References:
    """The folder `references` under a data folder. Arrays belong to one spectrometer."""

    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "references"

    def _remembered(self) -> RigMemory:
        path = self.folder / "rig.json"
        try:
            return RigMemory.model_validate_json(path.read_bytes()) if path.exists() else RigMemory()
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged ({explain(error)}). Delete it and calibrate again."
            ) from error

    def remember(self, **facts: object) -> None:
        """Store any of the fields of `RigMemory`."""
        known = self._remembered()
        if (updated := known.model_copy(update=facts)) != known:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / "rig.json") as path:
                path.write_text(updated.model_dump_json(indent=1), "utf-8")

    def save_calibration(self, calibration: Calibration) -> None:
        """Keep the report of how the stored pointing was measured."""
        with replacing(self.folder / "calibration.json") as path:
            path.write_text(calibration.model_dump_json(indent=1), "utf-8")

    def calibration(self) -> Calibration:
        return Calibration.model_validate_json((self.folder / "calibration.json").read_bytes())

    def apply(self, config: Config) -> Config:
        """Return the config with the stored pointing calibration."""
        pointing = self._remembered().pointing
        return config.with_pointing(pointing) if pointing else config

    def panel(self, config: Config) -> PanelPlace | None:
        """Return where the panel was last found, unless the config has named another place since."""
        known = self._remembered()
        return known.panel if known.panel_configured_at == config.panel.centre_deg else None

    def camera_mount(self) -> CameraMount | None:
        return self._remembered().camera_mount

    def limits(self) -> MotionLimits:
        return self._remembered().limits

    def last_white(self) -> WhiteSummary | None:
        return self._remembered().last_white

    def _save(self, name: str, **arrays: Array) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{name}.npz") as path:
            np.savez(path, allow_pickle=False, **arrays)

    def _load(self, name: str, spectrometer: str | None) -> dict[str, Array] | None:
        path = self.folder / f"{name}.npz"
        if not path.exists():
            return None
        with np.load(path) as file:
            return dict(file) if spectrometer is None or spectrometer == str(file["spectrometer"]) else None

    def save_white(self, white: StoredWhite) -> None:
        summary = white.summary
        self._save(
            f"white-{summary.kind}",
            counts=white.counts,
            summary=np.array(summary.model_dump_json()),
            spectrometer=np.array(summary.spectrometer),
        )
        self.remember(last_white=summary)

    def white(self, spectrometer: str, kind: WhiteMode | None = None) -> StoredWhite | None:
        """Return the white of this kind, or the one taken last, whatever the clock said then."""
        last = self.last_white()
        stored = self._load(f"white-{kind or last.kind}", spectrometer) if last else None
        return _white_from(stored) if stored else None

    def save_flat(self, spectrometer: str, flat: Flat) -> None:
        self._save(
            "flat", directions_deg=flat.directions_deg, gains=flat.gains, spectrometer=np.array(spectrometer)
        )

    def flat(self, spectrometer: str | None = None) -> Flat | None:
        stored = self._load("flat", spectrometer)
        return Flat(stored["directions_deg"], stored["gains"]) if stored else None

    def save_dark(self, spectrometer: str, dark: Array) -> None:
        self._save("dark", dark=dark, spectrometer=np.array(spectrometer))

    def dark(self, spectrometer: str | None = None) -> Array | None:
        """Return (2, pixel): the capped detector's counts at no exposure, and per millisecond."""
        stored = self._load("dark", spectrometer)
        return stored["dark"] if stored else None

    def save_last_plot(self, seen: Thumbnail) -> None:
        self._save(
            "last-plot",
            plot=np.array(seen.plot),
            directions_deg=seen.directions_deg,
            values=seen.values,
        )

    def last_plot(self) -> Thumbnail | None:
        stored = self._load("last-plot", None)
        return Thumbnail(str(stored["plot"]), stored["directions_deg"], stored["values"]) if stored else None


def _white_from(arrays: Mapping[str, Array]) -> StoredWhite:
    return StoredWhite(WhiteSummary.model_validate_json(str(arrays["summary"])), arrays["counts"])


def read_white(path: Path) -> StoredWhite:
    """Return a stored white file's white, or the one that a scan's folder opens with."""
    if not path.is_dir():
        try:
            with np.load(path) as file:
                return _white_from(file)
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is neither a scan's folder nor a white from `references`.") from error
    raw = ScanFolder(path).raw()
    if not len(whites := raw.whites) or whites["segment"][0] in raw.segments_with(EventName.PANEL_WAS_SHADED):
        raise InputError(f"The scan in {path} has no usable white.")
    first, scene_s = whites[0], np.append(raw.scene["time_s"], raw.ties["time_s"])
    following_s = scene_s[scene_s > first["time_s"]].min(initial=np.inf)
    opening = (whites["time_s"] < following_s) & (whites["exposure_ms"] == first["exposure_ms"])
    whites = whites[opening]
    counts, info = raw.counts(whites), raw.spectrometer_info
    summary = WhiteSummary(
        kind=raw.header.request.white,
        taken_at=utc_datetime(whites["utc_s"][0]),
        spectrometer=info.serial_number,
        exposure_ms=whites["exposure_ms"][0],
        peak_share=counts.max() / info.saturation_counts,
        direction_deg=tuple(whites["direction_deg"][0].tolist()),
    )
    return StoredWhite(summary, counts)


def utc_datetime(utc_s: float) -> datetime:
    return datetime.fromtimestamp(utc_s, UTC)
