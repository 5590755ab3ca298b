"""Grbl 1.1h on an ATmega328P: its dialogue, buffers, planner and timing."""
