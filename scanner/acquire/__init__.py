"""Step and sweep scans, whites and calibration."""

from scanner.acquire.capture import capture_reference
from scanner.acquire.scan import run_scan
from scanner.acquire.setup import adopt_references

__all__ = ["adopt_references", "capture_reference", "run_scan"]
