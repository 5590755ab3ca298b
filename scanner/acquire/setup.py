"""Before the first frame: fit a request to the open rig, and create its raw.h5."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from hscube.cube import Array
from scanner.acquire.control import NeedsUser
from scanner.acquire.exposure import auto_exposure_ms
from scanner.acquire.probe import Probe, Reading
from scanner.config import Config
from scanner.devices.connect import frame_scene, with_panel
from scanner.devices.interfaces import Rig, StreamingMotors
from scanner.geometry.plan import Plan, plan_scan
from scanner.processing.detector import Detector
from scanner.processing.panel_file import panel_table
from scanner.request import ScanRequest
from scanner.store.folder import LABELS, RAW, write_labels
from scanner.store.layout import Corrections, Header, create
from scanner.store.raw import RawScan
from scanner.store.references import References, utc_datetime


def plan_for(
    rig: Rig, config: Config, request: ScanRequest, references: References, earlier: RawScan | None
) -> Plan:
    """Plan a new scan, or return the plan that an interrupted one began with."""
    info, motors = rig.spectrometer.info, rig.motors
    if isinstance(motors, StreamingMotors):
        references.remember(limits=motors.limits())
    plan = plan_scan(request, config, isinstance(motors, StreamingMotors), references.limits())
    Detector(info).pixels_within(config.processing.range_nm)  # or the scan could never be processed
    if earlier:
        header = earlier.header
        if header.spectrometer.serial_number != info.serial_number:
            raise NeedsUser(
                f"The scan began with spectrometer {header.spectrometer.serial_number}, but "
                f"{info.serial_number} is connected. Connect the first one and resume, or cancel."
            )
        plan = replace(plan, grid=header.grid, mode=header.mode, exposures_ms=tuple(header.exposures_ms))
    elif request.exposures_ms != "auto":
        for exposure_ms in plan.exposures_ms:
            info.require_exposure(exposure_ms)
    if request.is_plain:
        frame_scene(rig, plan.grid.extent_deg)
    return replace(plan, config=with_panel(rig, config))


def stored_dark(rig: Rig, references: References) -> Array | None:
    info = rig.spectrometer.info
    dark = references.dark(info.serial_number)
    if dark is None and not info.dark_pixels:
        raise NeedsUser(
            f"The {info.model} has no masked pixels to give the dark level. Cap the lens and store a dark "
            "(`hsscan white --kind dark`), then resume."
        )
    return dark


def create_raw(folder: Path, plan: Plan, probe: Probe, white: Reading, references: References) -> Plan:
    """Create raw.h5 and return the final plan, with "auto" turned into an exposure on this white."""
    request, config, rig = plan.request, plan.config, probe.rig
    if request.exposures_ms == "auto":
        chosen = request.model_copy(update={"exposures_ms": [auto_exposure_ms(probe, white)]})
        plan = plan_scan(chosen, config, isinstance(rig.motors, StreamingMotors), plan.limits)
    info, panel_file = rig.spectrometer.info, config.panel.calibration_file
    header = Header(
        request=request,
        grid=plan.grid,
        mode=plan.mode,
        exposures_ms=list(plan.exposures_ms),
        started_utc=utc_datetime(rig.clock.utc()).isoformat(timespec="seconds"),
        spectrometer=info,
        pointing=config.pointing,
        processing=config.processing,
        panel_calibration=panel_file.name if panel_file else "",
    )
    dark, flat = references.dark(info.serial_number), references.flat(info.serial_number)
    nothing = np.empty(0)
    corrections = Corrections(
        dark=nothing if dark is None else dark,
        flat_directions_deg=flat.directions_deg if flat else nothing,
        flat_gains=flat.gains if flat else nothing,
        panel_table=panel_table(panel_file),
    )
    folder.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(folder).free) < plan.disk_bytes:
        raise OSError(
            f"The scan needs {plan.disk_bytes / 1e6:,.0f} MB, but {folder} has {free / 1e6:,.0f} MB free."
        )
    if not (folder / LABELS).exists():
        write_labels(folder, request.labels)
    create(folder / RAW, header, corrections, plan.spare_frames)
    return plan
