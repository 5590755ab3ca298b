"""All that `hsscan doctor` checks: the devices, the disk, and what the rig has stored."""

import shutil
import tempfile
from collections.abc import Iterator

from scanner.config import Config
from scanner.detector import SpectrometerInfo
from scanner.devices.connect import RigOptions
from scanner.devices.diagnosis import Diagnosis, Finding
from scanner.geometry.plan import plan_scan
from scanner.request import ScanRequest
from scanner.store.references import References

SCANS_IN_A_DAY = 50


def checkup(options: RigOptions) -> Iterator[Finding]:
    yield (disk := _disk(options))
    if disk.level == "FAIL" and options.simulate:  # the simulator lives on it
        return
    devices, references = Diagnosis(options), References(options.data_dir)
    yield from devices.motors()
    yield from devices.spectrometer()
    yield _pointing(references.apply(options.config))
    yield _panel(options.config)
    if devices.spectrometer_info:
        yield from _stored(references, devices.spectrometer_info)


def _disk(options: RigOptions) -> Finding:
    folder = options.data_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding(
            "FAIL", "disk", f"Cannot write to {folder}: {error.strerror}.", "Choose another --data-dir."
        )
    free = shutil.disk_usage(folder).free
    scan_bytes = plan_scan(ScanRequest(), options.config, can_stream=False).disk_bytes
    scans = max(free - options.config.service.keep_free_mb * 10**6, 0) // scan_bytes
    found = f"{free / 1e9:.1f} GB free in {folder}: room for {scans} scans of the default size."
    if scans >= SCANS_IN_A_DAY:
        return Finding("ok", "disk", found)
    return Finding(
        "warn" if scans else "FAIL", "disk", found, "Copy old scans away, or choose another --data-dir."
    )


def _pointing(config: Config) -> Finding:
    if config.pointing.calibrated:
        return Finding("ok", "pointing", "Calibrated.")
    found = "Not calibrated: pictures may be bent or mirrored, and there are no sweeps."
    return Finding(
        "warn", "pointing", found, "Stand the white panel in the field of view and run `hsscan calibrate`."
    )


def _panel(config: Config) -> Finding:
    if not (path := config.panel.calibration_file):
        fix = "Name its maker's table as panel.calibration_file in the config."
        return Finding("warn", "panel", "No calibration file: reflectance is relative to the panel.", fix)
    return Finding("ok", "panel", str(path))


def _stored(references: References, info: SpectrometerInfo) -> Iterator[Finding]:
    if references.flat(info.serial_number):
        yield Finding("ok", "flat field", "Stored.")
    else:
        fix = "Fill the field of view with an evenly lit white and run `hsscan white --kind target`."
        yield Finding("warn", "flat field", "None: any dimming toward the edge stays in the picture.", fix)
    if references.dark(info.serial_number) is not None:
        yield Finding("ok", "dark", "Stored.")
    elif not info.dark_pixels:
        found = "None, and this spectrometer has no masked pixels to stand in."
        yield Finding("FAIL", "dark", found, "Cap the lens and run `hsscan white --kind dark`.")
