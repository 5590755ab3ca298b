"""Solve for the scene that a scan's frames saw. Only `frames` can be imported without loading torch."""
