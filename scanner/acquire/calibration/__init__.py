"""Measure how the prisms are mounted and how late frames arrive, and check that with a camera."""
