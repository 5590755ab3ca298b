"""Measure how the prisms are mounted and how late frames arrive, and check that with a camera."""

from scanner.acquire.calibration.camera_check import check_pointing
from scanner.acquire.calibration.procedure import calibrate

__all__ = ["calibrate", "check_pointing"]
