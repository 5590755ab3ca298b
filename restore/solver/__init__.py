"""Solve for the scene that a scan's frames saw."""
