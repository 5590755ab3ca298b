"""Denoisers for hyperspectral cubes."""
