"""From raw.h5 to calibrated frames, the two cubes and the verdict."""

from scanner.processing.detector import SATURATED_SHARE, Detector, Signals
from scanner.processing.judging import MAX_UNWATCHED_DRIFT
from scanner.processing.measured_cube import live_cube, measure
from scanner.processing.pipeline import ProcessingChoices, compare_methods, process_scan, publish_measured
from scanner.processing.radiometry import panel_table
from scanner.processing.restored_cube import restore_scan

__all__ = [
    "MAX_UNWATCHED_DRIFT",
    "SATURATED_SHARE",
    "Detector",
    "ProcessingChoices",
    "Signals",
    "compare_methods",
    "live_cube",
    "measure",
    "panel_table",
    "process_scan",
    "publish_measured",
    "restore_scan",
]
