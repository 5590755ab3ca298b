"""Risley optics, grids and paths."""
