"""Before the first frame: fit a request to the open rig, and create its raw.h5."""

from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING

from hscube.atomic import replacing
from hscube.cube import Array
from scanner.acquire.exposure import auto_exposure_ms, panel_reflectance
from scanner.acquire.probe import Probe, Reading
from scanner.devices import (
    Rig,
    StreamingMotors,
    frame_scene,
    move_to_plot,
    references_of,
    simulator_of,
    with_panel,
)
from scanner.geometry import Plan, plan_scan
from scanner.models import Config, NeedsUser, ScanSettings, SpectrometerInfo
from scanner.processing import BROAD_BANDS, Detector, panel_table
from scanner.store import (
    Corrections,
    Flat,
    Header,
    RawScan,
    References,
    ScanFolder,
    create_raw_file,
    utc_datetime,
)

if TYPE_CHECKING:
    from scanner.devices.simulated import Simulator


def plan_for(
    rig: Rig, config: Config, request: ScanSettings, references: References, earlier: RawScan | None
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
    move_to_plot(rig, earlier.header.request.plot if earlier else request.plot)
    if request.is_plain:
        frame_scene(rig, plan.grid.extent_deg)
    return replace(plan, config=with_panel(rig, config))


def adopt_references(simulator: Simulator | None, info: SpectrometerInfo, references: References) -> None:
    """Store the dark and the flat field that a new simulated rig comes with. A real one comes with none."""
    serial_number = info.serial_number
    dark, flat = references_of(simulator, info) if simulator else (None, None)
    if dark is not None and references.dark(serial_number) is None:
        references.save_dark(serial_number, dark)
    if flat is not None and references.flat(serial_number) is None:
        directions_deg, gains = flat
        references.save_flat(serial_number, Flat(directions_deg, gains[:, None].repeat(BROAD_BANDS, 1)))


def stored_dark(rig: Rig, references: References) -> Array | None:
    info = rig.spectrometer.info
    adopt_references(simulator_of(rig), info, references)
    dark = references.dark(info.serial_number)
    if dark is None and not info.dark_pixels:
        raise NeedsUser(
            f"The {info.model} has no masked pixels to give the dark level. Cap the lens and store a dark "
            "(`hsscan white --kind dark`), then resume."
        )
    return dark


def create_raw(folder: ScanFolder, plan: Plan, probe: Probe, white: Reading, references: References) -> Plan:
    """Create raw.h5 and return the final plan, with "auto" turned into an exposure on this white."""
    request, config, rig = plan.request, plan.config, probe.rig
    if request.exposures_ms == "auto":
        chosen = request.model_copy(
            update={"exposures_ms": [auto_exposure_ms(probe, white, panel_reflectance(config))]}
        )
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
        light=config.light,
        panel_calibration=panel_file.name if panel_file else "",
        software=f"hsscan {version('hsscan')}",
    )
    dark, flat = references.dark(info.serial_number), references.flat(info.serial_number)
    corrections = Corrections(panel_table=panel_table(panel_file))
    if dark is not None:
        corrections = replace(corrections, dark=dark)
    if flat:
        corrections = replace(corrections, flat_directions_deg=flat.directions_deg, flat_gains=flat.gains)
    with replacing(folder.raw_file) as temporary:
        create_raw_file(temporary, header, [corrections], [plan.spare_frames])
    return plan
