"""All that `hsscan doctor` checks: the devices, the disk, and what the rig has stored."""

import tempfile
from collections.abc import Iterator

from scanner.devices import Check, Diagnosis, RigOptions
from scanner.geometry import plan_scan
from scanner.models import Config, ScanRequest, SpectrometerInfo
from scanner.store import References, spare_bytes

SCANS_IN_A_DAY = 50


def run_checks(options: RigOptions) -> Iterator[Check]:
    yield (disk := _disk(options))
    if disk.level == "FAIL" and options.simulate:  # the simulator lives on it
        return
    devices, references = Diagnosis(options), References(options.data_dir)
    yield from devices.motors()
    yield from devices.spectrometer()
    yield _pointing(references.apply(options.config))
    yield _panel(options.config)
    if devices.spectrometer_info:
        from scanner.acquire import adopt_references  # the daemon does without acquisition

        adopt_references(devices.simulator, devices.spectrometer_info, references)
        yield from _stored(references, devices.spectrometer_info)


def _disk(options: RigOptions) -> Check:
    folder = options.data_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Check(
            "FAIL", "disk", f"Cannot write to {folder}: {error.strerror}.", "Choose another --data-dir."
        )
    free = spare_bytes(folder)
    scan_bytes = plan_scan(ScanRequest(), options.config, can_stream=False).disk_bytes
    scans = spare_bytes(folder, options.config.service.keep_free_mb) // scan_bytes
    found = f"{free / 1e9:.1f} GB free in {folder}: room for {scans} scans of the default size."
    if scans >= SCANS_IN_A_DAY:
        return Check("ok", "disk", found)
    return Check(
        "warn" if scans else "FAIL", "disk", found, "Copy old scans away, or choose another --data-dir."
    )


def _pointing(config: Config) -> Check:
    if not config.pointing.calibrated:
        found = "Not calibrated: pictures may be bent or mirrored, and there are no sweeps."
    elif not config.pointing.beam_deg:
        found = "The beam's width has not been measured, so restored edges are less true than they could be."
    else:
        return Check("ok", "pointing", "Calibrated.")
    return Check(
        "warn", "pointing", found, "Stand the white panel in the field of view and run `hsscan calibrate`."
    )


def _panel(config: Config) -> Check:
    if not (path := config.panel.calibration_file):
        fix = "Name its maker's table as panel.calibration_file in the config."
        return Check("warn", "panel", "No calibration file: reflectance is relative to the panel.", fix)
    return Check("ok", "panel", str(path))


def _stored(references: References, info: SpectrometerInfo) -> Iterator[Check]:
    if references.flat(info.serial_number):
        yield Check("ok", "flat field", "Stored.")
    else:
        fix = "Fill the field of view with an evenly lit white and run `hsscan white --kind target`."
        yield Check("warn", "flat field", "None, so no scan will be called good.", fix)
    fix = "Cap the lens and run `hsscan white --kind dark`."
    if references.dark(info.serial_number) is not None:
        yield Check("ok", "dark", "Stored.")
    elif info.dark_pixels:
        yield Check("warn", "dark", "None, so no scan will be called good.", fix)
    else:
        yield Check("FAIL", "dark", "None, and this spectrometer has no masked pixels to stand in.", fix)
