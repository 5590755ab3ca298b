"""Step and sweep scans, whites and calibration."""
