"""Grbl 1.1h on an ATmega328P: its main loop (`controller`), parser (`gcode`) and planner (`motion`)."""

from firmware_sim.grbl.controller import REFERENCE_SETTINGS, Controller

__all__ = ["REFERENCE_SETTINGS", "Controller"]
