"""Coded-aperture simulation, design and reconstruction."""
