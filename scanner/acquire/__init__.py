"""Step and sweep scans, whites and calibration."""

from scanner.acquire.capture import capture_reference
from scanner.acquire.scan import run_scan

__all__ = ["capture_reference", "run_scan"]
