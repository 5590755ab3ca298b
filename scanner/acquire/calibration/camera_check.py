"""The quick check: does the review camera agree with the stored pointing?"""

import numpy as np

from scanner.acquire.calibration.camera import CameraCannotTell, survey
from scanner.acquire.calibration.fit import disagreement_deg, mounted
from scanner.acquire.heartbeat import Heartbeat
from scanner.acquire.probe import Probe
from scanner.devices import Rig, RigOptions
from scanner.models import Pointing, PointingCheck, Unattended
from scanner.store import CameraMount, References

TOLERANCE_DEG = 0.1  # half the usual pixel


def check_pointing(rig: Rig, options: RigOptions) -> PointingCheck:
    """Nothing is stored. A fault of the camera is an answer, and one of the motors is raised."""
    references = References(options.data_dir)
    believed, mount = references.apply(options.config).pointing, references.camera_mount()
    try:
        pictures = survey(Probe(rig, believed, None, Heartbeat(Unattended())), options)
        seen = pictures.pointing(believed, mount or CameraMount())
    except CameraCannotTell as error:
        return PointingCheck(passed=None, message=f"The pointing was not checked. {error}")
    if seen.mirrored != believed.mirrored:
        return _failed("the image mirrored")
    error_deg = disagreement_deg(believed, seen if mount else _only_parted(believed, seen)).max()
    if error_deg > TOLERANCE_DEG:
        return _failed(f"the pointing up to {error_deg:.2f} degrees off")
    caveat = "" if mount else " Roll and scale were not checked: that takes one calibration with the camera."
    message = f"The camera finds the pointing right to {TOLERANCE_DEG:g} degrees.{caveat}"
    return PointingCheck(passed=True, message=message)


def _failed(finding: str) -> PointingCheck:
    return PointingCheck(passed=False, message=f"The camera finds {finding}. Run `hsscan calibrate`.")


def _only_parted(believed: Pointing, seen: Pointing) -> Pointing:
    """Take over the zeros' difference alone: the rest may be the camera's own roll and field."""
    first, second = np.subtract(seen.zero_deg, believed.zero_deg)
    half_deg = ((second - first + 180) % 360 - 180) / 2
    return mounted(believed, np.add([*believed.zero_deg, believed.wedge_deg], [-half_deg, half_deg, 0]))
