"""From raw.h5 to calibrated frames, the two cubes and the verdict."""

from scanner.processing.detector import BROAD_BANDS, SATURATED_SHARE, Detector, Signals, looks_white
from scanner.processing.judging import MAX_UNWATCHED_DRIFT
from scanner.processing.levelling import daylight_between
from scanner.processing.measured_cube import live_cube, measure
from scanner.processing.pipeline import ProcessingChoices, compare_methods, process_scan, publish_measured
from scanner.processing.radiometry import panel_table
from scanner.processing.restored_cube import restore_scan
from scanner.processing.self_check import check_scan

__all__ = [
    "BROAD_BANDS",
    "MAX_UNWATCHED_DRIFT",
    "SATURATED_SHARE",
    "Detector",
    "ProcessingChoices",
    "Signals",
    "check_scan",
    "compare_methods",
    "daylight_between",
    "live_cube",
    "looks_white",
    "measure",
    "panel_table",
    "process_scan",
    "publish_measured",
    "restore_scan",
]
